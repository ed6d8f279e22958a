//! Puts each flow, at its first packet, on the path with the fewest busy flows for its rate, and leaves it
//! there. It has no agents: a flow is busy from its start until its counter shows no data.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use testbed_units::{Flow, Moment};

use super::loads::Meter;
use super::{Decision, Policy, PolicyEvent, Routing};
use crate::{Hop, NetworkMap, Path};

pub const ROUTING: Routing = Routing {
    name: "least-loaded",
    agents: None,
    watches_connections: Some(Duration::from_millis(100)),
    build: |_| Box::<LeastLoaded>::default(),
};

struct Known {
    path: Path,
    meter: Meter,
    is_busy: bool,
}

#[derive(Default)]
struct LeastLoaded {
    flows: BTreeMap<Flow, Known>,
    busy: HashMap<Hop, i32>,
}

impl Policy for LeastLoaded {
    fn decide(&mut self, event: PolicyEvent, map: &NetworkMap, now: Moment) -> Vec<Decision> {
        match event {
            PolicyEvent::FirstPacket { flow, .. } => {
                let crowding = |hop| {
                    f64::from(self.busy.get(&hop).unwrap_or(&0) + 1)
                        / map.rate(hop).bits_per_second() as f64
                };
                let Some(path) = map.cheapest_path(flow.source, flow.destination, crowding) else {
                    return Vec::new();
                };
                self.flows.insert(
                    flow,
                    Known {
                        path: path.clone(),
                        meter: Meter::new(now),
                        is_busy: false,
                    },
                );
                self.set_busy(flow, true);
                return vec![Decision::Place {
                    flow,
                    path,
                    reason: "emptiest path".into(),
                }];
            }
            PolicyEvent::Counted(flow, counted) => {
                let rate = self
                    .flows
                    .get_mut(&flow)
                    .and_then(|known| known.meter.read(counted, now));
                self.set_busy(flow, rate.is_some());
            }
            PolicyEvent::Unplaced(flow) => {
                self.set_busy(flow, false);
                self.flows.remove(&flow);
            }
            PolicyEvent::Announcement(_) | PolicyEvent::Tick => {}
        }
        Vec::new()
    }
}

impl LeastLoaded {
    fn set_busy(&mut self, flow: Flow, is_busy: bool) {
        let Some(known) = self.flows.get_mut(&flow) else {
            return;
        };
        let change = i32::from(is_busy) - i32::from(std::mem::replace(&mut known.is_busy, is_busy));
        known
            .path
            .iter()
            .for_each(|&hop| *self.busy.entry(hop).or_default() += change);
    }
}
