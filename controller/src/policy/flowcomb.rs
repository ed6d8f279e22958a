//! FlowComb as published (Das et al., HotCloud 2013, section 3). Flows are scheduled in the order in which
//! agents tell of them. One leaves its default path only if its natural demand would congest that, and
//! then takes the first path with room.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_openflow::PortNo;
use testbed_units::{Announcement, Announcing, Flow, Moment, SwitchId};

use super::default::FirstListed;
use super::demand::natural_demands;
use super::loads::Reservations;
use super::{Decision, Policy, PolicyEvent, Routing};
use crate::{NetworkMap, Path};

pub const ROUTING: Routing = Routing {
    name: "flowcomb",
    agents: Some(Announcing::EachSecond),
    watches_connections: None,
    build: |setting| {
        Box::new(FlowComb {
            flows: BTreeMap::new(),
            life: Announcement::lifetime(setting.speed),
        })
    },
};

struct Scheduled {
    path: Path,
    heard: Moment,
}

struct FlowComb {
    flows: BTreeMap<Flow, Scheduled>,
    life: Duration,
}

impl Policy for FlowComb {
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        FirstListed.standing_ports(shortest)
    }

    fn decide(&mut self, event: PolicyEvent, map: &NetworkMap, now: Moment) -> Vec<Decision> {
        match event {
            PolicyEvent::Announcement(Announcement::Expected {
                flow, outstanding, ..
            }) if outstanding.0 > 0 => {
                if let Some(known) = self.flows.get_mut(&flow) {
                    known.heard = now;
                    return Vec::new();
                }
                self.schedule(flow, map, now).into_iter().collect()
            }
            PolicyEvent::Announcement(Announcement::Expected { flow, .. })
            | PolicyEvent::Unplaced(flow) => self
                .flows
                .remove(&flow)
                .map(|_| Decision::Release(flow))
                .into_iter()
                .collect(),
            PolicyEvent::Tick => {
                let forgotten = self
                    .flows
                    .extract_if(.., |_, known| now.since(known.heard) > self.life);
                forgotten.map(|(flow, _)| Decision::Release(flow)).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl FlowComb {
    fn schedule(&mut self, flow: Flow, map: &NetworkMap, now: Moment) -> Option<Decision> {
        let default = map.default_path(flow.source, flow.destination)?;
        let pairs: Vec<_> = self
            .flows
            .keys()
            .chain([&flow])
            .map(|flow| (flow.source, flow.destination))
            .collect();
        let (demands, mut taken) = (
            natural_demands(&pairs, |host| map.rate_of(host)),
            Reservations::default(),
        );
        self.flows
            .values()
            .zip(&demands)
            .for_each(|(other, &demand)| taken.add(&other.path, demand));
        let demand = *demands.last()?;
        let detour = if taken.has_room_on(&default, demand, map) {
            None
        } else {
            taken.first_fit(flow, demand, map)
        };
        self.flows.insert(
            flow,
            Scheduled {
                path: detour.clone().unwrap_or(default),
                heard: now,
            },
        );
        detour.map(|path| Decision::Place {
            flow,
            path,
            reason: "would congest its default path".into(),
        })
    }
}
