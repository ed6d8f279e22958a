//! Turns a document into a [`Lab`], or into all of its mistakes.

pub(super) mod engine;
mod events;
mod experiment;
mod hosts;
mod jobs;
mod links;
mod routings;
mod swim;
pub mod values;
mod workload;

use std::collections::HashMap;

use testbed_units::{HostId, Speed, SwitchId};

use crate::document::{Item, Value};
use crate::problems::{Place, Problems};
use crate::{BadInput, Lab, Node, Precision, generators, limits, names};
use values::Parsed;

pub(super) use experiment::read_study;

const KEYS: &[&str] = &[
    "name",
    "extends",
    "topology",
    "routing",
    "routings",
    "switch",
    "congestion",
    "precision",
    "defaults",
    "disks",
    "hosts",
    "switches",
    "links",
    "workload",
    "events",
    "speed",
    "sweep",
    "expect",
];

struct Reader<'a> {
    lab: Lab,
    problems: Problems,
    /// By lower-case name, with where each was last declared.
    nodes: HashMap<String, (Node, Place)>,
    /// For each host, the maps of settings that apply to it, the weakest first.
    host_settings: Vec<Vec<&'a Item>>,
    /// Whether some declaration was unusable, so that names may be missing through no further fault.
    nodes_are_incomplete: bool,
    names_looked_up: usize,
}

pub(super) fn read(root: &Item, default_name: String) -> Result<Lab, BadInput> {
    if !matches!(root.value, Value::Map(_)) {
        return Err(root
            .place
            .mistake("a lab file is a map with keys such as hosts, switches and links"));
    }
    let mut reader = Reader::named(default_name);
    reader.read_lab(root);
    reader.problems.into_result().map(|()| reader.lab)
}

impl<'a> Reader<'a> {
    fn named(name: String) -> Self {
        let lab = Lab::empty(name);
        let (problems, nodes, host_settings) = Default::default();
        Self {
            lab,
            problems,
            nodes,
            host_settings,
            nodes_are_incomplete: false,
            names_looked_up: 0,
        }
    }

    fn read_lab(&mut self, root: &'a Item) {
        self.check_keys(root, "key", KEYS);
        if let Some(name) = self.field(root, "name", values::name) {
            self.lab.name = name;
        }
        self.read_control(root);
        let precision = self.field(root, "precision", |text| {
            values::choice(text, "precision", &["burst", "packet"])
        });
        self.lab.precision = [Precision::Burst, Precision::Packet][precision.unwrap_or(0)];
        let defaults = root.get("defaults");
        defaults
            .inspect(|defaults| self.check_keys(defaults, "kind of default", &["link", "host"]));

        let generated = self.declare_nodes(root);
        if self.lab.hosts.is_empty() && self.problems.count() == 0 {
            self.problems.add(
                &root.place,
                "a lab needs hosts; add a line like \"hosts: [h1..h4]\"",
            );
        }
        self.read_links(
            root,
            generated,
            defaults.and_then(|defaults| defaults.get("link")),
        );
        self.read_hosts(root, defaults.and_then(|defaults| defaults.get("host")));
        if !self.lab.hosts.is_empty() {
            root.get("workload")
                .inspect(|workload| self.read_workload(workload));
            root.get("events")
                .inspect(|events| self.read_events(events, root));
        }
        if let Some(item) = root.get("speed") {
            self.lab.speed = self.value(item, str::parse).unwrap_or(Speed::REAL);
            self.lab
                .in_real_time()
                .err()
                .into_iter()
                .for_each(|why| self.problems.add(&item.place, why.0));
        }
    }

    /// Returns the generator's links, if the lab has one.
    fn declare_nodes(&mut self, root: &'a Item) -> Vec<[Node; 2]> {
        let mut links = Vec::new();
        if let Some(item) = root.get("topology")
            && let Some(graph) = self.declaration(item, generators::generate)
        {
            // A source of its own, so that the file may name these nodes again to give them settings.
            let place = Place::named(format!("topology {}", item.as_text().unwrap_or_default()));
            graph
                .hosts
                .iter()
                .for_each(|name| drop(self.declare(name, true, &place)));
            graph
                .switches
                .iter()
                .for_each(|name| drop(self.declare(name, false, &place)));
            links.extend(
                graph
                    .links
                    .iter()
                    .map(|ends| ends.each_ref().map(|end| self.nodes[end].0)),
            );
        }
        for (key, is_host) in [("hosts", true), ("switches", false)] {
            let entries: Vec<_> = match root.get(key) {
                Some(Item {
                    value: Value::Map(entries),
                    ..
                }) => entries.iter().map(|(k, v)| (k, Some(v))).collect(),
                other => other
                    .iter()
                    .flat_map(|list| list.members())
                    .map(|name| (name, None))
                    .collect(),
            };
            for (names, settings) in entries {
                if let Some(settings) = settings {
                    let known = if is_host { hosts::KEYS } else { &[] };
                    self.check_keys(
                        settings,
                        if is_host {
                            "host setting"
                        } else {
                            "switch setting"
                        },
                        known,
                    );
                }
                for name in self.declaration(names, names::expand).unwrap_or_default() {
                    match self.declare(&name, is_host, &names.place) {
                        Ok(Node::Host(host)) => self.host_settings[host.0].extend(settings),
                        Ok(Node::Switch(_)) => {}
                        Err(why) => {
                            self.problems.add(&names.place, why);
                            self.nodes_are_incomplete = true;
                            break;
                        }
                    }
                }
            }
        }
        links
    }

    fn declaration<T>(&mut self, item: &Item, parse: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
        let parsed = self.value(item, parse);
        self.nodes_are_incomplete |= parsed.is_none();
        parsed
    }

    /// A node may be named again only by an overlay, and only as the same kind.
    fn declare(&mut self, name: &str, is_host: bool, place: &Place) -> Parsed<Node> {
        let node = match self.nodes.get(&name.to_ascii_lowercase()) {
            Some((node, first))
                if matches!(node, Node::Host(_)) != is_host || first.is_in_same_source(place) =>
            {
                let kind = if matches!(node, Node::Host(_)) {
                    "host"
                } else {
                    "switch"
                };
                let line = if first.line == 0 {
                    String::new()
                } else {
                    format!(" (line {})", first.line)
                };
                return Err(format!(
                    "the name {name:?} is already that of a {kind}{line}; rename one"
                ));
            }
            Some((node, _)) => *node,
            None if is_host && self.lab.hosts.len() < limits::HOSTS => {
                self.lab.hosts.push(hosts::bare(name));
                self.host_settings.push(Vec::new());
                Node::Host(HostId(self.lab.hosts.len() - 1))
            }
            None if !is_host && self.lab.switches.len() < limits::SWITCHES => {
                self.lab.switches.push(name.into());
                Node::Switch(SwitchId(self.lab.switches.len() - 1))
            }
            None => {
                return Err(format!(
                    "over the limit of {} hosts or {} switches",
                    limits::HOSTS,
                    limits::SWITCHES
                ));
            }
        };
        self.nodes
            .insert(name.to_ascii_lowercase(), (node, place.clone()));
        Ok(node)
    }

    fn place_of(&self, node: Node) -> Place {
        self.nodes[&self.lab.name_of(node).to_ascii_lowercase()]
            .1
            .clone()
    }

    /// The nodes that a name or a range refers to.
    fn nodes_named(&mut self, item: &Item) -> Option<Vec<Node>> {
        let mut nodes = Vec::new();
        let names = self.value(item, names::expand)?;
        self.names_looked_up += names.len();
        if self.names_looked_up > limits::VALUES {
            self.problems.add(
                &item.place,
                format!(
                    "over the limit of {} names, with ranges expanded",
                    limits::VALUES
                ),
            );
            return None;
        }
        for name in names {
            let Some((node, _)) = self.nodes.get(&name.to_ascii_lowercase()) else {
                if !self.nodes_are_incomplete {
                    self.problems
                        .add(&item.place, self.lab.node(&name).err()?.0);
                }
                return None;
            };
            nodes.push(*node);
        }
        Some(nodes)
    }

    /// The hosts that a name, a range or a list of them refers to, each once.
    fn hosts_named(&mut self, list: &Item) -> Option<Vec<HostId>> {
        let mut hosts = std::collections::BTreeSet::new();
        for item in list.members() {
            for node in self.nodes_named(item)? {
                let Node::Host(host) = node else {
                    let why = format!("{} is a switch; name hosts here", self.lab.name_of(node));
                    self.problems.add(&item.place, why);
                    return None;
                };
                hosts.insert(host);
            }
        }
        if hosts.is_empty() {
            self.problems.add(&list.place, "name at least one host");
            return None;
        }
        Some(hosts.into_iter().collect())
    }

    /// Reports anything but a map whose keys are `known` and given once.
    fn check_keys(&mut self, item: &Item, what: &str, known: &[&str]) {
        let entries = match &item.value {
            Value::Empty => return,
            Value::Map(entries) if !known.is_empty() || entries.is_empty() => entries,
            _ if known.is_empty() => {
                return self.problems.add(&item.place, "this takes no settings");
            }
            _ => {
                return self.problems.add(
                    &item.place,
                    format!("expected a map with any of: {}", known.join(", ")),
                );
            }
        };
        let mut seen = vec![false; known.len()];
        for (key, _) in entries {
            if let Some(index) = self.value(key, |text| values::choice(text, what, known))
                && std::mem::replace(&mut seen[index], true)
            {
                self.problems.add(
                    &key.place,
                    format!("{:?} is given twice; keep one", known[index]),
                );
            }
        }
    }

    fn value<T>(&mut self, item: &Item, parse: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
        let result = match &item.value {
            _ if self.problems.is_full() => return None,
            Value::Text(text) => parse(text.trim()),
            Value::Empty => Err("a value is missing here".into()),
            Value::List(_) => Err("expected one value here, not a list".into()),
            Value::Map(_) => Err("expected one value here, not a map".into()),
        };
        result
            .map_err(|why| self.problems.add(&item.place, why))
            .ok()
    }

    fn field<T>(
        &mut self,
        map: &Item,
        key: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Option<T> {
        self.value(map.get(key)?, parse)
    }

    fn required<T>(
        &mut self,
        map: &Item,
        key: &str,
        example: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Option<T> {
        if map.get(key).is_none() {
            self.problems.add(
                &map.place,
                format!("{key} is missing; add \"{key}: {example}\""),
            );
        }
        self.field(map, key, parse)
    }
}
