//! `links:`, and the ends and shapes of links, which events name in the same way.

use std::collections::HashMap;

use super::connectivity;
use super::ports::{self, Devices};
use super::state::Reader;
use super::values::{SHAPE_KEYS, set_shape};
use crate::document::{Item, Value};
use crate::{Link, LinkChange, LinkId, Node, limits};

/// The generated links that no entry of `links:` has named yet, by their ends.
struct UntouchedLinks(HashMap<[Node; 2], LinkId>);

impl UntouchedLinks {
    /// Removes the link between two nodes, whichever of them it lists first.
    fn take(&mut self, [a, b]: [Node; 2]) -> Option<LinkId> {
        self.0.remove(&[a, b]).or_else(|| self.0.remove(&[b, a]))
    }

    fn any_one(&self) -> Option<LinkId> {
        self.0.values().next().copied()
    }
}

fn too_many_links() -> String {
    format!("over the limit of {} links", limits::LINKS)
}

impl Reader {
    /// An entry that names a generated link changes it, rather than adding a parallel one.
    pub(super) fn read_links(
        &mut self,
        root: &Item,
        generated: &[[Node; 2]],
        defaults: Option<&Item>,
    ) {
        let mut default_shapes = LinkChange::default();
        if let Some(defaults) = defaults {
            self.check_keys(defaults, "link setting", &SHAPE_KEYS);
            default_shapes = self.read_shapes(defaults);
        }
        self.lab.defaults.link = default_shapes;
        let mut untouched = self.add_generated_links(generated, default_shapes);
        let mut all_devices = vec![Devices::default(); generated.len()];

        // If a node or a link was left out for a mistake, a missing path is no further one.
        let mut is_complete = !self.nodes_are_incomplete;
        for entry in root.get("links").map(Item::members).unwrap_or_default() {
            let Some(links) = self.read_link_entry(entry, default_shapes) else {
                is_complete = false;
                continue;
            };
            let devices = self.read_devices(entry);
            for link in links {
                if let Some(id) = untouched.take(link.ends) {
                    self.lab.links[id.0] = link;
                    all_devices[id.0] = devices.clone();
                } else if self.lab.links.len() < limits::LINKS {
                    self.lab.links.push(link);
                    all_devices.push(devices.clone());
                } else {
                    self.problems.add(&entry.place, too_many_links());
                    return;
                }
            }
        }

        self.number_devices(&all_devices);

        // The untouched links have only the defaults, so one of them stands for all.
        if let Some(defaults) = defaults
            && let Some(id) = untouched.any_one()
            && let Some(why) = self.lab.links[id.0].contradiction()
        {
            self.problems.add(&defaults.place, why);
        }
        if is_complete && let Err(fault) = connectivity::check(&self.lab) {
            self.problems.add(&self.place_of(fault.node), fault.why);
        }
    }

    fn add_generated_links(
        &mut self,
        generated: &[[Node; 2]],
        shapes: LinkChange,
    ) -> UntouchedLinks {
        let mut ids = HashMap::new();
        for &ends in generated {
            ids.insert(ends, LinkId(self.lab.links.len()));
            self.lab.links.push(Link::plain(ends).changed(shapes));
        }
        UntouchedLinks(ids)
    }

    /// An entry is either two ends, or a map with `ends:` and settings. Since an end may be a
    /// range, one entry can stand for many links.
    fn read_link_entry(&mut self, entry: &Item, default_shapes: LinkChange) -> Option<Vec<Link>> {
        let problems_before = self.problems.count();
        let mut own_shapes = LinkChange::default();
        if matches!(entry.value, Value::Map(_)) {
            let keys = [&["ends"][..], &ports::KEYS, &SHAPE_KEYS].concat();
            self.check_keys(entry, "link setting", &keys);
            own_shapes = self.read_shapes(entry);
        }
        // A setting that could not be read may be the very one that another needs.
        let is_well_written = self.problems.count() == problems_before;

        let mut links = Vec::new();
        for ends in self.read_ends(entry.get("ends").unwrap_or(entry))? {
            let link = Link::plain(ends)
                .changed(default_shapes)
                .changed(own_shapes);
            if is_well_written && let Some(why) = link.contradiction() {
                self.problems.add(&entry.place, why);
            }
            links.push(link);
        }
        Some(links)
    }

    /// One value applies both ways, and a list of two has one for each direction.
    pub(super) fn read_shapes(&mut self, map: &Item) -> LinkChange {
        let mut change = LinkChange::default();
        for key in SHAPE_KEYS {
            let Some(item) = map.get(key) else {
                continue;
            };
            let directions = match item.members() {
                [both] => [both, both],
                [there, back] => [there, back],
                _ => {
                    let why = "give one value, or two: from the first end, and back";
                    self.problems.add(&item.place, why);
                    continue;
                }
            };
            for (shape, value) in change.shapes.iter_mut().zip(directions) {
                if key == "rate" && matches!(value.value, Value::Map(_)) {
                    self.read_traced_rate(value, shape);
                } else {
                    self.value(value, |text| set_shape(shape, key, text));
                }
            }
        }
        change
    }

    /// Pairs each node of the first end with each node of the second.
    pub(super) fn read_ends(&mut self, ends: &Item) -> Option<Vec<[Node; 2]>> {
        let [first, second] = ends.members() else {
            let why = "expected two ends, like [h1, s1] or {ends: [h1, s1], rate: 10Mbit}";
            self.problems.add(&ends.place, why);
            return None;
        };
        // Both ends are looked up before giving up, so that a mistake in each is reported.
        let firsts = self.nodes_named(first);
        let seconds = self.nodes_named(second);
        let (firsts, seconds) = firsts.zip(seconds)?;

        if firsts.len() * seconds.len() > limits::LINKS {
            self.problems.add(&ends.place, too_many_links());
            return None;
        }
        if let Some(&node) = firsts.iter().find(|node| seconds.contains(node)) {
            let name = self.lab.name_of(node);
            let why = format!("{name} cannot be linked to itself; name another node");
            self.problems.add(&second.place, why);
            return None;
        }
        let mut pairs = Vec::new();
        for &a in &firsts {
            for &b in &seconds {
                pairs.push([a, b]);
            }
        }
        Some(pairs)
    }
}
