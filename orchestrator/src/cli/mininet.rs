//! Mininet's spellings of things that `testbed` has its own words for.

use std::collections::HashSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use testbed_labfile::{BadInput, Interface, Lab, RealLab, tc_link};
use testbed_runtime::client::Client;
use testbed_runtime::linux::process;
use testbed_runtime::protocol::Stream;
use testbed_units::{HostId, MacAddress, Rate};

use super::arguments::lifecycle::{Test, Up};
use super::exit::Exit;
use super::output::{Format, note};
use super::probes;

const UDP_TEST_RATE: Rate = Rate::from_bits_per_second(10_000_000);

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
    let mut arguments = tc_link::Arguments::new();
    for part in parts {
        let (name, value) = part.split_once('=').unwrap_or((part, ""));
        let value = value.trim_matches(['\'', '"']);
        if value.is_empty() {
            return Err(BadInput(format!("--link {text}: {name} needs a value")));
        }
        arguments.insert(name.into(), value.into());
    }
    if arguments.contains_key("max_queue_size") && !arguments.contains_key("bw") {
        note("max_queue_size has no effect without bw: no queue forms on a link without a rate");
    }
    let settings =
        tc_link::settings(&arguments).map_err(|why| BadInput(format!("--link {text}: {why}")))?;
    let assignment = |(key, value)| format!("defaults.link.{key}={value}");
    Ok(settings.into_iter().map(assignment).collect())
}

/// A generator, with its hosts numbered in the order of their names, as `mn --topo` has them.
pub(super) fn load_topo(topo: &str, settings: &[String]) -> Result<Lab, BadInput> {
    let mut lab = testbed_labfile::load(topo, settings)?;
    let has_usual_addresses = lab
        .host_ids()
        .all(|id| lab.hosts[id.0].interfaces == [Interface::usual(id, 0)]);
    if has_usual_addresses {
        for (rank, id) in in_order_of_names(&lab).into_iter().enumerate() {
            lab.hosts[id.0].interfaces[0] = Interface::usual(HostId(rank), 0);
        }
    }
    Ok(lab)
}

/// `--custom`. The script is run by another process, since that is left in the script's namespaces.
pub(super) fn load_custom(script: &Path, up: &Up, settings: &[String]) -> Result<Lab> {
    let mut import =
        process::own_program(&["import", "--topo", up.topo.as_deref().unwrap_or_default()]);
    import.args(up.link.iter().flat_map(|link| ["--link", link]));
    let output = import
        .arg("--")
        .arg(script)
        .stderr(Stdio::inherit())
        .output()?;
    let origin = script.display().to_string();
    if !output.status.success() {
        bail!(BadInput(format!("no lab could be made of {origin}")));
    }
    Ok(testbed_labfile::load_text(
        &origin,
        &String::from_utf8_lossy(&output.stdout),
        settings,
    )?)
}

/// `--mac`. An address that the lab has chosen stays.
pub(super) fn number_macs(lab: &mut Lab) {
    let usual: HashSet<_> = lab
        .host_ids()
        .map(|id| Interface::usual(id, 0).mac)
        .collect();
    for (rank, id) in in_order_of_names(lab).into_iter().enumerate() {
        let interface = &mut lab.hosts[id.0].interfaces[0];
        if usual.contains(&interface.mac) {
            interface.mac = MacAddress::from_bits(rank as u64 + 1);
        }
    }
}

/// Numbers in names count as numbers, so h2 comes before h10.
fn in_order_of_names(lab: &Lab) -> Vec<HostId> {
    let mut hosts: Vec<HostId> = lab.host_ids().collect();
    hosts.sort_by_cached_key(|id| {
        let pieces = lab.hosts[id.0]
            .name
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let digit_count = |piece: &[u8]| piece.iter().filter(|it| it.is_ascii_digit()).count();
        pieces
            .map(|piece| (digit_count(piece), piece))
            .collect::<Vec<_>>()
    });
    hosts
}

/// `up --test`.
pub(super) fn test(client: &Client, lab: &RealLab, test: Test, format: Format) -> Result<Exit> {
    let first_to_last = Stream {
        from: HostId(0),
        to: lab.worker_ids().last().unwrap_or(HostId(0)),
        rate: None,
        lasting: Duration::from_secs(5),
    };
    match test {
        Test::Pingall => probes::ping(client, usize::MAX, format),
        Test::Pingpair => probes::ping(client, 2, format),
        Test::Iperf => probes::measure(client, lab, first_to_last, format),
        Test::Iperfudp => {
            let stream = Stream {
                rate: Some(UDP_TEST_RATE),
                ..first_to_last
            };
            probes::measure(client, lab, stream, format)
        }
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
