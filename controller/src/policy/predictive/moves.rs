//! Moves flows that are under way off congested links.

use std::collections::VecDeque;
use std::time::Duration;

use testbed_units::{Flow, Moment, Speed};

use super::ledger::{FlowState, Ledger, worst_link};
use crate::paths::between_switches;
use crate::{NetworkMap, Path};

/// A move reorders packets, so it must lower the fullness of the flow's worst link by this factor.
const GAIN_FOR_A_MOVE: f64 = 1.2;
/// A flow must also have been under way for so long that it is likely to last.
const AGE_FOR_A_MOVE: Duration = Duration::from_millis(150);
/// How many flows are considered for a move at one time. This bounds the time of a decision.
const MAX_CONSIDERED: usize = 4;
/// In the search for a path to clear, the congested links that a flow is on count this many times.
const OWN_CONGESTION_WEIGHT: f64 = 2.0;
const OFF_CONGESTION: &str = "moved off a congested link";

/// A busy flow's place in the queue of those to consider.
struct Turn {
    flow: Flow,
    busy_since: Moment,
}

pub(super) struct Mover {
    queue: VecDeque<Turn>,
    /// [`AGE_FOR_A_MOVE`] in real time.
    min_age: Duration,
}

impl Mover {
    pub fn new(speed: Speed) -> Self {
        Self {
            queue: VecDeque::new(),
            min_age: speed.real_time(AGE_FOR_A_MOVE),
        }
    }

    /// Has a busy flow considered for a move once it is old enough.
    pub fn enqueue(&mut self, flow: Flow, busy_since: Moment) {
        self.queue.push_back(Turn { flow, busy_since });
    }

    /// Considers the next few flows for a move. Each move is in the ledger before the next is
    /// weighed, so flows do not stampede onto one path.
    pub fn rebalance(&mut self, ledger: &mut Ledger, map: &NetworkMap, now: Moment) {
        // Clearing a path looks at every flow, so it is tried only once.
        let mut has_tried_clearing = false;
        for _ in 0..MAX_CONSIDERED {
            let Some((flow, mut state)) = self.take_next(ledger, now) else {
                return;
            };
            if let Some(best) = ledger.best_path(flow, &state, map)
                && best.present_fullness > GAIN_FOR_A_MOVE
            {
                let goal = best.present_fullness / GAIN_FOR_A_MOVE;
                if best.fullness < goal {
                    ledger.steer(flow, &mut state, best.path, OFF_CONGESTION);
                } else if !has_tried_clearing {
                    has_tried_clearing = true;
                    if let Some(path) = clear_a_path(ledger, flow, &state, goal, map) {
                        ledger.steer(flow, &mut state, path, OFF_CONGESTION);
                    }
                }
            }
            state.busy_since = Some(now);
            state.is_long = true;
            ledger.put(flow, state, map);
            self.enqueue(flow, now);
        }
    }

    /// Takes the next flow that is old enough out of the queue, and out of the ledger.
    fn take_next(&mut self, ledger: &mut Ledger, now: Moment) -> Option<(Flow, FlowState)> {
        let is_due = |turn: &mut Turn| now.since(turn.busy_since) >= self.min_age;
        while let Some(Turn { flow, busy_since }) = self.queue.pop_front_if(is_due) {
            // A turn is void if its flow has ended or paused since it was queued.
            let state = ledger.flows.get(&flow);
            if state.is_some_and(|state| state.busy_since == Some(busy_since)) {
                return Some((flow, ledger.take(flow)?));
            }
        }
        None
    }
}

/// Two flows can each hold the path that the other needs, so that neither gains by moving alone.
/// For a flow that has been taken out of the ledger, this moves one other flow out of its way, if
/// the fullness of both then stays below `goal`. It returns the path that has been cleared.
fn clear_a_path(
    ledger: &mut Ledger,
    flow: Flow,
    state: &FlowState,
    goal: f64,
    map: &NetworkMap,
) -> Option<Path> {
    let (wanted, obstacle) = path_with_one_obstacle(ledger, flow, state, goal, map)?;
    let mut obstacle_state = ledger.take(obstacle)?;
    let fullness_if_cleared =
        worst_link(&wanted, ledger.outlook.fullness(flow, state.own_rate, map));

    // The obstacle looks for a path as if the flow had moved already.
    ledger.outlook.add_flow(flow, state.own_rate, &wanted, map);
    let aside = ledger.best_path(obstacle, &obstacle_state, map);
    ledger.outlook.remove_flow(flow, state.own_rate, &wanted);

    let mut cleared = None;
    if let Some(aside) = aside
        && aside.fullness < goal
        && fullness_if_cleared < goal
    {
        let reason = "moved to make room for another flow";
        ledger.steer(obstacle, &mut obstacle_state, aside.path, reason);
        cleared = Some(wanted);
    }
    ledger.put(obstacle, obstacle_state, map);
    cleared
}

/// The best path off the links where `flow` suffers, and the flow that fills it. There is no result
/// unless exactly one flow does so, and that is a long one.
fn path_with_one_obstacle(
    ledger: &Ledger,
    flow: Flow,
    state: &FlowState,
    goal: f64,
    map: &NetworkMap,
) -> Option<(Path, Flow)> {
    let fullness = ledger.outlook.fullness(flow, state.own_rate, map);
    let cost = |hop| {
        let hop_fullness = fullness(hop);
        if hop_fullness >= goal && state.path.contains(&hop) {
            OWN_CONGESTION_WEIGHT * hop_fullness
        } else {
            hop_fullness
        }
    };
    let path = map.cheapest_path(flow.source, flow.destination, cost)?;
    let full_hops: Vec<_> = between_switches(&path)
        .filter(|&hop| fullness(hop) >= goal)
        .collect();
    let mut obstacles = ledger.flows.iter().filter(|(_, other)| {
        other.is_busy() && other.path.iter().any(|hop| full_hops.contains(hop))
    });
    let (&obstacle, obstacle_state) = obstacles.next()?;
    if !obstacle_state.is_long || obstacles.next().is_some() {
        return None;
    }
    Some((path, obstacle))
}
