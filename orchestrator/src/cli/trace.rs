//! `trace`.

use anyhow::Result;
use testbed_units::QueueId;

use super::arguments::live::Trace;
use super::exit::Exit;
use super::output::{Format, table};

use crate::rule_words;
use crate::trace::{self, Hop, Probe, RouterHop, Transport};

pub(super) fn show(command: &Trace, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let (description, counters) = client.describe_with_counters()?;
    let lab = description.lab;
    let source_port = command.source_port;
    let transport = match (command.tcp, command.udp) {
        (Some(port), _) => Transport::Tcp(source_port, port),
        (None, Some(port)) => Transport::Udp(source_port, port),
        (None, None) => Transport::Ping,
    };
    let from = lab.host(&command.from)?;
    let to = lab.host(&command.to)?;
    let journey = trace::follow(
        &client,
        &lab,
        &counters,
        &Probe {
            from,
            to,
            transport,
        },
    )?;

    let mut text = format!(
        "{} ({}) to {} ({}), {transport}\n",
        command.from, journey.source, command.to, journey.destination
    );
    let mut rows: Vec<_> = journey.hops.iter().map(row).collect();
    for hop in journey.routers.iter().rev() {
        rows.insert(hop.after_hops, router_row(hop));
    }
    if !rows.is_empty() {
        let kind = if journey.routers.is_empty() {
            "switch"
        } else {
            "node"
        };
        text += &table(&[kind, ">in", "out", "rule"], rows);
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
        let actions = rule_words::list_of_actions(&hop.actions);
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

fn router_row(hop: &RouterHop) -> Vec<String> {
    vec![
        hop.router.clone(),
        hop.in_port.to_string(),
        format!("{} ({})", hop.out_port, hop.towards),
        format!("route: next hop {}", hop.next_hop),
    ]
}
