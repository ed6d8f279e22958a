//! Writes a lab as a lab file that stands alone, with nothing left to generators, profiles or traces.

use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};
use testbed_workloads::Workload;
use testbed_workloads::job::{Data, Job};
use testbed_workloads::patterns::{Amount, Pattern};
use testbed_workloads::storage::{Direction, Performance};

use crate::reader::engine::{Setting, settings};
use crate::{
    Disk, Event, EventAction, Host, Lab, Link, Node, OwnRouting, ProgramKind, Queue, ShapeChange,
    SwitchKind,
};

/// A setting, unless it has no value.
type Field = (&'static str, Option<String>);

/// JSON's strings are YAML's too, but for some characters that YAML wants escaped.
pub(crate) fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", c as u32)
        }
        _ => c.into(),
    };
    serde_json::Value::from(text)
        .to_string()
        .chars()
        .map(escape)
        .collect()
}

/// In the largest of `units`, each a thousand times the last, that loses nothing.
fn exact(mut value: u128, units: [&str; 4]) -> String {
    let mut step = 0;
    while step < 3 && value > 0 && value.is_multiple_of(1000) {
        (value, step) = (value / 1000, step + 1);
    }
    format!("{value}{}", units[step])
}

fn size(size: Bytes) -> String {
    exact(size.0.into(), ["B", "kB", "MB", "GB"])
}

fn time(time: Duration) -> String {
    if time.is_zero() {
        "0".into()
    } else {
        exact(time.as_nanos(), ["ns", "us", "ms", "s"])
    }
}

fn rate(rate: Rate) -> String {
    exact(
        rate.bits_per_second().into(),
        ["bit", "kbit", "Mbit", "Gbit"],
    )
}

fn byte_rate(value: Rate) -> String {
    if value.bits_per_second().is_multiple_of(8) {
        size(Bytes(value.bytes_per_second())) + "/s"
    } else {
        rate(value)
    }
}

fn list(members: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", members.into_iter().collect::<Vec<_>>().join(", "))
}

fn map(fields: impl IntoIterator<Item = Field>) -> String {
    let given = fields
        .into_iter()
        .filter_map(|(key, value)| Some(format!("{key}: {}", value?)));
    format!("{{{}}}", given.collect::<Vec<_>>().join(", "))
}

fn shown(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn shapes(changes: [ShapeChange; 2]) -> [Field; 6] {
    let both = |of: fn(ShapeChange) -> Option<String>| match changes.map(of) {
        [there, back] if there == back => there,
        [there, back] => Some(list([there?, back?])),
    };
    let queue = |shape: ShapeChange| match shape.queue {
        Some(Queue::Bytes(bytes)) => Some(size(bytes)),
        Some(Queue::Packets(count)) => Some(format!("{count} packets")),
        None => shape.usual_queue.then(|| "none".into()),
    };
    [
        (
            "rate",
            both(|shape| {
                shape
                    .rate
                    .map(rate)
                    .or(shape.unshape.then(|| "none".into()))
            }),
        ),
        ("delay", both(|shape| shape.delay.map(time))),
        ("jitter", both(|shape| shape.jitter.map(time))),
        ("loss", both(|shape| shown(shape.loss?))),
        ("queue", both(queue)),
        ("mtu", both(|shape| shown(shape.mtu?))),
    ]
}

struct Writer<'a>(&'a Lab);

impl Writer<'_> {
    fn name(&self, host: HostId) -> String {
        quoted(&self.0.hosts[host.0].name)
    }

    fn names(&self, hosts: &[HostId]) -> Option<String> {
        (!hosts.is_empty()).then(|| list(hosts.iter().map(|&host| self.name(host))))
    }

    fn ends(&self, ends: [Node; 2]) -> Option<String> {
        Some(list(ends.map(|end| quoted(self.0.name_of(end)))))
    }

    fn disk(&self, disk: &Disk) -> String {
        let Performance {
            read,
            write,
            contended,
            startup,
            slowdown,
        } = disk.performance;
        let fields = [
            ("size", Some(size(disk.size))),
            ("read", read.map(byte_rate)),
            ("write", write.map(byte_rate)),
            ("contended", shown(contended).filter(|_| contended)),
            (
                "startup",
                Some(time(startup)).filter(|_| !startup.is_zero()),
            ),
            ("slowdown", shown(slowdown).filter(|_| slowdown.0 > 0.0)),
        ];
        format!("{}: {}", quoted(&disk.name), map(fields))
    }

    fn host(&self, host: &Host) -> String {
        let fields = [
            (
                "ip",
                Some(list(host.addresses.iter().map(ToString::to_string))),
            ),
            ("congestion", Some(quoted(&host.congestion))),
            (
                "disk",
                host.disk.map(|disk| quoted(&self.0.disks[disk.0].name)),
            ),
            ("cpu", host.cpu.and_then(shown)),
            ("memory", host.memory.map(size)),
            (
                "start",
                (!host.start.is_empty()).then(|| list(host.start.iter().map(|line| quoted(line)))),
            ),
        ];
        format!("{}: {}", quoted(&host.name), map(fields))
    }

    fn link(&self, link: &Link) -> String {
        let [all, plain] = [*link, Link::plain(link.ends)].map(|link| {
            shapes(link.shapes.map(|shape| ShapeChange {
                rate: shape.rate,
                unshape: shape.rate.is_none(),
                delay: Some(shape.delay),
                jitter: Some(shape.jitter),
                loss: Some(shape.loss),
                queue: shape.queue,
                usual_queue: shape.queue.is_none(),
                mtu: Some(shape.mtu),
            }))
        });
        let special = all.into_iter().filter(|field| !plain.contains(field));
        format!(
            "- {}",
            map([("ends", self.ends(link.ends))].into_iter().chain(special))
        )
    }

    fn event(&self, event: &Event) -> Vec<String> {
        let line = |fields: &[Field]| {
            format!(
                "- {}",
                map([&[("at", Some(time(event.at)))], fields].concat())
            )
        };
        match &event.action {
            EventAction::Link(changes) => {
                let one = |(id, change): &(super::LinkId, super::LinkChange)| {
                    let state = change.up.map(|up| if up { "up" } else { "down" }.into());
                    line(
                        &[
                            &[
                                ("link", self.ends(self.0.links[id.0].ends)),
                                ("state", state),
                            ][..],
                            &shapes(change.shapes),
                        ]
                        .concat(),
                    )
                };
                // One line covers parallel links.
                let mut lines: Vec<_> = changes.iter().map(one).collect();
                lines.dedup();
                lines
            }
            EventAction::Disk(disk, change) => vec![line(&[
                ("disk", Some(quoted(&self.0.disks[disk.0].name))),
                ("read", change.read.map(byte_rate)),
                ("write", change.write.map(byte_rate)),
            ])],
            EventAction::Traffic {
                from,
                to,
                rate: sent_at,
                lasting,
            } => vec![line(&[
                ("traffic", self.names(&[*from, *to])),
                ("rate", sent_at.map(rate)),
                ("for", Some(time(*lasting))),
            ])],
            EventAction::Command(host, text) => {
                vec![line(&[
                    ("host", Some(self.name(*host))),
                    ("command", Some(quoted(text))),
                ])]
            }
        }
    }

    fn job(&self, job: &Job) -> String {
        map([
            ("at", Some(time(job.arrival))),
            ("size", Some(size(job.input))),
            ("map_output", Some(size(job.map_output))),
            ("reduce_output", Some(size(job.reduce_output))),
            ("block", Some(size(job.block))),
            ("reducers", shown(job.reducers)),
            ("replication", shown(job.replication)),
            ("skew", shown(job.skew)),
            (
                "data",
                shown(if job.data == Data::Real {
                    "real"
                } else {
                    "sized"
                }),
            ),
            ("input_hosts", self.names(&job.input_hosts)),
        ])
    }

    fn workload(&self, workload: &Workload) -> Vec<String> {
        match workload {
            Workload::MapReduce { jobs, engine } => {
                let mut engine = **engine;
                let line = |(key, setting)| {
                    let value = match setting {
                        Setting::Count(count, _) => count.to_string(),
                        Setting::Time(value, _) => time(*value),
                        Setting::Flag(flag) => flag.to_string(),
                        Setting::Size(value) => size(*value),
                        Setting::Part(share, _) => share.to_string(),
                        Setting::Cost(cost) => cost.map_or("none".into(), byte_rate),
                    };
                    format!("{key}: {value}")
                };
                let jobs = section(
                    "jobs",
                    jobs.iter().map(|job| format!("- {}", self.job(job))),
                );
                [
                    jobs,
                    section("engine", settings(&mut engine).into_iter().map(line)),
                ]
                .concat()
            }
            Workload::Traffic(traffic) => {
                let (name, mut fields) = match traffic.pattern {
                    Pattern::Stride(step) => ("stride", vec![("step", shown(step))]),
                    Pattern::Staggered { rack, pod } => (
                        "staggered",
                        vec![("rack", shown(rack)), ("pod", shown(pod))],
                    ),
                    Pattern::Permutation => ("permutation", vec![]),
                    Pattern::AllToAll => ("all-to-all", vec![]),
                    Pattern::Incast(to) => ("incast", vec![("to", Some(self.name(to)))]),
                };
                fields.insert(0, ("pattern", shown(name)));
                fields.push(match traffic.amount {
                    Amount::Size(bytes) => ("size", Some(size(bytes))),
                    Amount::Lasting(lasting) => ("for", Some(time(lasting))),
                });
                vec![format!("traffic: {}", map(fields))]
            }
            Workload::Streams(streams) => {
                let direction = shown(if streams.direction == Direction::Read {
                    "read"
                } else {
                    "write"
                });
                let (count, hosts) = (shown(streams.count), self.names(&streams.hosts));
                vec![format!(
                    "streams: {}",
                    map([
                        ("direction", direction),
                        ("count", count),
                        ("size", Some(size(streams.size))),
                        ("hosts", hosts)
                    ])
                )]
            }
            Workload::Command { hosts, line } => {
                vec![format!(
                    "command: {}",
                    map([("run", Some(quoted(line))), ("hosts", self.names(hosts))])
                )]
            }
        }
    }
}

fn own_routing(routing: &OwnRouting) -> String {
    let (name, command) = (quoted(&routing.name), quoted(&routing.command));
    match routing.kind {
        ProgramKind::Script => format!("{name}: {{script: {command}}}"),
        ProgramKind::Controller(port) => format!("{name}: {{controller: {command}, port: {port}}}"),
    }
}

/// A key with `lines` under it, or nothing if there are none.
fn section(key: &str, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let lines: Vec<_> = lines.into_iter().map(|line| format!("  {line}")).collect();
    if lines.is_empty() {
        lines
    } else {
        [vec![format!("{key}:")], lines].concat()
    }
}

pub fn lab_file(lab: &Lab) -> String {
    let writer = Writer(lab);
    let head = vec![
        format!("name: {}", quoted(&lab.name)),
        format!("routing: {}", quoted(&lab.routing)),
        format!("switch: {}", SwitchKind::NAMES[lab.switch as usize]),
        format!("speed: {}", lab.speed),
        format!(
            "precision: {}",
            if lab.per_packet { "packet" } else { "burst" }
        ),
        format!(
            "switches: {}",
            list(lab.switches.iter().map(|name| quoted(name)))
        ),
    ];
    let sections = [
        head,
        section("routings", lab.routings.iter().map(own_routing)),
        section("disks", lab.disks.iter().map(|disk| writer.disk(disk))),
        section("hosts", lab.hosts.iter().map(|host| writer.host(host))),
        section("links", lab.links.iter().map(|link| writer.link(link))),
        section(
            "workload",
            lab.workload
                .iter()
                .flat_map(|workload| writer.workload(workload)),
        ),
        section(
            "events",
            lab.events.iter().flat_map(|event| writer.event(event)),
        ),
    ];
    sections.concat().join("\n") + "\n"
}
