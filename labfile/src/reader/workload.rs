//! The kind of workload, and those that are not MapReduce.

use testbed_units::{Bytes, HostId, Share};
use testbed_workloads::Workload;
use testbed_workloads::patterns::{Amount, Pattern, Streams, Traffic};
use testbed_workloads::storage::Direction;

use super::{Reader, events, values};
use crate::document::Item;
use crate::limits;

const KINDS: [&str; 7] = [
    "sort", "job", "jobs", "swim", "traffic", "streams", "command",
];
const PATTERNS: [&str; 5] = ["stride", "staggered", "permutation", "all-to-all", "incast"];

fn size(text: &str) -> values::Parsed<Bytes> {
    values::within(text, "a size", Bytes(1)..=limits::JOB_SIZE)
}

impl Reader<'_> {
    pub(super) fn read_workload(&mut self, workload: &Item) {
        let before = self.problems.count();
        self.check_keys(
            workload,
            "workload",
            &[&KINDS[..], &["profile", "engine"]].concat(),
        );
        let given: Vec<_> = KINDS
            .iter()
            .filter_map(|&kind| Some((kind, workload.get(kind)?)))
            .collect();
        self.lab.workload = match given[..] {
            [] if self.problems.count() > before => None,
            [] => {
                return self.problems.add(
                    &workload.place,
                    "describe the job, as in \"sort: {size: 512MB}\"",
                );
            }
            [("traffic", item)] => self.read_traffic(item).map(Workload::Traffic),
            [("streams", item)] => self.read_streams(item).map(Workload::Streams),
            [("command", item)] => self.read_command(item),
            [(kind, item)] => self.read_map_reduce(workload, kind, item),
            [(one, _), (other, item), ..] => {
                let why = format!(
                    "a lab has one workload, not both {one} and {other}; an empty \"{one}:\" removes an inherited one"
                );
                return self.problems.add(&item.place, why);
            }
        };
        if let Some(item) = workload.get("profile").or(workload.get("engine"))
            && self.lab.workload.is_some()
            && self.lab.jobs().is_empty()
        {
            self.problems.add(
                &item.place,
                "only MapReduce jobs have a profile and an engine",
            );
        }
    }

    fn read_map_reduce(&mut self, workload: &Item, kind: &str, item: &Item) -> Option<Workload> {
        let before = self.problems.count();
        let engine = self.read_engine(workload);
        let mut jobs = match kind {
            "swim" => self.read_swim(item)?,
            "jobs" => item
                .members()
                .iter()
                .filter_map(|job| self.read_job(job, false))
                .collect(),
            _ => vec![self.read_job(item, kind == "sort")?],
        };
        jobs.sort_by_key(|job| job.arrival);
        if self.problems.count() > before {
            return None;
        }
        let place = &item.get("size").unwrap_or(item).place;
        self.check_fit(&jobs, engine)
            .map_err(|why| self.problems.add(place, why))
            .ok()?;
        Some(Workload::MapReduce {
            jobs,
            engine: engine.into(),
        })
    }

    fn read_traffic(&mut self, item: &Item) -> Option<Traffic> {
        self.check_keys(
            item,
            "setting of traffic",
            &["pattern", "size", "for", "step", "rack", "pod", "to"],
        );
        let hosts = self.lab.hosts.len();
        let name = self.required(item, "pattern", "permutation", |text| match values::choice(
            &text.replace(['_', ' '], "-"),
            "pattern",
            &PATTERNS,
        )? {
            _ if hosts < 2 => Err("traffic needs at least two hosts".into()),
            3 if hosts * (hosts - 1) > limits::FLOWS => {
                Err(format!("this is over the limit of {} flows", limits::FLOWS))
            }
            at => Ok(PATTERNS[at]),
        })?;
        for (key, owner) in [
            ("step", "stride"),
            ("rack", "staggered"),
            ("pod", "staggered"),
            ("to", "incast"),
        ] {
            if let Some(stray) = item.get(key).filter(|_| name != owner) {
                self.problems.add(
                    &stray.place,
                    format!("only the pattern {owner} takes {key}"),
                );
            }
        }
        let pattern = match name {
            "stride" => Pattern::Stride(
                self.field(item, "step", |text| {
                    values::count(text, "a step", 1..=hosts - 1)
                })
                .unwrap_or(1),
            ),
            "staggered" => {
                let mut chance = |key, most, default| {
                    self.field(item, key, |text| {
                        values::within(text, key, Share(0.0)..=Share(most))
                    })
                    .unwrap_or(Share(default))
                };
                let rack = chance("rack", 1.0, 0.5);
                Pattern::Staggered {
                    rack,
                    pod: chance("pod", 1.0 + 1e-9 - rack.0, (1.0 - rack.0).min(0.3)),
                }
            }
            "incast" => {
                let receiver = self
                    .lab
                    .host(item.get("to").and_then(Item::as_text).unwrap_or_default());
                Pattern::Incast(
                    self.field(item, "to", |_| receiver.map_err(|why| why.0))
                        .unwrap_or(HostId(0)),
                )
            }
            "permutation" => Pattern::Permutation,
            _ => Pattern::AllToAll,
        };
        let amount = match (item.get("size"), item.get("for")) {
            (Some(item), None) => Amount::Size(self.value(item, size)?),
            (None, Some(item)) => {
                Amount::Lasting(self.value(item, |text| {
                    match values::time(text, "traffic", limits::RUN_TIME)? {
                        time if time.is_zero() => Err("traffic must last longer than that".into()),
                        time => Ok(time),
                    }
                })?)
            }
            _ => {
                self.problems.add(
                    &item.place,
                    "give each flow either a size, or a time as in \"for: 10s\"",
                );
                return None;
            }
        };
        Some(Traffic { pattern, amount })
    }

    fn chosen_hosts(&mut self, item: &Item) -> Option<Vec<HostId>> {
        item.get("hosts")
            .map_or(Some(self.lab.host_ids().collect()), |list| {
                self.hosts_named(list)
            })
    }

    fn read_streams(&mut self, item: &Item) -> Option<Streams> {
        self.check_keys(
            item,
            "setting of streams",
            &["direction", "count", "size", "hosts"],
        );
        let direction = self.required(item, "direction", "read", |text| {
            values::choice(text, "direction", &["read", "write"])
        });
        let (size, hosts) = (
            self.required(item, "size", "1GB", size),
            self.chosen_hosts(item)?,
        );
        let most = (limits::FLOWS / hosts.len()).min(256);
        let count = self
            .field(item, "count", |text| {
                values::count(text, "a count of streams", 1..=most)
            })
            .unwrap_or(1);
        if let Some(host) = hosts
            .iter()
            .map(|host| &self.lab.hosts[host.0])
            .find(|host| host.disk.is_none())
        {
            self.problems.add(
                &item.place,
                format!("{} has no disk for its streams", host.name),
            );
        }
        Some(Streams {
            hosts,
            direction: [Direction::Read, Direction::Write][direction?],
            count,
            size: size?,
        })
    }

    fn read_command(&mut self, item: &Item) -> Option<Workload> {
        self.check_keys(item, "setting of command", &["run", "hosts"]);
        let line = self.required(item, "run", "./my-job.sh", events::command);
        Some(Workload::Command {
            hosts: self.chosen_hosts(item)?,
            line: line?,
        })
    }
}
