//! `trace`.

use anyhow::Result;
use testbed_units::QueueId;

use super::arguments::live::Trace;
use super::exit::Exit;
use super::output::{Format, table};
use super::words;
use crate::trace::{self, Hop, Probe, Transport};

pub(super) fn show(command: &Trace, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let lab = client.describe()?.lab;
    let source_port = command.source_port;
    let transport = match (command.tcp, command.udp) {
        (Some(port), _) => Transport::Tcp(source_port, port),
        (None, Some(port)) => Transport::Udp(source_port, port),
        (None, None) => Transport::Ping,
    };
    let from = lab.host(&command.from)?;
    let to = lab.host(&command.to)?;
    let probe = Probe::new(&lab, from, to, transport)?;
    let journey = trace::follow(&client, &lab, &probe)?;

    let mut text = format!(
        "{} ({}) to {} ({}), {transport}\n",
        command.from, probe.source, command.to, probe.destination
    );
    if !journey.hops.is_empty() {
        let rows = journey.hops.iter().map(row);
        text += &table(&["switch", ">in", "out", "rule"], rows);
    }
    if journey.delivered {
        text += &format!("delivered to {}", command.to);
    } else {
        text += &format!("not delivered: {}", journey.drops.join("; "));
    }
    format.print(&journey, &text)?;
    Ok(Exit::done_if(journey.delivered))
}

fn row(hop: &Hop) -> Vec<String> {
    let mut exits = Vec::new();
    for ((port, node), &queue) in hop.out.iter().zip(&hop.queues) {
        let mut exit = format!("{} ({node})", port.0);
        if queue != QueueId::FIRST {
            exit += &format!(" queue {}", queue.0);
        }
        exits.push(exit);
    }
    if exits.is_empty() {
        exits.push("-".into());
    }

    let mut rule = String::new();
    if hop.table > 0 {
        rule += &format!("table {}, ", hop.table);
    }
    if let (Some(priority), Some(matching)) = (hop.priority, &hop.matching) {
        let actions = words::actions(&hop.actions);
        rule += &format!("priority {priority}: {matching} -> {actions}");
    } else {
        rule += "none";
    }
    vec![
        hop.switch.clone(),
        hop.in_port.0.to_string(),
        exits.join(", "),
        rule,
    ]
}
