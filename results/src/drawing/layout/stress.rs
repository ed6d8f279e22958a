//! Places the nodes of a graph so that their distances are like the numbers of hops between them.
//!
//! The method is stochastic gradient descent, after Zheng, Pawar and Goodman, "Graph Drawing by
//! Stochastic Gradient Descent" (2019). Each pair of nodes is a spring, and the springs are relaxed
//! one at a time, in random order, by ever smaller steps.

use std::collections::VecDeque;

use testbed_units::Seed;

use crate::drawing::geometry::Point;

/// In a larger graph, a node has springs only to this many others, and to its neighbours.
const MOST_ANCHORS: usize = 120;
/// Large graphs get fewer rounds, so that no more springs than this are relaxed in all.
const MOST_RELAXATIONS: usize = 2_500_000;
const MOST_ROUNDS: usize = 60;
/// In the last round, the spring of a single link goes this share of the way to its length.
const LAST_STEP: f64 = 0.05;

struct Spring {
    ends: [usize; 2],
    hops: f64,
}

/// A place for each node, where a hop is 1 long. A node that is `pinned` stays where it is. The
/// same graph always gets the same places.
pub(super) fn arrange(neighbours: &[Vec<usize>], pinned: &[Option<Point>]) -> Vec<Point> {
    let mut rng = Seed(1).rng();
    let mut places = Vec::new();
    for pin in pinned {
        places.push(pin.unwrap_or(Point {
            x: rng.fraction(),
            y: rng.fraction(),
        }));
    }
    let mut springs = springs(neighbours);
    springs.retain(|spring| spring.ends.iter().any(|&end| pinned[end].is_none()));
    let longest = springs.iter().map(|it| it.hops).fold(1.0, f64::max);
    let rounds = MOST_ROUNDS.min(MOST_RELAXATIONS / springs.len().max(1));

    let first_step = longest * longest;
    for round in 0..=rounds {
        let progress = round as f64 / rounds as f64;
        let step = first_step * (LAST_STEP / first_step).powf(progress);
        rng.shuffle(&mut springs);
        for spring in &springs {
            relax(spring, step, &mut places, pinned);
        }
    }
    if pinned.iter().all(Option::is_none) {
        lay_flat(&mut places);
    }
    places
}

/// Turns the drawing so that its longest axis is horizontal, as a screen's is.
fn lay_flat(places: &mut [Point]) {
    let count = places.len() as f64;
    let centre = Point {
        x: places.iter().map(|it| it.x).sum::<f64>() / count,
        y: places.iter().map(|it| it.y).sum::<f64>() / count,
    };
    // With doubled angles, places on opposite sides of the centre agree on their axis.
    let mut sum = Point::default();
    for &place in places.iter() {
        sum = sum.moved(
            2.0 * centre.angle_to(place),
            centre.distance_to(place).powi(2),
        );
    }
    let axis = Point::default().angle_to(sum) / 2.0;
    for place in places {
        *place = centre.moved(centre.angle_to(*place) - axis, centre.distance_to(*place));
    }
}

/// Short springs count for more, since what is near matters most to the eye.
fn relax(spring: &Spring, step: f64, places: &mut [Point], pinned: &[Option<Point>]) {
    let [a, b] = spring.ends;
    let from = places[a];
    let to = places[b];
    let length = from.distance_to(to).max(1e-6);
    let strength = (step / (spring.hops * spring.hops)).min(1.0);
    let share = strength * (length - spring.hops) / length / 2.0;
    if pinned[a].is_none() {
        places[a] = from.towards(to, share);
    }
    if pinned[b].is_none() {
        places[b] = to.towards(from, share);
    }
}

fn springs(neighbours: &[Vec<usize>]) -> Vec<Spring> {
    let count = neighbours.len();
    let stride = count.div_ceil(MOST_ANCHORS).max(1);
    let mut springs = Vec::new();
    for anchor in (0..count).step_by(stride) {
        let distances = hops_from(anchor, neighbours);
        // Parts that no link joins are drawn side by side.
        let beyond_all = distances.iter().flatten().max().unwrap_or(&0) + 2;
        for (node, distance) in distances.iter().enumerate() {
            let has_spring_already = node.is_multiple_of(stride) && node <= anchor;
            let hops = distance.unwrap_or(beyond_all);
            if hops > 1 && !has_spring_already {
                let ends = [anchor, node];
                let hops = hops as f64;
                springs.push(Spring { ends, hops });
            }
        }
    }
    for (node, others) in neighbours.iter().enumerate() {
        for &other in others.iter().filter(|&&other| other > node) {
            let ends = [node, other];
            springs.push(Spring { ends, hops: 1.0 });
        }
    }
    springs
}

fn hops_from(start: usize, neighbours: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut distances = vec![None; neighbours.len()];
    distances[start] = Some(0);
    let mut to_visit = VecDeque::from([(start, 0)]);
    while let Some((node, hops)) = to_visit.pop_front() {
        for &next in &neighbours[node] {
            if distances[next].is_none() {
                distances[next] = Some(hops + 1);
                to_visit.push_back((next, hops + 1));
            }
        }
    }
    distances
}
