//! Links, and the check that they connect every pair of hosts.

use std::collections::{HashMap, HashSet};

use testbed_units::HostId;

use super::Reader;
use super::values::{SHAPE_KEYS, set_shape};
use crate::document::{Item, Value};
use crate::{Lab, Link, LinkChange, Node, limits};

impl Reader<'_> {
    /// An entry that names a generated link changes it, rather than adding a parallel one.
    pub(super) fn read_links(
        &mut self,
        root: &Item,
        generated: Vec<[Node; 2]>,
        defaults: Option<&Item>,
    ) {
        defaults.inspect(|defaults| self.check_keys(defaults, "link setting", &SHAPE_KEYS));
        let default = defaults
            .map(|defaults| self.shape_changes(defaults))
            .unwrap_or_default();
        let mut replaceable: HashMap<_, _> = generated
            .iter()
            .enumerate()
            .map(|(at, &ends)| (ends, at))
            .collect();
        self.lab.links = generated
            .into_iter()
            .map(|ends| Link::plain(ends).changed(default))
            .collect();
        let mut is_complete = !self.nodes_are_incomplete;
        for entry in root.get("links").map_or(&[][..], Item::members) {
            let before = self.problems.count();
            let (ends, own) = match &entry.value {
                Value::Map(_) => {
                    self.check_keys(
                        entry,
                        "link setting",
                        &[&["ends"][..], &SHAPE_KEYS].concat(),
                    );
                    (
                        entry.get("ends").unwrap_or(entry),
                        self.shape_changes(entry),
                    )
                }
                _ => (entry, LinkChange::default()),
            };
            let is_well_written = self.problems.count() == before;
            let Some(pairs) = self.pairs(ends) else {
                is_complete = false;
                continue;
            };
            for [a, b] in pairs {
                let link = Link::plain([a, b]).changed(default).changed(own);
                if let Some(why) = link.contradiction().filter(|_| is_well_written) {
                    self.problems.add(&entry.place, why);
                }
                match replaceable
                    .remove(&[a, b])
                    .or_else(|| replaceable.remove(&[b, a]))
                {
                    Some(at) => self.lab.links[at] = link,
                    None if self.lab.links.len() < limits::LINKS => self.lab.links.push(link),
                    None => {
                        return self.problems.add(
                            &entry.place,
                            format!("over the limit of {} links", limits::LINKS),
                        );
                    }
                }
            }
        }
        let untouched = replaceable
            .values()
            .next()
            .and_then(|&at| self.lab.links[at].contradiction());
        if let Some((why, defaults)) = untouched.zip(defaults) {
            self.problems.add(&defaults.place, why);
        }
        if is_complete && let Some((stray, why)) = disconnection(&self.lab) {
            self.problems.add(&self.place_of(stray), why);
        }
    }

    /// A value applies both ways; a list of two has one for each direction.
    pub(super) fn shape_changes(&mut self, map: &Item) -> LinkChange {
        let mut change = LinkChange::default();
        for (key, item) in SHAPE_KEYS
            .iter()
            .filter_map(|key| Some((key, map.get(key)?)))
        {
            let values = match item.members() {
                [both] => [both, both],
                [there, back] => [there, back],
                _ => {
                    self.problems.add(
                        &item.place,
                        "give one value, or two: from the first end, and back",
                    );
                    continue;
                }
            };
            for (shape, value) in change.shapes.iter_mut().zip(values) {
                self.value(value, |text| set_shape(shape, key, text));
            }
        }
        change
    }

    /// Each node of the first end with each of the second.
    pub(super) fn pairs(&mut self, ends: &Item) -> Option<Vec<[Node; 2]>> {
        let [first, second] = ends.members() else {
            self.problems.add(
                &ends.place,
                "expected two ends, like [h1, s1] or {ends: [h1, s1], rate: 10Mbit}",
            );
            return None;
        };
        let (firsts, seconds) = self.nodes_named(first).zip(self.nodes_named(second))?;
        if firsts.len() * seconds.len() > limits::LINKS {
            self.problems.add(
                &ends.place,
                format!("over the limit of {} links", limits::LINKS),
            );
            return None;
        }
        if let Some(&node) = firsts.iter().find(|node| seconds.contains(node)) {
            let name = self.lab.name_of(node);
            self.problems.add(
                &second.place,
                format!("{name} cannot be linked to itself; name another node"),
            );
            return None;
        }
        Some(
            firsts
                .iter()
                .flat_map(|&a| seconds.iter().map(move |&b| [a, b]))
                .collect(),
        )
    }
}

/// A node that is to blame if some hosts cannot reach each other. A host is reached by name through
/// its first link or directly, and does not forward.
fn disconnection(lab: &Lab) -> Option<(Node, String)> {
    let mut leaders: Vec<_> = (0..lab.switches.len()).collect();
    let leader = |leaders: &mut Vec<usize>, mut switch: usize| {
        while leaders[switch] != switch {
            leaders[switch] = leaders[leaders[switch]];
            switch = leaders[switch];
        }
        switch
    };
    let (mut first_peers, mut direct) = (vec![None; lab.hosts.len()], HashSet::new());
    let mut trunks = vec![0; lab.switches.len()];
    for [near, far] in lab
        .links
        .iter()
        .flat_map(|link| [link.ends, [link.ends[1], link.ends[0]]])
    {
        match (near, far) {
            (Node::Switch(a), Node::Switch(b)) => {
                let (of_a, of_b) = (leader(&mut leaders, a.0), leader(&mut leaders, b.0));
                leaders[of_a] = of_b;
                trunks[a.0] += 1;
                if trunks[a.0] > limits::PARALLEL_PATHS {
                    let (name, most) = (lab.name_of(near), limits::PARALLEL_PATHS);
                    return Some((
                        near,
                        format!("{name} is over the limit of {most} links to other switches"),
                    ));
                }
            }
            (Node::Host(host), _) => {
                first_peers[host.0].get_or_insert(far);
                direct.insert([near, far]);
            }
            _ => {}
        }
    }
    let network = |peer: &Option<Node>| match peer {
        Some(Node::Switch(switch)) => Some(leader(&mut leaders, switch.0)),
        _ => None,
    };
    let networks: Vec<_> = first_peers.iter().map(network).collect();
    let node = |host| Node::Host(HostId(host));
    let is_joined = |a: usize, b: usize| {
        networks[a].is_some() && networks[a] == networks[b] || direct.contains(&[node(a), node(b)])
    };
    let (a, b) =
        (1..lab.hosts.len()).find_map(|b| Some(((0..b).find(|&a| !is_joined(a, b))?, b)))?;
    let [name_a, name_b] = [a, b].map(|host| &lab.hosts[host].name);
    let (stray, hint) = match [a, b].map(|host| first_peers[host]) {
        [None, _] => (a, format!("{name_a} has no link")),
        [_, None] => (b, format!("{name_b} has no link")),
        [Some(x @ Node::Switch(_)), Some(y @ Node::Switch(_))] => (
            b,
            format!(
                "link {} to {}, directly or through other switches",
                lab.name_of(x),
                lab.name_of(y)
            ),
        ),
        _ => (
            b,
            "hosts do not forward, so let the first link of each lead to a switch".into(),
        ),
    };
    Some((
        node(stray),
        format!("there is no path between {name_a} and {name_b}; {hint}"),
    ))
}
