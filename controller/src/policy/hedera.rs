//! Hedera with global first fit (Al-Fares et al., NSDI 2010). Each flow starts on a hashed path. Counters
//! are read every 5 s, and each large flow then gets the first path with room for its natural demand.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_units::{Flow, Moment, Rng};

use super::demand::natural_demands;
use super::loads::{Meter, Reservations};
use super::{Decision, Policy, PolicyEvent, Routing};
use crate::{NetworkMap, Path};

pub const ROUTING: Routing = Routing {
    name: "hedera",
    agents: None,
    watches_connections: Some(Duration::from_secs(5)),
    build: |setting| {
        Box::new(Hedera {
            flows: BTreeMap::new(),
            hash: setting.seed.for_purpose("hedera").rng(),
        })
    },
};

/// Of its host's link.
const LARGE: f64 = 0.1;

struct Known {
    path: Path,
    meter: Meter,
    is_large: bool,
    /// Whether first fit has found it room, which it then keeps.
    is_fitted: bool,
}

struct Hedera {
    flows: BTreeMap<Flow, Known>,
    hash: Rng,
}

impl Policy for Hedera {
    fn decide(&mut self, event: PolicyEvent, map: &NetworkMap, now: Moment) -> Vec<Decision> {
        match event {
            PolicyEvent::FirstPacket { flow, .. } => {
                let Some(path) = map.follow(flow.source, flow.destination, |steps| {
                    self.hash.pick(steps).0
                }) else {
                    return Vec::new();
                };
                self.flows.insert(
                    flow,
                    Known {
                        path: path.clone(),
                        meter: Meter::new(now),
                        is_large: false,
                        is_fitted: false,
                    },
                );
                return vec![Decision::Place {
                    flow,
                    path,
                    reason: "hashed".into(),
                }];
            }
            PolicyEvent::Counted(flow, counted) => {
                let least = map.rate_of(flow.source).scaled(LARGE);
                self.flows.entry(flow).and_modify(|known| {
                    known.is_large = known.meter.read(counted, now) > Some(least)
                });
            }
            PolicyEvent::Unplaced(flow) => drop(self.flows.remove(&flow)),
            PolicyEvent::Tick => return self.fit(map),
            PolicyEvent::Announcement(_) => {}
        }
        Vec::new()
    }
}

impl Hedera {
    fn fit(&mut self, map: &NetworkMap) -> Vec<Decision> {
        let large: Vec<_> = self
            .flows
            .iter_mut()
            .filter(|(_, known)| known.is_large)
            .collect();
        let pairs: Vec<_> = large
            .iter()
            .map(|(flow, _)| (flow.source, flow.destination))
            .collect();
        let mut large: Vec<_> = large
            .into_iter()
            .zip(natural_demands(&pairs, |host| map.rate_of(host)))
            .collect();
        large.sort_by_key(|((_, known), _)| !known.is_fitted);
        let (mut taken, mut decisions) = (Reservations::default(), Vec::new());
        for ((&flow, known), demand) in large {
            let kept = known.is_fitted.then(|| known.path.clone());
            let Some(path) = kept.or_else(|| taken.first_fit(flow, demand, map)) else {
                continue;
            };
            taken.add(&path, demand);
            known.is_fitted = true;
            if std::mem::replace(&mut known.path, path.clone()) != path {
                decisions.push(Decision::Place {
                    flow,
                    path,
                    reason: "first path with room for a large flow".into(),
                });
            }
        }
        decisions
    }
}
