//! Places the nodes of a lab from left to right, one tier after another from the bottom.

use std::collections::HashMap;

use testbed_labfile::{Lab, Node, tiers};

use super::labels::Labels;

/// The least space between two boxes in a tier.
const GAP: f64 = 12.0;
/// A little more than the width of an average letter at the SVG's font size.
const LETTER_WIDTH: f64 = 7.6;
const BOX_PADDING: f64 = 14.0;

/// The width of a box around `text`.
pub(super) fn box_width(text: &str) -> f64 {
    text.chars().count() as f64 * LETTER_WIDTH + BOX_PADDING
}

/// Each node's distance from the left. A switch stands over the middle of what is below it.
pub fn spread<Time>(lab: &Lab<Time>, tiers: &[Vec<Node>]) -> HashMap<Node, f64> {
    let neighbours = tiers::neighbours(lab);
    let label_widths = widest_labels(lab, tiers);
    let mut places: HashMap<Node, f64> = HashMap::new();
    for (height, tier) in tiers.iter().enumerate() {
        let name_widths = tier.iter().map(|&node| box_width(lab.name_of(node)));
        let widest = name_widths.fold(label_widths[height], f64::max);
        let rightmost = places.values().copied().fold(0.0, f64::max);
        let pitch = (widest + GAP).max(0.5 * rightmost / tier.len() as f64);

        let mut wishes = Vec::new();
        for &node in tier {
            let x = mean_place(&neighbours[&node], &places);
            wishes.push(Wish { node, x });
        }
        wishes.sort_by(|a, b| a.x.total_cmp(&b.x));

        // The bottom tier has nothing below it, so it is centred on 0. It should start there.
        let shift = if height == 0 {
            pitch * (tier.len() - 1) as f64 / 2.0
        } else {
            0.0
        };
        for (wish, x) in wishes.iter().zip(keep_apart(&wishes, pitch)) {
            places.insert(wish.node, x + shift);
        }
    }
    places
}

/// The width that each tier needs for labels. A link's label counts in the tier of its lower end.
fn widest_labels<Time>(lab: &Lab<Time>, tiers: &[Vec<Node>]) -> Vec<f64> {
    let labels = Labels::of(lab);
    let heights = tiers::heights(tiers);
    let mut widths = vec![0f64; tiers.len()];
    for link in &lab.links {
        if let Some(label) = labels.for_link(link) {
            let lower = heights[&link.ends[0]].min(heights[&link.ends[1]]);
            widths[lower] = widths[lower].max(box_width(&label));
        }
    }
    widths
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
