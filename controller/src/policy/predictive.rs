//! Places each flow that an agent announces on the shortest path with the most room for its natural
//! demand, in the order of announcement. All other traffic is hashed, as under ECMP.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_openflow::PortNo;
use testbed_units::Moment;

use super::ecmp::Ecmp;
use super::{Decision, Policy, Routing};
use crate::prediction::{Flow, Forecast, natural_demands};
use crate::{Hop, NetworkMap, Path, SwitchId};

pub const ROUTING: Routing =
    Routing { name: "predictive", uses_agents: true, build: || Box::<Predictive>::default() };

/// Agents repeat themselves well within this, so a forecast this old has lost its agent.
const FORECAST_LIFE: Duration = Duration::from_secs(10);

/// A reducer runs a fixed number of its flows at a time, so on one link they add up to a steady load,
/// while scattered they come and go. Below 1, so that a receiver still spills over to another path.
const SAME_RECEIVER_DISCOUNT: f64 = 0.75;

struct Expected {
    announced: Moment,
    confirmed: Moment,
    path: Option<Path>,
}

#[derive(Default)]
struct Predictive {
    flows: BTreeMap<Flow, Expected>,
    to_release: Vec<Flow>,
    has_news: bool,
}

impl Policy for Predictive {
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        Ecmp.standing_ports(shortest)
    }

    fn observe(&mut self, Forecast { flow, outstanding }: Forecast, now: Moment) {
        if outstanding.0 == 0 {
            self.to_release.extend(self.flows.remove(&flow).map(|_| flow));
        } else if let Some(expected) = self.flows.get_mut(&flow) {
            expected.confirmed = now;
        } else {
            self.flows.insert(flow, Expected { announced: now, confirmed: now, path: None });
            self.has_news = true;
        }
    }

    fn on_links_changed(&mut self) {
        self.to_release.extend(self.flows.keys());
        self.flows.values_mut().for_each(|expected| expected.path = None);
        self.has_news = true;
    }

    fn decide(&mut self, map: &NetworkMap, now: Moment) -> Vec<Decision> {
        let is_void = |flow: &Flow, expected: &mut Expected| {
            now.since(expected.confirmed) > FORECAST_LIFE
                || ![flow.source, flow.destination]
                    .iter()
                    .all(|host| map.hosts().contains_key(host))
        };
        self.to_release.extend(self.flows.extract_if(.., is_void).map(|(flow, _)| flow));
        let mut decisions: Vec<_> = self.to_release.drain(..).map(Decision::Release).collect();
        if std::mem::take(&mut self.has_news) {
            decisions.extend(self.place_newcomers(map));
        }
        decisions
    }
}

impl Predictive {
    fn place_newcomers(&mut self, map: &NetworkMap) -> Vec<Decision> {
        let pairs: Vec<_> = self.flows.keys().map(|flow| (flow.source, flow.destination)).collect();
        let demands = natural_demands(&pairs, |host| map.rate(map.hosts()[&host].at));
        let mut queue: Vec<_> = self.flows.iter_mut().zip(demands).collect();
        // Flows that have a path come first, so that their load is known when the others choose.
        queue.sort_by_key(|((_, expected), _)| (expected.path.is_none(), expected.announced));

        let mut load: BTreeMap<Hop, f64> = BTreeMap::new();
        let mut load_by_receiver: BTreeMap<_, f64> = BTreeMap::new();
        let mut decisions = Vec::new();
        for ((&flow, expected), demand) in queue {
            let demand = demand.bits_per_second() as f64;
            if expected.path.is_none() {
                let fullness = |hop| {
                    let own = load_by_receiver.get(&(hop, flow.destination)).unwrap_or(&0.0);
                    let wanted =
                        load.get(&hop).unwrap_or(&0.0) - own * SAME_RECEIVER_DISCOUNT + demand;
                    wanted / map.rate(hop).bits_per_second() as f64
                };
                expected.path = map.cheapest_path(flow.source, flow.destination, fullness);
                // Within one switch there is nothing to choose.
                let chosen = expected.path.clone().filter(|path| path.len() > 1);
                decisions.extend(chosen.map(|path| Decision::Place(flow, path)));
            }
            for &hop in expected.path.iter().flatten() {
                *load.entry(hop).or_default() += demand;
                *load_by_receiver.entry((hop, flow.destination)).or_default() += demand;
            }
        }
        decisions
    }
}
