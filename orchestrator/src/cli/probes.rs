//! `pingall` and `iperf`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde::Serialize;
use testbed_labfile::{BadInput, RealLab};
use testbed_runtime::client::Client;
use testbed_runtime::protocol::{Pings, Stream};
use testbed_units::{Bytes, Rate};
use testbed_workloads::tracker::Progress;

use super::arguments::live::Iperf;
use super::exit::Exit;
use super::output::{Format, say};
use super::progress;

/// Above this many hosts, only those that lost a ping get a line.
const LARGEST_MATRIX: usize = 32;
/// Such a line names at most this many hosts.
const MOST_NAMED: usize = 8;

#[derive(Serialize)]
struct PingJson<'a> {
    sent: usize,
    received: usize,
    /// Each is a sender and a receiver.
    lost: Vec<[&'a str; 2]>,
}

#[derive(Serialize)]
struct IperfJson {
    bits_per_second: Rate,
    bytes: Bytes,
    seconds: f64,
    /// Datagrams, for UDP.
    sent: Option<u64>,
    received: Option<u64>,
}

/// Pings among the first `hosts` hosts.
pub(super) fn ping(client: &Client, hosts: usize, format: Format) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let names = first_names(&lab, hosts);
    let lost = ping_with_bar(client, &names, false)?.lost;
    let sent = names.len() * names.len().saturating_sub(1);
    let received = sent - lost.len();

    let mut text = if names.len() <= LARGEST_MATRIX {
        ping_matrix(&names, &lost)
    } else {
        lost_pings(&names, &lost)
    };
    text += &format!("{received}/{sent} received");
    let lost_names = lost.iter().map(|(from, to)| [names[*from], names[*to]]);
    let data = PingJson {
        sent,
        received,
        lost: lost_names.collect(),
    };
    format.print(&data, &text)?;
    Ok(Exit::done_if(lost.is_empty()))
}

fn ping_with_bar(client: &Client, names: &[&str], is_timed: bool) -> Result<Pings> {
    let bar = progress::bar()?.with_message("pinging");
    bar.set_length(100);
    client.ping_all(names, is_timed, &mut |progress| {
        if let Progress::Running(percent) = progress {
            bar.set_position(percent.into());
        }
    })
}

fn first_names(lab: &RealLab, count: usize) -> Vec<&str> {
    lab.hosts
        .iter()
        .take(count)
        .map(|host| host.name.as_str())
        .collect()
}

/// Like [`ping`], with a line for each pair that has the time of its round trip.
pub(super) fn time_pings(client: &Client, hosts: usize) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let names = first_names(&lab, hosts);
    let pings = ping_with_bar(client, &names, true)?;
    let mut outcomes = BTreeMap::new();
    for &pair in &pings.lost {
        outcomes.insert(pair, "0/1, no reply".to_owned());
    }
    for &(from, to, milliseconds) in &pings.round_trips {
        outcomes.insert((from, to), format!("1/1, rtt {milliseconds:.3} ms"));
    }
    let mut text = String::new();
    for ((from, to), outcome) in &outcomes {
        text += &format!("{}->{}: {outcome}\n", names[*from], names[*to]);
    }
    say(&format!(
        "{text}{}/{} received",
        pings.round_trips.len(),
        outcomes.len()
    ))?;
    Ok(Exit::done_if(pings.lost.is_empty()))
}

/// A line for each host, as Mininet prints it: the hosts that answered, and X for the others.
fn ping_matrix(names: &[&str], lost: &BTreeSet<(usize, usize)>) -> String {
    let mut text = String::new();
    for (from, sender) in names.iter().enumerate() {
        let mut row = Vec::new();
        for (to, &receiver) in names.iter().enumerate() {
            if lost.contains(&(from, to)) {
                row.push("X");
            } else if to != from {
                row.push(receiver);
            }
        }
        text += &format!("{sender} -> {}\n", row.join(" "));
    }
    text
}

fn lost_pings(names: &[&str], lost: &BTreeSet<(usize, usize)>) -> String {
    let pairs: Vec<(usize, usize)> = lost.iter().copied().collect();
    let mut text = String::new();
    for of_one_sender in pairs.chunk_by(|a, b| a.0 == b.0) {
        let (sender, _) = of_one_sender[0];
        text += &format!("{} cannot reach", names[sender]);
        for (_, receiver) in of_one_sender.iter().take(MOST_NAMED) {
            text += &format!(" {}", names[*receiver]);
        }
        if of_one_sender.len() > MOST_NAMED {
            text += &format!(" and {} more", of_one_sender.len() - MOST_NAMED);
        }
        text += "\n";
    }
    text
}

pub(super) fn iperf(iperf: &Iperf, format: Format) -> Result<Exit> {
    let client = iperf.target.find()?;
    let lab = client.describe()?.lab;
    let stream = Stream {
        from: lab.host(&iperf.from)?,
        to: lab.host(&iperf.to)?,
        rate: iperf.udp,
        lasting: iperf.time,
    };
    measure(&client, &lab, stream, format)
}

pub(super) fn measure(
    client: &Client,
    lab: &RealLab,
    stream: Stream,
    format: Format,
) -> Result<Exit> {
    let from = &lab.hosts[stream.from.0].name;
    let to = &lab.hosts[stream.to.0].name;
    if stream.from == stream.to {
        bail!(BadInput(format!(
            "{from} would send to itself; name two different hosts"
        )));
    }
    let throughput = client.measure(stream)?;
    let rate = Rate::of(throughput.received, throughput.during);
    let seconds = throughput.during.as_secs_f64();

    let detail = match throughput.datagrams {
        Some((sent, received)) => {
            let lost = sent.saturating_sub(received);
            format!("UDP, {lost} of {sent} datagrams lost")
        }
        None => "TCP".into(),
    };
    let text = format!("{from} -> {to}: {rate} for {seconds:.1} s ({detail})");
    let (sent, received) = throughput.datagrams.unzip();
    let data = IperfJson {
        bits_per_second: rate,
        bytes: throughput.received,
        seconds,
        sent,
        received,
    };
    format.print(&data, &text)?;
    Ok(Exit::done_if(throughput.received.0 > 0))
}
