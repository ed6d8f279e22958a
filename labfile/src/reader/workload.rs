//! `workload:`: which kind a lab has, and the two small kinds, `streams:` and `command:`.

use testbed_units::HostId;
use testbed_workloads::Workload;
use testbed_workloads::patterns::Streams;
use testbed_workloads::storage::Direction;

use super::map_reduce::JobSource;
use super::state::Reader;
use super::values;
use crate::document::Item;
use crate::{Lab, limits};

/// A new kind needs a row in [`KINDS`] and an arm in `read_workload`. The compiler asks for both.
#[derive(Clone, Copy)]
enum Kind {
    MapReduce(JobSource),
    Coflows,
    Traffic,
    Flows,
    Streams,
    Command,
}

/// Each kind of workload, under the key that introduces it.
const KINDS: &[(&str, Kind)] = &[
    ("sort", Kind::MapReduce(JobSource::Sort)),
    ("job", Kind::MapReduce(JobSource::OneJob)),
    ("jobs", Kind::MapReduce(JobSource::JobList)),
    ("swim", Kind::MapReduce(JobSource::SwimTrace)),
    ("coflows", Kind::Coflows),
    ("traffic", Kind::Traffic),
    ("streams", Kind::Streams),
    ("command", Kind::Command),
    // Beside any of those, flows are the background.
    ("flows", Kind::Flows),
];
/// These keys stand beside the kind's own, and only MapReduce takes them.
const ENGINE_KEYS: &[&str] = &["profile", "engine"];

const COMMAND_KEYS: &[&str] = &["run", "setup", "check", "hosts", "timeout"];
const STREAMS_KEYS: &[&str] = &["direction", "count", "size", "hosts"];
const DIRECTIONS: &[(&str, Direction)] = &[("read", Direction::Read), ("write", Direction::Write)];
const MOST_STREAMS_PER_HOST: usize = 256;

/// A kind of workload that the file gives.
struct GivenKind<'a> {
    key: &'static str,
    kind: Kind,
    settings: &'a Item,
}

/// A built-in workload runs on every host that is no router, and each must be able to take part.
fn check_workers(lab: &Lab) -> Result<(), String> {
    if lab.workers().count() == 0 {
        return Err("this workload needs a host that is no router".into());
    }
    match lab.workers().find(|host| host.interfaces[0].ipv4.is_none()) {
        Some(host) => Err(format!(
            "this workload needs an address on the first link of {}",
            host.name
        )),
        None => Ok(()),
    }
}

impl Reader {
    pub(super) fn read_workload(&mut self, section: &Item) {
        let Some(GivenKind { kind, settings, .. }) = self.only_workload_kind(section) else {
            return;
        };
        let background = section
            .get("flows")
            .filter(|_| !matches!(kind, Kind::Flows));
        if (!matches!(kind, Kind::Command) || background.is_some())
            && let Err(why) = check_workers(&self.lab)
        {
            return self.problems.add(&settings.place, why);
        }
        self.lab.workload = match kind {
            Kind::MapReduce(source) => self.read_map_reduce(section, source, settings),
            Kind::Coflows => self.read_coflows(settings).map(Workload::Coflows),
            Kind::Traffic => self.read_traffic(settings).map(Workload::Traffic),
            Kind::Flows => self.read_flows(settings).map(Workload::Flows),
            Kind::Streams => self.read_streams(settings).map(Workload::Streams),
            Kind::Command => self.read_command(settings),
        };
        self.lab.background = background.and_then(|flows| self.read_flows(flows));
        if let Some(item) = ENGINE_KEYS.iter().find_map(|key| section.get(key))
            && let Some(workload) = &self.lab.workload
            && workload.jobs().is_empty()
        {
            let why = "only MapReduce jobs have a profile and an engine";
            self.problems.add(&item.place, why);
        }
    }

    /// Checks the keys of the section, of which exactly one must be a kind of workload.
    fn only_workload_kind<'a>(&mut self, section: &'a Item) -> Option<GivenKind<'a>> {
        let problems_before = self.problems.count();
        let mut keys: Vec<_> = KINDS.iter().map(|&(key, _)| key).collect();
        keys.extend(ENGINE_KEYS);
        self.check_keys(section, "workload", &keys);

        let mut given = KINDS.iter().filter_map(|&(key, kind)| {
            let settings = section.get(key)?;
            Some(GivenKind {
                key,
                kind,
                settings,
            })
        });
        let Some(first) = given.next() else {
            // A misspelt kind has been reported already.
            if self.problems.count() == problems_before {
                let why = "describe the job, as in \"sort: {size: 512MB}\"";
                self.problems.add(&section.place, why);
            }
            return None;
        };
        if let Some(second) = given.find(|it| !matches!(it.kind, Kind::Flows)) {
            let why = format!(
                "a lab has one workload, not both {one} and {other}; \
                 an empty \"{one}:\" removes an inherited one",
                one = first.key,
                other = second.key
            );
            self.problems.add(&second.settings.place, why);
            return None;
        }
        Some(first)
    }

    fn read_streams(&mut self, settings: &Item) -> Option<Streams> {
        self.check_keys(settings, "setting of streams", STREAMS_KEYS);
        let direction = self.required_field(settings, "direction", "read", |text| {
            values::choice(text, "direction", DIRECTIONS)
        });
        let size = self.required_field(settings, "size", "1GB", values::transfer_size);
        let hosts = self.chosen_workers_or_all(settings, "hosts")?;
        let most_per_host = (limits::FLOWS / hosts.len()).min(MOST_STREAMS_PER_HOST);
        let count = self.field(settings, "count", |text| {
            values::count(text, "a count of streams", 1..=most_per_host)
        });

        let mut streaming_hosts = hosts.iter().map(|host| &self.lab.hosts[host.0]);
        if let Some(host) = streaming_hosts.find(|host| host.disk.is_none()) {
            let why = format!("{} has no disk for its streams", host.name);
            self.problems.add(&settings.place, why);
        }
        Some(Streams {
            hosts,
            direction: direction?,
            count: count.unwrap_or(1),
            size: size?,
        })
    }

    fn read_command(&mut self, settings: &Item) -> Option<Workload> {
        self.check_keys(settings, "setting of command", COMMAND_KEYS);
        let line = self.required_field(settings, "run", "./my-job.sh", values::command);
        let setup = self.field(settings, "setup", values::command);
        let check = self.field(settings, "check", values::command);
        let hosts = if settings.get("hosts").is_none() && self.lab.workers().count() > 0 {
            Some(self.lab.worker_ids().collect())
        } else {
            self.chosen_hosts_or_all(settings)
        };
        Some(Workload::Command {
            hosts: hosts?,
            setup,
            line: line?,
            check,
            timeout: self.field(settings, "timeout", |text| {
                values::lasting(text, "a timeout")
            }),
        })
    }

    pub(super) fn chosen_hosts_or_all(&mut self, settings: &Item) -> Option<Vec<HostId>> {
        match settings.get("hosts") {
            Some(list) => self.hosts_named(list),
            None => Some(self.lab.host_ids().collect()),
        }
    }
}
