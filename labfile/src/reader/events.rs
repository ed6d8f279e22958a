//! The timeline of what happens during a run.

use super::Reader;
use super::values::{self, Parsed};
use crate::document::Item;
use crate::{DiskChange, Event, EventAction, LinkChange, Node, limits};

const KINDS: [(&str, &[&str]); 4] = [
    (
        "link",
        &["state", "rate", "delay", "jitter", "loss", "queue"],
    ),
    ("disk", &["read", "write"]),
    ("traffic", &["rate", "for"]),
    ("command", &["host"]),
];

pub(super) fn command(text: &str) -> Parsed<String> {
    match text.len() {
        1..=4096 if !text.contains('\0') => Ok(text.into()),
        _ => Err("a command has 1 to 4096 characters, and no NUL".into()),
    }
}

impl Reader<'_> {
    pub(super) fn read_events(&mut self, list: &Item, root: &Item) {
        if root.get("workload").is_none() {
            self.problems.add(
                &list.place,
                "events happen during a run, so the lab needs a workload",
            );
        }
        let (mut timeline, mut weight) = (Vec::new(), 0);
        for item in list.members() {
            if self.problems.is_full() {
                return;
            }
            let event = self.read_event(item);
            weight += match &event {
                Some(Event {
                    action: EventAction::Link(changes),
                    ..
                }) => changes.len(),
                _ => 1,
            };
            if weight > limits::EVENTS {
                return self.problems.add(
                    &item.place,
                    format!("over the limit of {} events", limits::EVENTS),
                );
            }
            timeline.extend(event.map(|event| (event, &item.place)));
        }
        timeline.sort_by_key(|(event, _)| event.at);
        // Play the changes through, so that none can be refused in the middle of a run.
        let mut links = self.lab.links.clone();
        for (event, place) in timeline {
            if let EventAction::Link(changes) = &event.action {
                for (id, change) in changes {
                    links[id.0] = links[id.0].changed(*change);
                    links[id.0]
                        .contradiction()
                        .into_iter()
                        .for_each(|why| self.problems.add(place, why));
                }
            }
            self.lab.events.push(event);
        }
    }

    fn read_event(&mut self, item: &Item) -> Option<Event> {
        let Some((kind, keys, subject)) = KINDS
            .iter()
            .find_map(|&(kind, keys)| Some((kind, keys, item.get(kind)?)))
        else {
            let why = "an event names a link, a disk, traffic or a command, as in {at: 2s, link: [s1, s2], state: down}";
            self.problems.add(&item.place, why);
            return None;
        };
        let before = self.problems.count();
        self.check_keys(
            item,
            &format!("setting of a {kind} event"),
            &[&["at", kind], keys].concat(),
        );
        if self.problems.count() == before && !keys.iter().any(|key| item.get(key).is_some()) {
            self.problems.add(
                &item.place,
                format!("a {kind} event needs one of: {}", keys.join(", ")),
            );
            return None;
        }
        let at = self.required(item, "at", "2s", |text| {
            values::time(text, "an event's time", limits::RUN_TIME)
        });
        let action = match kind {
            "link" => self.link_event(item, subject),
            "disk" => {
                let [read, write] =
                    ["read", "write"].map(|key| self.field(item, key, values::disk_rate));
                let disk = self.lab.disk(subject.as_text().unwrap_or_default());
                let disk = self.value(subject, |_| disk.map_err(|why| why.0));
                disk.map(|disk| EventAction::Disk(disk, DiskChange { read, write }))
            }
            "traffic" => self.traffic_event(item, subject),
            _ => {
                let host = self
                    .lab
                    .host(item.get("host").and_then(Item::as_text).unwrap_or_default());
                let host = self.required(item, "host", "h1", |_| host.map_err(|why| why.0));
                host.zip(self.value(subject, command))
                    .map(|(host, text)| EventAction::Command(host, text))
            }
        };
        Some(Event {
            at: at?,
            action: action?,
        })
    }

    fn link_event(&mut self, item: &Item, ends: &Item) -> Option<EventAction> {
        let state = self.field(item, "state", |text| {
            values::choice(text, "state", &["down", "up"])
        });
        let change = LinkChange {
            up: state.map(|state| state == 1),
            ..self.shape_changes(item)
        };
        let mut changes = Vec::new();
        for [a, b] in self.pairs(ends)? {
            let found = self.lab.changes_between(a, b, change);
            changes.extend(
                found
                    .map_err(|why| self.problems.add(&ends.place, why.0))
                    .ok()?,
            );
        }
        Some(EventAction::Link(changes))
    }

    fn traffic_event(&mut self, item: &Item, ends: &Item) -> Option<EventAction> {
        let rate = self.field(item, "rate", values::link_rate);
        let lasting = self.required(item, "for", "5s", |text| {
            values::time(text, "traffic", limits::RUN_TIME)
        });
        let [[Node::Host(from), Node::Host(to)]] = self.pairs(ends)?[..] else {
            self.problems.add(
                &ends.place,
                "traffic runs from one host to another, like [h1, h9]",
            );
            return None;
        };
        Some(EventAction::Traffic {
            from,
            to,
            rate,
            lasting: lasting?,
        })
    }
}
