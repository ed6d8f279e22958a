//! Places the nodes of a lab in rows: hosts at the bottom, and each switch over what is below it.

use std::collections::HashMap;

use testbed_labfile::{Lab, Node, tiers};

use super::sizes::{Room, box_width};
use crate::drawing::geometry::{Point, Rectangle};
use crate::drawing::labels::Labels;

/// The least space between two boxes in a row.
const GAP: f64 = 8.0;
/// The same, if links run between them.
const GAP_FOR_LINK: f64 = 44.0;
const LEAST_RISE: f64 = 100.0;
/// The rows of a wide lab are this share of its width apart, so that its links are not too flat.
const RISE_PER_WIDTH: f64 = 0.09;

/// Rows stay although links pass nodes of their own row, if at most one link in so many is in a
/// row.
const LINKS_PER_SHORTCUT: usize = 8;

/// `None` if links within rows are common, and one would have to pass other nodes, as in a ring.
pub(super) fn arrange<Time>(
    lab: &Lab<Time>,
    sizes: &HashMap<Node, Rectangle>,
    room: Room,
) -> Option<HashMap<Node, Rectangle>> {
    let tiers = tiers::arrange(lab);
    let heights = tiers::heights(&tiers);
    let pitches = least_pitches(lab, &tiers, sizes, room);
    let neighbours = tiers::neighbours(lab);

    let mut places: HashMap<Node, f64> = HashMap::new();
    let mut columns = HashMap::new();
    for (height, tier) in tiers.iter().enumerate() {
        let pitch = pitches[height].max(0.5 * width_of(&places) / tier.len() as f64);
        let mut wishes = Vec::new();
        for &node in tier {
            let x = mean_place(&neighbours[&node], &places);
            wishes.push(Wish { node, x });
        }
        wishes.sort_by(|a, b| a.x.total_cmp(&b.x));
        for (column, x) in keep_apart(&wishes, pitch).into_iter().enumerate() {
            places.insert(wishes[column].node, x);
            columns.insert(wishes[column].node, column);
        }
    }

    let ends = lab.links.iter().map(|link| link.ends);
    let in_rows = Vec::from_iter(ends.filter(|[a, b]| heights[a] == heights[b]));
    let passes_others = |[a, b]: &[Node; 2]| columns[a].abs_diff(columns[b]) > 1;
    if in_rows.len() * LINKS_PER_SHORTCUT > lab.links.len() && in_rows.iter().any(passes_others) {
        return None;
    }
    let rise = LEAST_RISE.max(RISE_PER_WIDTH * width_of(&places));
    let mut boxes = HashMap::new();
    for (node, x) in places {
        let y = -rise * heights[&node] as f64;
        boxes.insert(node, sizes[&node].at(Point { x, y }));
    }
    Some(boxes)
}

/// The rows are centred on 0.
fn width_of(places: &HashMap<Node, f64>) -> f64 {
    2.0 * places.values().copied().fold(0.0, f64::max)
}

/// For each row, the least distance from one node's centre to the next.
fn least_pitches<Time>(
    lab: &Lab<Time>,
    tiers: &[Vec<Node>],
    sizes: &HashMap<Node, Rectangle>,
    room: Room,
) -> Vec<f64> {
    let widest_in = |tier: &Vec<Node>| tier.iter().map(|it| sizes[it].width).fold(0.0, f64::max);
    let widths: Vec<f64> = tiers.iter().map(widest_in).collect();
    let mut pitches: Vec<f64> = widths.iter().map(|width| width + GAP).collect();

    let labels = Labels::of(lab);
    let heights = tiers::heights(tiers);
    for link in &lab.links {
        let label = labels
            .for_link(link)
            .filter(|_| room == Room::ForLinkLabels);
        let label_width = label.map_or(0.0, |label| box_width(&label) + GAP);
        let [a, b] = link.ends.map(|end| heights[&end]);
        let lower = a.min(b);
        let needed = if a == b {
            widths[lower] + label_width.max(GAP_FOR_LINK)
        } else {
            label_width
        };
        pitches[lower] = pitches[lower].max(needed);
    }

    // The lowest row sets the width of the picture, so it makes room for the widest of the others.
    for height in 1..tiers.len() {
        let width = pitches[height] * tiers[height].len() as f64;
        pitches[0] = pitches[0].max(width / tiers[0].len() as f64);
    }
    pitches
}

/// The mean place of those `nodes` that have one yet, or 0 if none has.
fn mean_place(nodes: &[Node], places: &HashMap<Node, f64>) -> f64 {
    let known: Vec<f64> = nodes
        .iter()
        .filter_map(|node| places.get(node).copied())
        .collect();
    known.iter().sum::<f64>() / known.len().max(1) as f64
}

/// Where a node would stand if no other were in its way.
struct Wish {
    node: Node,
    x: f64,
}

/// Nodes that stand side by side, one pitch apart.
struct Block {
    centre: f64,
    size: usize,
}

impl Block {
    fn collides_with(&self, left: &Self, pitch: f64) -> bool {
        self.centre - left.centre < pitch * (self.size + left.size) as f64 / 2.0
    }

    fn join(&mut self, other: Self) {
        let sum = self.centre * self.size as f64 + other.centre * other.size as f64;
        self.size += other.size;
        self.centre = sum / self.size as f64;
    }
}

/// A place for each of `wishes`, which go from left to right. Nodes that would collide form a
/// block, centred on where its members want to be.
fn keep_apart(wishes: &[Wish], pitch: f64) -> Vec<f64> {
    let mut blocks: Vec<Block> = Vec::new();
    for wish in wishes {
        let mut block = Block {
            centre: wish.x,
            size: 1,
        };
        while let Some(left) = blocks.pop_if(|left| block.collides_with(left, pitch)) {
            block.join(left);
        }
        blocks.push(block);
    }

    let mut places = Vec::new();
    for block in blocks {
        let middle = (block.size - 1) as f64 / 2.0;
        for member in 0..block.size {
            places.push(block.centre + pitch * (member as f64 - middle));
        }
    }
    places
}
