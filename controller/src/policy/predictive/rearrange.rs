//! Moves many long flows at once, where moving one or two at a time has left links overloaded.

use std::collections::BTreeMap;

use testbed_units::{Flow, Rng, Seed};

use super::ledger::Ledger;
use super::search::{Demand, Search};
use crate::paths::between_switches;
use crate::policy::ACKNOWLEDGEMENTS;
use crate::{Hop, NetworkMap, Path};

/// These two bound the time of a search.
const MOST_FLOWS: usize = 128;
const MOST_PATHS: usize = 16;
/// While the same flows go on, so many searches are made for them.
const MOST_SEARCHES: usize = 3;
/// Moves reorder packets, so they must leave no more than this share of the overload.
const OVERLOAD_LEFT: f64 = 0.8;
const REASON: &str = "moved together with other long flows";

pub(super) struct Rearranger {
    /// The long flows at the last look.
    flows: Vec<Flow>,
    searches: usize,
    rng: Rng,
}

impl Rearranger {
    pub fn new(seed: Seed) -> Self {
        Self {
            flows: Vec::new(),
            searches: 0,
            rng: seed.for_purpose("rearranging").rng(),
        }
    }

    /// Does nothing while long flows come and go, since a new arrangement would not last.
    pub fn look(&mut self, ledger: &mut Ledger, map: &NetworkMap) {
        let long = ledger.flows.iter().filter(|(_, state)| state.is_long);
        let flows: Vec<Flow> = long.map(|(&flow, _)| flow).collect();
        if flows != self.flows {
            self.flows = flows;
            self.searches = 0;
        } else if self.flows.len() <= MOST_FLOWS && self.searches < MOST_SEARCHES {
            self.searches += 1;
            self.rearrange(ledger, map);
            for &flow in &self.flows {
                mirror_acknowledgements(flow, ledger, map);
            }
        }
    }

    fn rearrange(&mut self, ledger: &mut Ledger, map: &NetworkMap) {
        let mut links = Links::default();
        let mut all_paths = Vec::new();
        let mut demands = Vec::new();
        for flow in &self.flows {
            let state = &ledger.flows[flow];
            let mut paths = map.shortest_paths(flow.source, flow.destination, MOST_PATHS);
            paths.retain(|path| *path != state.path);
            paths.insert(0, state.path.clone());
            demands.push(Demand {
                bits_per_second: ledger.outlook.demand_of(*flow, state.own_rate),
                paths: paths
                    .iter()
                    .map(|path| links.numbers_of(path, ledger, map))
                    .collect(),
            });
            all_paths.push(paths);
        }

        let mut search = Search::new(&demands, links.excess);
        let overload_before = search.overload();
        search.improve(&mut self.rng);
        if search.overload() >= overload_before * OVERLOAD_LEFT {
            return;
        }
        for (index, &flow) in self.flows.iter().enumerate() {
            if let Some(mut state) = ledger.take(flow) {
                let path = all_paths[index].swap_remove(search.choices[index]);
                ledger.steer(flow, &mut state, path, REASON);
                ledger.put(flow, state, map);
            }
        }
    }
}

/// Sends a flow's acknowledgements back along its own path. A link that is just full then carries
/// those of one flow, as a host's link does. With those of several it would build up a queue, in
/// which they would all wait.
fn mirror_acknowledgements(flow: Flow, ledger: &mut Ledger, map: &NetworkMap) {
    let answers = flow.reversed();
    let (Some(data), Some(back)) = (ledger.flows.get(&flow), ledger.flows.get(&answers)) else {
        return;
    };
    let wanted: Vec<_> = data.path.iter().rev().map(|hop| hop.switch).collect();
    let is_mirror = |path: &Path| path.iter().map(|hop| &hop.switch).eq(&wanted);
    if back.is_busy() || is_mirror(&back.path) {
        return;
    }
    let paths = map.shortest_paths(answers.source, answers.destination, MOST_PATHS);
    if let Some(path) = paths.into_iter().find(is_mirror)
        && let Some(mut state) = ledger.take(answers)
    {
        ledger.steer(answers, &mut state, path, ACKNOWLEDGEMENTS);
        ledger.put(answers, state, map);
    }
}

/// Numbers the links for a search.
#[derive(Default)]
struct Links {
    numbers: BTreeMap<Hop, usize>,
    excess: Vec<f64>,
}

impl Links {
    fn numbers_of(&mut self, path: &Path, ledger: &Ledger, map: &NetworkMap) -> Vec<usize> {
        let mut numbers = Vec::new();
        for hop in between_switches(path) {
            let number = *self.numbers.entry(hop).or_insert(self.excess.len());
            if number == self.excess.len() {
                let rate = map.rate(hop).bits_per_second() as f64;
                self.excess.push(ledger.outlook.demand_on(hop) - rate);
            }
            numbers.push(number);
        }
        numbers
    }
}
