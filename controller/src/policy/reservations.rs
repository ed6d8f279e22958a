//! The rates that a policy has promised to flows on each link, and the search for a path that has
//! room for one more.

use std::collections::HashMap;

use testbed_units::{Flow, Rate};

use crate::paths::between_switches;
use crate::{Hop, NetworkMap, Path};

/// Demands that exactly fill a link may add up to a little more, since they are rounded.
const ROUNDING_ALLOWANCE: f64 = 1.001;

#[derive(Default)]
pub(super) struct Reservations {
    bits_per_second: HashMap<Hop, f64>,
}

impl Reservations {
    pub fn add(&mut self, path: &Path, demand: Rate) {
        for &hop in path {
            *self.bits_per_second.entry(hop).or_default() += demand.bits_per_second() as f64;
        }
    }

    /// The receiver's own link is not checked, since natural demands never overfill it.
    pub fn has_room_on(&self, path: &Path, demand: Rate, map: &NetworkMap) -> bool {
        between_switches(path).all(|hop| self.has_room(hop, demand, map))
    }

    /// The first of the flow's shortest paths that has room for `demand`.
    pub fn first_fit(&self, flow: Flow, demand: Rate, map: &NetworkMap) -> Option<Path> {
        let has_room = |hop| self.has_room(hop, demand, map);
        map.first_usable_path(flow.source, flow.destination, has_room)
    }

    fn has_room(&self, hop: Hop, demand: Rate, map: &NetworkMap) -> bool {
        let reserved = self.bits_per_second.get(&hop).copied().unwrap_or(0.0);
        let capacity = map.rate(hop).bits_per_second() as f64;
        reserved + demand.bits_per_second() as f64 <= capacity * ROUNDING_ALLOWANCE
    }
}
