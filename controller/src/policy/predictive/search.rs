//! Looks for paths on which many flows fit together. It knows links only by their numbers.
//!
//! This is the min-conflicts search: again and again, a flow on an overloaded link takes the best
//! of its other paths. Moves that gain nothing are made too, since they lead out of the
//! arrangements in which no single flow can gain.

use testbed_units::Rng;

/// The search gives up after this many moves for each flow.
const STEPS_PER_FLOW: usize = 100;
/// One move in this many goes to a random path.
const RANDOM_MOVE_ODDS: usize = 10;
/// Loads that differ by less than this many bits a second count as equal.
const ROUNDING: f64 = 1.0;

pub(super) struct Demand {
    pub bits_per_second: f64,
    /// The links of each path that the flow can take. It is on the first one now.
    pub paths: Vec<Vec<usize>>,
}

pub(super) struct Search<'a> {
    demands: &'a [Demand],
    /// For each link, the bits a second by which it is asked for more than it carries. This is
    /// negative where there is room.
    excess: Vec<f64>,
    /// For each flow, which of its paths it is on.
    pub choices: Vec<usize>,
}

impl<'a> Search<'a> {
    /// `excess` includes each demand on its first path.
    pub fn new(demands: &'a [Demand], excess: Vec<f64>) -> Self {
        Self {
            demands,
            excess,
            choices: vec![0; demands.len()],
        }
    }

    /// The excess of all overloaded links together.
    pub fn overload(&self) -> f64 {
        self.excess
            .iter()
            .filter(|&&excess| excess > ROUNDING)
            .sum()
    }

    /// Ends in the best arrangement that it has met, without the moves that it does not need.
    pub fn improve(&mut self, rng: &mut Rng) {
        let mut best = self.choices.clone();
        let mut least_overload = self.overload();
        let mut last_moved = None;
        for _ in 0..STEPS_PER_FLOW * self.demands.len() {
            let Some(flow) = self.random_flow_in_congestion(last_moved, rng) else {
                break;
            };
            last_moved = Some(flow);
            self.move_once(flow, rng);
            let overload = self.overload();
            if overload < least_overload - ROUNDING {
                least_overload = overload;
                best.clone_from(&self.choices);
            }
        }
        for (flow, choice) in best.into_iter().enumerate() {
            self.lift(flow);
            self.put(flow, choice);
        }
        self.undo_needless_moves();
    }

    /// The flow that has just moved would often move straight back, so it is left out.
    fn random_flow_in_congestion(&self, last_moved: Option<usize>, rng: &mut Rng) -> Option<usize> {
        let count = self.demands.len();
        let start = rng.below(count);
        let in_turn = (start..count).chain(0..start);
        let mut in_turn = in_turn.filter(|&flow| Some(flow) != last_moved);
        in_turn.find(|&flow| {
            let links = &self.demands[flow].paths[self.choices[flow]];
            links.iter().any(|&link| self.excess[link] > ROUNDING)
        })
    }

    fn move_once(&mut self, flow: usize, rng: &mut Rng) {
        self.lift(flow);
        let count = self.demands[flow].paths.len();
        let present = self.choices[flow];
        // Starting at a random path decides ties at random.
        let start = rng.below(count);
        let mut others = (start..count)
            .chain(0..start)
            .filter(|&choice| choice != present);
        let mut best = others.next().unwrap_or(present);
        if rng.below(RANDOM_MOVE_ODDS) > 0 {
            for choice in others {
                if self.cost(flow, choice) < self.cost(flow, best) - ROUNDING {
                    best = choice;
                }
            }
        }
        self.put(flow, best);
    }

    fn undo_needless_moves(&mut self) {
        for flow in 0..self.demands.len() {
            let choice = self.choices[flow];
            self.lift(flow);
            let is_needed = self.cost(flow, 0) > self.cost(flow, choice) + ROUNDING;
            self.put(flow, if is_needed { choice } else { 0 });
        }
    }

    /// How much overload a flow that has been lifted would add on one of its paths.
    fn cost(&self, flow: usize, choice: usize) -> f64 {
        let demand = &self.demands[flow];
        let added = |&link: &usize| {
            (self.excess[link] + demand.bits_per_second).clamp(0.0, demand.bits_per_second)
        };
        demand.paths[choice].iter().map(added).sum()
    }

    fn lift(&mut self, flow: usize) {
        let demand = &self.demands[flow];
        for &link in &demand.paths[self.choices[flow]] {
            self.excess[link] -= demand.bits_per_second;
        }
    }

    fn put(&mut self, flow: usize, choice: usize) {
        let demand = &self.demands[flow];
        for &link in &demand.paths[choice] {
            self.excess[link] += demand.bits_per_second;
        }
        self.choices[flow] = choice;
    }
}
