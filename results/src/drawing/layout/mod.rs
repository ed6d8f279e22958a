//! Where each node and link of a lab is drawn. `graph`, the report and the live view all use this.
//!
//! A data centre is drawn in rows (`tiered`). Any other network, and any lab whose nodes have
//! positions, is drawn like a map (`free`).

mod free;
mod sizes;
mod stress;
mod tiered;

use std::collections::HashMap;

use testbed_labfile::{Lab, Node};

pub(super) use sizes::box_width;
use sizes::size_of;
pub use sizes::{Room, shows_name};

use super::geometry::{Curve, Point, Rectangle};

/// The distance between the control points of two links that join the same nodes.
const PARALLEL_BEND: f64 = 36.0;
const ROW_BEND: f64 = 110.0;

pub struct Layout {
    /// No two of them overlap.
    pub boxes: HashMap<Node, Rectangle>,
    /// For each link, how far its control point is to the side of its middle.
    pub bends: Vec<f64>,
    /// Rows may be moved further apart to fill a window. A map must keep its proportions.
    pub has_rows: bool,
}

impl Layout {
    pub fn of<Time>(lab: &Lab<Time>, room: Room) -> Self {
        let has_positions = lab.nodes().any(|node| lab.position_of(node).is_some());
        let sizes = lab.nodes().map(|node| (node, size_of(lab, node))).collect();
        let in_rows = tiered::arrange(lab, &sizes, room).filter(|_| !has_positions);
        let mut bends = bends(lab);
        if let Some(boxes) = &in_rows {
            for (link, bend) in lab.links.iter().zip(&mut bends) {
                *bend += bend_past_row(link.ends.map(|end| boxes[&end].centre), boxes);
            }
        }
        Self {
            has_rows: in_rows.is_some(),
            boxes: in_rows.unwrap_or_else(|| free::arrange(lab, &sizes, room)),
            bends,
        }
    }

    /// The line of each link.
    pub fn curves<Time>(&self, lab: &Lab<Time>) -> Vec<Curve> {
        let mut curves = Vec::new();
        for (link, &bend) in lab.links.iter().zip(&self.bends) {
            let [from, to] = link.ends.map(|end| self.boxes[&end].centre);
            let sideways = from.angle_to(to) + std::f64::consts::FRAC_PI_2;
            let control = from.towards(to, 0.5).moved(sideways, bend);
            curves.push(Curve { from, control, to });
        }
        curves
    }
}

/// The bend that takes a link round the nodes between its ends, if those are in one row. It goes
/// upwards from the lowest row, and downwards from any other, and so stays inside the picture.
fn bend_past_row([from, to]: [Point; 2], boxes: &HashMap<Node, Rectangle>) -> f64 {
    let centres = || boxes.values().map(|area| area.centre);
    let is_between = |it: Point| it.y == from.y && (it.x - from.x) * (it.x - to.x) < 0.0;
    if from.y != to.y || !centres().any(is_between) {
        return 0.0;
    }
    let is_lowest = centres().all(|it| it.y <= from.y);
    if is_lowest == (from.x < to.x) {
        -ROW_BEND
    } else {
        ROW_BEND
    }
}

/// A single link is straight. Parallel links fan out to both sides.
fn bends<Time>(lab: &Lab<Time>) -> Vec<f64> {
    let mut by_ends: HashMap<[Node; 2], Vec<usize>> = HashMap::new();
    for (index, link) in lab.links.iter().enumerate() {
        let [a, b] = link.ends;
        by_ends.entry([a.min(b), a.max(b)]).or_default().push(index);
    }
    let mut bends = vec![0.0; lab.links.len()];
    for (ends, parallels) in by_ends {
        let middle = (parallels.len() - 1) as f64 / 2.0;
        for (rank, index) in parallels.into_iter().enumerate() {
            // A link that is written the other way round has its sides swapped.
            let side = if lab.links[index].ends == ends {
                1.0
            } else {
                -1.0
            };
            bends[index] = side * PARALLEL_BEND * (rank as f64 - middle);
        }
    }
    bends
}
