//! Moving flows that are under way.

use std::time::Duration;

use testbed_units::{Flow, Moment};

use super::{Known, Predictive, between_switches, worst_of};
use crate::{NetworkMap, Path};

/// A move reorders packets, so it must lower the fullness of the flow's worst link by this factor, and the
/// flow must have been under way for so long that it is likely to last.
const GAIN_FOR_A_MOVE: f64 = 1.2;
const AGE_FOR_A_MOVE: Duration = Duration::from_millis(150);
/// Flows that one event may consider moving. This bounds the time of a decision.
const MOVES_CONSIDERED: usize = 4;
const OFF_CONGESTION: &str = "moved off a congested link";

impl Predictive {
    /// Each move is in the books before the next is weighed, so flows do not stampede onto one path.
    pub(super) fn rebalance(&mut self, map: &NetworkMap, now: Moment) {
        let age = self.setting.speed.real_time(AGE_FOR_A_MOVE);
        let (mut considered, mut may_clear) = (0, true);
        while considered < MOVES_CONSIDERED
            && let Some((flow, since)) = self
                .rota
                .pop_front_if(|(_, since)| now.since(*since) >= age)
        {
            // An entry from an earlier spell of the same flow is dropped.
            let is_current = self
                .flows
                .get(&flow)
                .is_some_and(|known| known.busy_since == Some(since));
            let Some(mut known) = is_current.then(|| self.take(flow)).flatten() else {
                continue;
            };
            considered += 1;
            if let Some((path, [best, present])) = self.roomiest(flow, &known, map)
                && present > GAIN_FOR_A_MOVE
            {
                let goal = present / GAIN_FOR_A_MOVE;
                if best < goal {
                    self.steer(flow, &mut known, path, OFF_CONGESTION);
                } else if std::mem::take(&mut may_clear)
                    && let Some(path) = self.clear_a_path(flow, &known, goal, map)
                {
                    self.steer(flow, &mut known, path, OFF_CONGESTION);
                }
            }
            self.rota.push_back((flow, now));
            self.put(
                flow,
                Known {
                    busy_since: Some(now),
                    is_long: true,
                    ..known
                },
                map,
            );
        }
    }

    /// Two flows can each hold the path that the other needs, so that neither gains by moving alone. For a
    /// flow that is not in the books, this moves one other out of its way, if both then stay below `goal`.
    fn clear_a_path(
        &mut self,
        flow: Flow,
        known: &Known,
        goal: f64,
        map: &NetworkMap,
    ) -> Option<Path> {
        let (wanted, other) = self.path_with_one_obstacle(flow, known, goal, map)?;
        let mut obstacle = self.take(other)?;
        let fits = worst_of(&wanted, self.outlook.fullness(flow, known.own_rate, map)) < goal;
        self.outlook.start(flow, known.own_rate, &wanted, map);
        let aside = self
            .roomiest(other, &obstacle, map)
            .filter(|(_, [best, _])| fits && *best < goal);
        self.outlook.stop(flow, known.own_rate, &wanted);
        let cleared = aside.map(|(path, _)| {
            self.steer(
                other,
                &mut obstacle,
                path,
                "moved to make room for another flow",
            );
            wanted
        });
        self.put(other, obstacle, map);
        cleared
    }

    /// The best path off the links where `flow` suffers, and the one long flow that fills it.
    fn path_with_one_obstacle(
        &self,
        flow: Flow,
        known: &Known,
        goal: f64,
        map: &NetworkMap,
    ) -> Option<(Path, Flow)> {
        let fullness = self.outlook.fullness(flow, known.own_rate, map);
        let path = map.cheapest_path(flow.source, flow.destination, |hop| match fullness(hop) {
            full if full >= goal && known.path.contains(&hop) => 2.0 * full,
            full => full,
        })?;
        let full: Vec<_> = between_switches(&path)
            .filter(|&hop| fullness(hop) >= goal)
            .collect();
        let mut in_the_way = self.flows.iter().filter(|(_, other)| {
            other.busy_since.is_some() && other.path.iter().any(|hop| full.contains(hop))
        });
        let (&other, obstacle) = in_the_way.next()?;
        (obstacle.is_long && in_the_way.next().is_none()).then_some((path, other))
    }
}
