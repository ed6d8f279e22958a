//! `events:`, the timeline of what happens during a run.

use std::collections::BTreeSet;

use super::state::Reader;
use super::values;
use crate::document::Item;
use crate::problems::Place;
use crate::{
    BadInput, DiskChange, Event, EventAction, Failure, LinkChange, Node, ServiceMode, limits,
};

/// A new kind needs a row in [`KINDS`] and an arm in `read_event`. The compiler asks for both.
#[derive(Clone, Copy)]
enum Kind {
    Link,
    Disk,
    Traffic,
    Command,
    Service,
    Host,
    Switch,
    Partition,
}

/// How a file writes one kind of event.
struct Syntax {
    kind: Kind,
    /// This key tells the kind. Its value is the event's subject, such as the link that changes.
    key: &'static str,
    /// An event needs at least one of these keys, if there are any.
    settings: &'static [&'static str],
}

const KINDS: &[Syntax] = &[
    Syntax {
        kind: Kind::Link,
        key: "link",
        settings: &[
            "state", "rate", "delay", "jitter", "loss", "queue", "aqm", "ecn",
        ],
    },
    Syntax {
        kind: Kind::Disk,
        key: "disk",
        settings: &["read", "write"],
    },
    Syntax {
        kind: Kind::Traffic,
        key: "traffic",
        settings: &["rate", "for"],
    },
    Syntax {
        kind: Kind::Command,
        key: "command",
        settings: &["host"],
    },
    Syntax {
        kind: Kind::Service,
        key: "service",
        settings: &["state", "host"],
    },
    Syntax {
        kind: Kind::Switch,
        key: "switch",
        settings: &["state"],
    },
    Syntax {
        kind: Kind::Partition,
        key: "partition",
        settings: &[],
    },
    // This comes last, since other kinds have the key too.
    Syntax {
        kind: Kind::Host,
        key: "host",
        settings: &["state"],
    },
];
/// Each state of a link, a host or a switch, and whether that is up in it.
const STATES: &[(&str, bool)] = &[("down", false), ("up", true)];
const SERVICE_STATES: &[(&str, ServiceMode)] = &[
    ("killed", ServiceMode::Killed),
    ("paused", ServiceMode::Paused),
    ("running", ServiceMode::Running),
];

fn up_or_down(text: &str) -> values::Parsed<bool> {
    values::choice(text, "state", STATES)
}

/// The kind of an event, and its subject.
fn syntax_and_subject(event: &Item) -> Option<(&'static Syntax, &Item)> {
    KINDS
        .iter()
        .find_map(|syntax| Some((syntax, event.get(syntax.key)?)))
}

/// Towards the limit on events, an event counts once for each link or host that it names.
fn weight_of(event: &Event) -> usize {
    match &event.action {
        EventAction::Link(changes) => changes.len(),
        EventAction::Failure(failure) => failure.hosts().len().max(1),
        EventAction::Disk(..) | EventAction::Traffic { .. } | EventAction::Command(..) => 1,
    }
}

impl Reader {
    pub(super) fn read_events(&mut self, list: &Item, root: &Item) {
        if root.get("workload").is_none() {
            let why = "events happen during a run, so the lab needs a workload";
            self.problems.add(&list.place, why);
        }
        let mut timeline = Vec::new();
        let mut weight = 0;
        for item in list.members() {
            if self.problems.is_full() {
                return;
            }
            let event = self.read_event(item);
            weight += event.as_ref().map_or(1, weight_of);
            if weight > limits::EVENTS {
                let why = format!("over the limit of {} events", limits::EVENTS);
                self.problems.add(&item.place, why);
                return;
            }
            if let Some(event) = event {
                timeline.push((event, &item.place));
            }
        }
        timeline.sort_by_key(|(event, _)| event.at);
        self.check_link_changes(&timeline);
        self.check_hosts_are_up(&timeline);
        self.lab.events = timeline.into_iter().map(|(event, _)| event).collect();
    }

    /// Plays the changes through in order, so that none can be refused in the middle of a run.
    fn check_link_changes(&mut self, timeline: &[(Event, &Place)]) {
        let mut links = self.lab.links.clone();
        for (event, place) in timeline {
            let EventAction::Link(changes) = &event.action else {
                continue;
            };
            for &(id, change) in changes {
                links[id.0] = links[id.0].changed(change);
                if let Some(why) = links[id.0].contradiction() {
                    self.problems.add(place, why);
                }
            }
        }
    }

    /// Nothing can start on a host that is down, and it cannot take part in a new connection.
    fn check_hosts_are_up(&mut self, timeline: &[(Event, &Place)]) {
        let mut down = BTreeSet::new();
        for (event, place) in timeline {
            let needed = match &event.action {
                EventAction::Failure(Failure::Hosts { hosts, is_up }) => {
                    down.retain(|host| !hosts.contains(host));
                    down.extend(hosts.iter().filter(|_| !is_up));
                    continue;
                }
                EventAction::Failure(Failure::Service { hosts, .. }) => hosts.clone(),
                EventAction::Command(host, _) => vec![*host],
                EventAction::Traffic { from, to, .. } => vec![*from, *to],
                EventAction::Link(_) | EventAction::Disk(..) | EventAction::Failure(_) => continue,
            };
            if let Some(host) = needed.iter().find(|host| down.contains(*host)) {
                let name = &self.lab.hosts[host.0].name;
                let why = format!("{name} is down by then; an earlier event must bring it up");
                self.problems.add(place, why);
            }
        }
    }

    fn read_event(&mut self, item: &Item) -> Option<Event> {
        let Some((syntax, subject)) = syntax_and_subject(item) else {
            let why = "an event names a link, a disk, traffic, a command, a service, a host, a \
                       switch or a partition, as in {at: 2s, link: [s1, s2], state: down}";
            self.problems.add(&item.place, why);
            return None;
        };
        let Syntax {
            kind,
            key,
            settings,
        } = *syntax;

        let problems_before = self.problems.count();
        let known_keys = [&["at", key], settings].concat();
        self.check_keys(item, &format!("setting of a {key} event"), &known_keys);
        let has_setting = settings.iter().any(|setting| item.get(setting).is_some());
        // A misspelt setting has been reported already.
        if !has_setting && !settings.is_empty() && self.problems.count() == problems_before {
            let why = format!("a {key} event needs one of: {}", settings.join(", "));
            self.problems.add(&item.place, why);
            return None;
        }

        let at = self.required_field(item, "at", "2s", |text| {
            values::time(text, "an event's time", limits::RUN_TIME)
        });
        let action = match kind {
            Kind::Link => self.read_link_event(item, subject),
            Kind::Disk => self.read_disk_event(item, subject),
            Kind::Traffic => self.read_traffic_event(item, subject),
            Kind::Command => self.read_command_event(item, subject),
            Kind::Service => self.read_service_event(item, subject),
            Kind::Host => self.read_host_event(item, subject),
            Kind::Switch => self.read_switch_event(item, subject),
            Kind::Partition => self.read_partition_event(subject),
        };
        Some(Event {
            at: at?,
            action: action?,
        })
    }

    fn read_link_event(&mut self, item: &Item, ends: &Item) -> Option<EventAction> {
        let up = self.field(item, "state", up_or_down);
        let change = LinkChange {
            up,
            ..self.read_shapes(item)
        };
        if change.shapes.iter().any(|shape| shape.trace.is_some()) {
            let why = "a trace starts with the run, so it belongs under \"links:\"";
            return self.ok_or_report(&item.place, Err(why.into()));
        }
        let mut changes = Vec::new();
        for [a, b] in self.read_ends(ends)? {
            match self.lab.changes_between(a, b, change) {
                Ok(between) => changes.extend(between),
                Err(BadInput(why)) => {
                    self.problems.add(&ends.place, why);
                    return None;
                }
            }
        }
        Some(EventAction::Link(changes))
    }

    fn read_disk_event(&mut self, item: &Item, disk_name: &Item) -> Option<EventAction> {
        let change = DiskChange {
            read: self.field(item, "read", values::disk_rate),
            write: self.field(item, "write", values::disk_rate),
        };
        let name = self.text(disk_name)?;
        let found = self.lab.disk(name).map_err(|BadInput(why)| why);
        let disk = self.ok_or_report(&disk_name.place, found)?;
        Some(EventAction::Disk(disk, change))
    }

    fn read_traffic_event(&mut self, item: &Item, ends: &Item) -> Option<EventAction> {
        let rate = self.field(item, "rate", values::link_rate);
        let lasting = self.required_field(item, "for", "5s", |text| {
            values::time(text, "traffic", limits::RUN_TIME)
        });
        let pairs = self.read_ends(ends)?;
        let [[Node::Host(from), Node::Host(to)]] = pairs[..] else {
            let why = "traffic runs from one host to another, like [h1, h9]";
            self.problems.add(&ends.place, why);
            return None;
        };
        Some(EventAction::Traffic {
            from,
            to,
            rate,
            lasting: lasting?,
        })
    }

    fn read_command_event(&mut self, item: &Item, command: &Item) -> Option<EventAction> {
        let host_name = self.required_item(item, "host", "h1");
        let host = host_name.and_then(|name| self.host_named(name));
        let line = self.value(command, values::command);
        Some(EventAction::Command(host?, line?))
    }

    fn read_service_event(&mut self, item: &Item, service: &Item) -> Option<EventAction> {
        let mode = self.required_field(item, "state", "killed", |text| {
            values::choice(text, "state", SERVICE_STATES)
        });
        let mut hosts = None;
        if let Some(list) = item.get("host") {
            hosts = Some(self.hosts_named(list)?);
        }
        let name = self.text(service)?;
        self.failure_event(service, Failure::of_service(&self.lab, name, hosts, mode?))
    }

    fn read_host_event(&mut self, item: &Item, names: &Item) -> Option<EventAction> {
        let is_up = self.field(item, "state", up_or_down);
        Some(EventAction::Failure(Failure::Hosts {
            hosts: self.hosts_named(names)?,
            is_up: is_up?,
        }))
    }

    fn read_switch_event(&mut self, item: &Item, switch: &Item) -> Option<EventAction> {
        let is_up = self.field(item, "state", up_or_down)?;
        let name = self.text(switch)?;
        let found = self.lab.switch(name);
        self.failure_event(
            switch,
            found.map(|switch| Failure::Switch { switch, is_up }),
        )
    }

    fn read_partition_event(&mut self, list: &Item) -> Option<EventAction> {
        let text = list.as_text().unwrap_or_default();
        if text.trim().eq_ignore_ascii_case("none") {
            return Some(EventAction::Failure(Failure::Partition(Vec::new())));
        }
        let mut groups = Vec::new();
        for group in list.members() {
            groups.push(self.hosts_named(group)?);
        }
        self.failure_event(list, Failure::of_partition(&self.lab, groups))
    }

    fn failure_event(
        &mut self,
        subject: &Item,
        failure: Result<Failure, BadInput>,
    ) -> Option<EventAction> {
        let failure = failure.map_err(|BadInput(why)| why);
        self.ok_or_report(&subject.place, failure)
            .map(EventAction::Failure)
    }
}
