//! Mininet's spellings of things that `testbed` has its own words for.

use anyhow::Result;
use testbed_labfile::{BadInput, RealLab, names};
use testbed_runtime::client::Client;

use super::arguments::Target;
use super::arguments::live::Iperf;
use super::output::Format;
use super::{Exit, probes};

/// `tc,bw=10,delay=10ms` as the `--set` assignments that mean the same.
pub(super) fn link_settings(text: &str) -> Result<Vec<String>, BadInput> {
    // Each parameter, our key for it, and the unit that Mininet gives a bare number.
    const PARAMETERS: [(&str, &str, &str); 5] = [
        ("bw", "rate", "Mbit"),
        ("delay", "delay", ""),
        ("jitter", "jitter", ""),
        ("loss", "loss", "%"),
        ("max_queue_size", "queue", "packets"),
    ];
    let mut parts = text.split(',').map(str::trim);
    if !matches!(parts.next(), Some("tc" | "tcu" | "default")) {
        return Err(BadInput(format!(
            "--link {text}: write it like tc,bw=10,delay=10ms"
        )));
    }
    let setting = |part: &str| {
        let (name, value) = part.split_once('=').unwrap_or((part, ""));
        let unknown = || {
            BadInput(names::unknown(
                "parameter of --link",
                name,
                PARAMETERS.map(|(name, ..)| name),
            ))
        };
        let (_, key, unit) = PARAMETERS
            .into_iter()
            .find(|(known, ..)| *known == name)
            .ok_or_else(unknown)?;
        let value = value.trim_matches(['\'', '"']);
        if value.is_empty() {
            return Err(BadInput(format!("--link {text}: {name} needs a value")));
        }
        Ok(format!(
            "defaults.link.{key}={value}{}",
            if value.parse::<f64>().is_ok() {
                unit
            } else {
                ""
            }
        ))
    };
    parts.map(setting).collect()
}

/// `up --test`.
pub(super) fn test(client: &Client, lab: &RealLab, name: &str, format: Format) -> Result<Exit> {
    let iperf = || {
        let [from, to] = [0, lab.hosts.len() - 1].map(|index| lab.hosts[index].name.clone());
        let time = std::time::Duration::from_secs(5);
        probes::iperf(
            client,
            &Iperf {
                target: Target { lab: None },
                from,
                to,
                udp: None,
                time,
            },
            format,
        )
    };
    match name {
        "pingall" => probes::ping(client, usize::MAX, format),
        "pingpair" => probes::ping(client, 2, format),
        "iperf" => iperf(),

        "all" => Ok(Exit(
            probes::ping(client, usize::MAX, format)?.0.max(iperf()?.0),
        )),
        _ => format.print(&serde_json::json!({"name": lab.name}), || {
            format!("{} came up", lab.name)
        }),
    }
}
