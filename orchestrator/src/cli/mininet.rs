//! Mininet's spellings of things that `testbed` has its own words for.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use testbed_labfile::{BadInput, RealLab, names};
use testbed_runtime::client::Client;
use testbed_runtime::protocol::Stream;
use testbed_units::HostId;

use super::arguments::lifecycle::Test;
use super::exit::Exit;
use super::output::Format;
use super::probes;

/// Each parameter of `--link`, our key for it, and the unit that Mininet gives a bare number.
const LINK_PARAMETERS: [(&str, &str, &str); 5] = [
    ("bw", "rate", "Mbit"),
    ("delay", "delay", ""),
    ("jitter", "jitter", ""),
    ("loss", "loss", "%"),
    ("max_queue_size", "queue", "packets"),
];

/// For `up --test none`.
#[derive(Serialize)]
struct CameUpJson<'a> {
    name: &'a str,
}

/// `tc,bw=10,delay=10ms` as the `--set` assignments that mean the same.
pub(super) fn link_settings(text: &str) -> Result<Vec<String>, BadInput> {
    let mut parts = text.split(',').map(str::trim);
    if !matches!(parts.next(), Some("tc" | "tcu" | "default")) {
        return Err(BadInput(format!(
            "--link {text}: write it like tc,bw=10,delay=10ms"
        )));
    }
    let mut settings = Vec::new();
    for part in parts {
        let (name, value) = part.split_once('=').unwrap_or((part, ""));
        let Some((_, key, unit)) = LINK_PARAMETERS.iter().find(|(known, ..)| *known == name) else {
            let known = LINK_PARAMETERS.map(|(name, ..)| name);
            return Err(BadInput(names::unknown("parameter of --link", name, known)));
        };
        let value = value.trim_matches(['\'', '"']);
        if value.is_empty() {
            return Err(BadInput(format!("--link {text}: {name} needs a value")));
        }
        let is_bare_number = value.parse::<f64>().is_ok();
        let unit = if is_bare_number { unit } else { "" };
        settings.push(format!("defaults.link.{key}={value}{unit}"));
    }
    Ok(settings)
}

/// `up --test`.
pub(super) fn test(client: &Client, lab: &RealLab, test: Test, format: Format) -> Result<Exit> {
    let first_to_last = Stream {
        from: HostId(0),
        to: HostId(lab.hosts.len() - 1),
        rate: None,
        lasting: Duration::from_secs(5),
    };
    match test {
        Test::Pingall => probes::ping(client, usize::MAX, format),
        Test::Pingpair => probes::ping(client, 2, format),
        Test::Iperf => probes::measure(client, lab, first_to_last, format),
        Test::All => {
            let ping = probes::ping(client, usize::MAX, format)?;
            let iperf = probes::measure(client, lab, first_to_last, format)?;
            Ok(Exit::done_if(ping == Exit::DONE && iperf == Exit::DONE))
        }
        Test::None => {
            let name = &lab.name;
            format.print(&CameUpJson { name }, &format!("{name} came up"))?;
            Ok(Exit::DONE)
        }
    }
}
