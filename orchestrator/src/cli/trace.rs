//! `trace`: asks each switch on the way what it would do with a packet. Nothing is sent or counted.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Result, bail};
use etherparse::PacketBuilder;
use serde::Serialize;
use serde_json::json;
use testbed_labfile::{BadInput, LinkId, Node, RealLab};
use testbed_openflow::PortNo;
use testbed_runtime::client::Client;
use testbed_runtime::plan::{Home, Plan};
use testbed_runtime::protocol::Treatment;
use testbed_units::HostId;

use super::Exit;
use super::arguments::live::Trace;
use super::output::{Format, table};

/// A packet that is rewritten on each round never looks the same twice.
const MOST_CROSSINGS: usize = 20_000;

/// One table of one switch.
#[derive(Serialize)]
struct Hop {
    switch: String,
    in_port: u32,
    table: u8,
    priority: Option<u16>,
    #[serde(rename = "match")]
    matching: Option<String>,
    actions: Vec<String>,
    /// The ports that it leaves by, and the nodes behind them.
    out: Vec<(u32, String)>,
}

#[derive(Default)]
struct Journey {
    hops: Vec<Hop>,
    delivered: bool,
    /// Why each copy that did not arrive ended where it did.
    drops: Vec<String>,
}

fn probe(trace: &Trace, macs: [[u8; 6]; 2], addresses: [[u8; 4]; 2]) -> Result<(Vec<u8>, String)> {
    let ip = PacketBuilder::ethernet2(macs[0], macs[1]).ipv4(addresses[0], addresses[1], 64);
    let (mut frame, from) = (Vec::new(), trace.source_port);
    let kind = match (trace.tcp, trace.udp) {
        (Some(port), _) => ip
            .tcp(from, port, 0, 0)
            .write(&mut frame, &[])
            .map(|()| format!("TCP from port {from} to {port}")),
        (_, Some(port)) => ip
            .udp(from, port)
            .write(&mut frame, &[])
            .map(|()| format!("UDP from port {from} to {port}")),
        _ => ip
            .icmpv4_echo_request(0, 0)
            .write(&mut frame, &[])
            .map(|()| "a ping".into()),
    }?;
    Ok((frame, kind))
}

/// Follows every copy of the frame, from the link and end by which it leaves its sender.
fn follow(
    client: &Client,
    lab: &RealLab,
    plan: &Plan,
    frame: &[u8],
    start: (LinkId, usize),
    target: HostId,
) -> Result<Journey> {
    let (mut journey, mut crossed, mut queue) = (
        Journey::default(),
        BTreeSet::new(),
        VecDeque::from([(start, frame.to_vec())]),
    );
    while let Some(((link, end), frame)) = queue.pop_front() {
        let name = lab.name_of(lab.links[link.0].ends[1 - end]);
        let ending = match plan.device((link, 1 - end)).home {
            _ if !lab.links[link.0].is_up() => format!("the link {} is down", lab.link_name(link)),
            _ if crossed.len() > MOST_CROSSINGS || !crossed.insert((link, end, frame.clone())) => {
                format!("it loops, crossing {} again", lab.link_name(link))
            }
            Home::Host(host, _) if host == target => {
                journey.delivered = true;
                continue;
            }
            Home::Host(..) => format!("{name} gets it and discards it"),
            Home::Port(at) => {
                let Treatment {
                    lookups,
                    departures,
                } = client.explain(at.switch, at.port, frame)?;
                let copies: Vec<_> = departures
                    .into_iter()
                    .map(|it| (it.port.0, it.frame))
                    .collect();
                let lookups: Vec<_> = lookups
                    .into_iter()
                    .map(|it| {
                        (
                            it.table,
                            it.rule
                                .map(|rule| (rule.priority, rule.matching, rule.actions)),
                        )
                    })
                    .collect();
                let ports: Vec<_> = lab.links_of(Node::Switch(at.switch)).collect();
                let way_out = |port: u32| ports.get((port as usize).checked_sub(1)?).copied();
                let exits: Vec<_> = copies
                    .iter()
                    .filter_map(|(port, _)| Some((*port, way_out(*port)?)))
                    .collect();
                let reaches_controller =
                    copies.iter().any(|(port, _)| *port == PortNo::CONTROLLER.0);
                queue.extend(
                    copies
                        .into_iter()
                        .filter_map(|(port, frame)| Some((way_out(port)?, frame))),
                );
                let ending = match lookups.last().and_then(|(_, rule)| rule.as_ref()) {
                    _ if !exits.is_empty() => None,
                    _ if reaches_controller => {
                        Some(format!("{name} sends it to the controller, which decides"))
                    }
                    None => Some(format!("no rule of {name} matches")),
                    Some((_, _, actions)) if actions.is_empty() => {
                        Some(format!("a rule of {name} drops it"))
                    }
                    Some(_) => Some(format!(
                        "the rule of {name} names only ports that are down, missing, or where it came in"
                    )),
                };
                let behind = |(port, (link, end)): (u32, (LinkId, usize))| {
                    (port, lab.name_of(lab.links[link.0].ends[1 - end]).into())
                };
                for (table, rule) in lookups {
                    let (priority, matching, actions) =
                        rule.map_or_else(Default::default, |(p, m, a)| (Some(p), Some(m), a));
                    let (switch, in_port, out) = (name.into(), at.port.0, Vec::new());
                    journey.hops.push(Hop {
                        switch,
                        in_port,
                        table,
                        priority,
                        matching,
                        actions,
                        out,
                    });
                }
                if let Some(last) = journey.hops.last_mut() {
                    last.out.extend(exits.into_iter().map(behind));
                }
                let Some(ending) = ending else { continue };
                ending
            }
        };
        journey.drops.push(ending);
    }
    Ok(journey)
}

pub(super) fn show(client: &Client, trace: &Trace, format: Format) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let (plan, from, to) = (
        Plan::for_lab(&lab, false),
        lab.host(&trace.from)?,
        lab.host(&trace.to)?,
    );
    let target = lab.hosts[to.0].ip();
    let route = plan
        .routes(&lab, from)
        .into_iter()
        .filter(|route| route.to.contains(target))
        .max_by_key(|route| route.to.prefix);
    let interface = plan.interfaces[from.0]
        .iter()
        .position(|&at| Some(plan.device(at).index) == route.map(|r| r.device));
    let Some(interface) = interface.filter(|_| from != to) else {
        bail!(BadInput(format!(
            "a packet from {0} to {0} never leaves it; name two different hosts",
            trace.from
        )));
    };
    let (start, source) = (
        plan.interfaces[from.0][interface],
        lab.hosts[from.0].addresses[interface].ip,
    );
    let macs = [start, plan.interfaces[to.0][0]].map(|at| plan.device(at).mac.0);
    let (frame, kind) = probe(trace, macs, [source.octets(), target.octets()])?;
    let Journey {
        hops,
        delivered,
        drops,
    } = follow(client, &lab, &plan, &frame, start, to)?;

    format.print(
        &json!({"delivered": delivered, "hops": hops, "drops": drops}),
        || {
            let row = |hop: &Hop| {
                let out: Vec<_> = hop
                    .out
                    .iter()
                    .map(|(port, node)| format!("{port} ({node})"))
                    .collect();
                let rule = hop.priority.zip(hop.matching.as_ref()).map_or(
                    "none".into(),
                    |(priority, matching)| {
                        let actions = if hop.actions.is_empty() {
                            "drop".into()
                        } else {
                            hop.actions.join(", ")
                        };
                        format!("priority {priority}: {matching} -> {actions}")
                    },
                );
                vec![
                    hop.switch.clone(),
                    hop.in_port.to_string(),
                    if out.is_empty() {
                        "-".into()
                    } else {
                        out.join(", ")
                    },
                    if hop.table == 0 {
                        rule
                    } else {
                        format!("table {}, {rule}", hop.table)
                    },
                ]
            };
            let path = if hops.is_empty() {
                String::new()
            } else {
                table(&["switch", ">in", "out", "rule"], hops.iter().map(row))
            };
            let end = if delivered {
                format!("delivered to {}", trace.to)
            } else {
                format!("not delivered: {}", drops.join("; "))
            };
            format!(
                "{} ({source}) to {} ({target}), {kind}\n{path}{end}",
                trace.from, trace.to
            )
        },
    )?;
    Ok(Exit::done_if(delivered))
}
