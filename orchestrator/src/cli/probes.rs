//! `pingall` and `iperf`.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use testbed_labfile::BadInput;
use testbed_runtime::client::Client;
use testbed_runtime::protocol::{Stream, Throughput};
use testbed_units::{HostId, Rate};

use super::Exit;
use super::arguments::live::Iperf;
use super::output::Format;

/// Above this many hosts, only those that lost a ping get a line.
const LARGEST_MATRIX: usize = 32;

/// Among the first `hosts` hosts.
pub(super) fn ping(client: &Client, hosts: usize, format: Format) -> Result<Exit> {
    let mut lab = client.describe()?.lab;
    lab.hosts.truncate(hosts);
    let lost: BTreeSet<(HostId, HostId)> = client.ping_all(lab.hosts.len())?;
    let sent = lab.hosts.len() * (lab.hosts.len() - 1);
    let (received, name) = (sent - lost.len(), |host: HostId| &*lab.hosts[host.0].name);
    let lost_names: Vec<_> = lost
        .iter()
        .map(|&(from, to)| [name(from), name(to)])
        .collect();
    format.print(
        &json!({"sent": sent, "received": received, "lost": lost_names}),
        || {
            let line = |from| {
                let others = lab.host_ids().filter(|&to| to != from);
                if lab.hosts.len() <= LARGEST_MATRIX {
                    let row: Vec<_> = others
                        .map(|to| {
                            if lost.contains(&(from, to)) {
                                "X"
                            } else {
                                name(to)
                            }
                        })
                        .collect();
                    return format!("{} -> {}\n", name(from), row.join(" "));
                }
                let missed: Vec<_> = others
                    .filter(|&to| lost.contains(&(from, to)))
                    .map(name)
                    .collect();
                match missed.len() {
                    0 => String::new(),
                    1..=8 => format!("{} cannot reach {}\n", name(from), missed.join(" ")),
                    count => format!(
                        "{} cannot reach {} and {} more\n",
                        name(from),
                        missed[..8].join(" "),
                        count - 8
                    ),
                }
            };
            lab.host_ids().map(line).collect::<String>() + &format!("{received}/{sent} received")
        },
    )?;
    Ok(Exit::done_if(lost.is_empty()))
}

pub(super) fn iperf(client: &Client, iperf: &Iperf, format: Format) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let (from, to) = (lab.host(&iperf.from)?, lab.host(&iperf.to)?);
    if from == to {
        return Err(BadInput(format!(
            "{} would send to itself; name two different hosts",
            iperf.from
        ))
        .into());
    }
    let stream = Stream {
        from,
        to,
        rate: iperf.udp,
        lasting: iperf.time,
    };
    let Throughput {
        received,
        during,
        datagrams,
    } = client.measure(stream)?;
    let rate = Rate::of(received, during);
    let (sent, arrived) = datagrams.unzip();
    let data = json!({"bits_per_second": rate, "bytes": received, "seconds": during.as_secs_f64(), "sent": sent, "received": arrived});
    format.print(&data, || {
        let detail = datagrams.map_or("TCP".into(), |(sent, arrived)| {
            format!(
                "UDP, {} of {sent} datagrams lost",
                sent.saturating_sub(arrived)
            )
        });
        format!(
            "{} -> {}: {rate} for {:.1} s ({detail})",
            iperf.from,
            iperf.to,
            during.as_secs_f64()
        )
    })?;
    Ok(Exit::done_if(received.0 > 0))
}
