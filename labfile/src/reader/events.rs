//! `events:`, the timeline of what happens during a run.

use super::state::Reader;
use super::values;
use crate::document::Item;
use crate::problems::Place;
use crate::{BadInput, DiskChange, Event, EventAction, LinkChange, Node, limits};

/// A new kind needs a row in [`KINDS`] and an arm in `read_event`. The compiler asks for both.
#[derive(Clone, Copy)]
enum Kind {
    Link,
    Disk,
    Traffic,
    Command,
}

/// How a file writes one kind of event.
struct Syntax {
    kind: Kind,
    /// This key tells the kind. Its value is the event's subject, such as the link that changes.
    key: &'static str,
    /// An event needs at least one of these keys.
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
];
/// Each state of a link, and whether the link is up in it.
const LINK_STATES: &[(&str, bool)] = &[("down", false), ("up", true)];

/// The kind of an event, and its subject.
fn syntax_and_subject(event: &Item) -> Option<(&'static Syntax, &Item)> {
    KINDS
        .iter()
        .find_map(|syntax| Some((syntax, event.get(syntax.key)?)))
}

/// Towards the limit on events, an event counts once for each link that it changes.
fn weight_of(event: &Event) -> usize {
    match &event.action {
        EventAction::Link(changes) => changes.len(),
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

    fn read_event(&mut self, item: &Item) -> Option<Event> {
        let Some((syntax, subject)) = syntax_and_subject(item) else {
            let why = "an event names a link, a disk, traffic or a command, \
                       as in {at: 2s, link: [s1, s2], state: down}";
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
        if !has_setting && self.problems.count() == problems_before {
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
        };
        Some(Event {
            at: at?,
            action: action?,
        })
    }

    fn read_link_event(&mut self, item: &Item, ends: &Item) -> Option<EventAction> {
        let up = self.field(item, "state", |text| {
            values::choice(text, "state", LINK_STATES)
        });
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
}
