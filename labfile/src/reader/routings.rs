//! `routings:`, `routing:` and `switch:`: who decides where packets go, and what forwards them.

use super::{Reader, events, values};
use crate::document::{Item, Value};
use crate::{OwnRouting, ProgramKind, SwitchKind};

const OPENFLOW_PORT: u16 = 6653;
const MOST_ROUTINGS: usize = 1000;

impl Reader<'_> {
    pub(super) fn read_control(&mut self, root: &Item) {
        match root.get("routings") {
            None | Some(Item { value: Value::Empty, .. }) => {}
            Some(Item { value: Value::Map(entries), .. }) if entries.len() <= MOST_ROUTINGS => {
                for (name, settings) in entries {
                    let routing = self.own_routing(name, settings);
                    self.lab.routings.extend(routing);
                }
            }
            Some(other) => self.problems.add(
                &other.place,
                format!("expected a map of up to {MOST_ROUTINGS} routings, like {{mine: {{script: python3 mine.py}}}}"),
            ),
        }
        if let Some(routing) = root.get("routing").and_then(|item| self.routing(item)) {
            self.lab.routing = routing;
        }
        let kind = self.field(root, "switch", |text| {
            values::choice(text, "kind of switch", &SwitchKind::NAMES)
        });
        self.lab.switch = if kind == Some(1) {
            SwitchKind::Ovs
        } else {
            SwitchKind::Builtin
        };
    }

    pub(super) fn routing(&mut self, item: &Item) -> Option<String> {
        let found = self.lab.routing_named(item.as_text().unwrap_or_default());
        self.value(item, |_| found)
    }

    fn own_routing(&mut self, name: &Item, settings: &Item) -> Option<OwnRouting> {
        self.check_keys(
            settings,
            "setting of a routing",
            &["script", "controller", "port"],
        );
        let (place, name) = (&name.place, self.value(name, values::name)?);
        if self.lab.routing_named(&name).is_ok() {
            self.problems.add(
                place,
                format!("a routing named {name:?} exists already; choose another name"),
            );
            return None;
        }
        let port = self.field(settings, "port", |text| {
            text.parse()
                .ok()
                .filter(|&port| port > 0)
                .ok_or(format!("a port is a number from 1 to 65535, not {text:?}"))
        });
        let (kind, command) = match (settings.get("script"), settings.get("controller"), port) {
            (Some(command), None, None) => (ProgramKind::Script, command),
            (None, Some(command), port) => (
                ProgramKind::Controller(port.unwrap_or(OPENFLOW_PORT)),
                command,
            ),
            _ => {
                self.problems.add(&settings.place, "give either \"script: COMMAND\", or \"controller: COMMAND\" and perhaps its port");
                return None;
            }
        };
        Some(OwnRouting {
            name,
            kind,
            command: self.value(command, events::command)?,
        })
    }
}
