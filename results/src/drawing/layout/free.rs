//! Places the nodes of a lab as on a map. The core goes where its positions say, or else where its
//! links pull it. A *leaf*, which is a host with one link to a switch, then goes beside it.

use std::collections::{BTreeMap, HashMap};
use std::f64::consts::TAU;

use testbed_labfile::{Lab, Node, tiers};

use super::sizes::Room;
use super::stress;
use crate::drawing::geometry::{Point, Rectangle};
use crate::drawing::space::Space;

/// The length of a typical link of the core.
const HOP: f64 = 120.0;
const HOP_WITH_LABEL: f64 = 260.0;
/// A map of n nodes is at most this many times √n hops across, however short most links are.
const MOST_SPREAD: f64 = 2.2;
/// The boxes of the core keep this far from all others, so that the links between them show.
const CORE_MARGIN: f64 = 9.0;
const LEAF_MARGIN: f64 = 3.0;
/// How much of a leaf's link shows.
const LEAF_LINK: f64 = 16.0;

pub(super) fn arrange<Time>(
    lab: &Lab<Time>,
    sizes: &HashMap<Node, Rectangle>,
    room: Room,
) -> HashMap<Node, Rectangle> {
    let neighbours = tiers::neighbours(lab);
    let mut core = Vec::new();
    let mut leaves: BTreeMap<Node, Vec<Node>> = BTreeMap::new();
    for node in lab.nodes() {
        match (node, &neighbours[&node][..]) {
            (Node::Host(_), &[switch @ Node::Switch(_)]) if lab.position_of(node).is_none() => {
                leaves.entry(switch).or_default().push(node);
            }
            _ => core.push(node),
        }
    }

    let hop = match room {
        Room::ForNodes => HOP,
        Room::ForLinkLabels => HOP_WITH_LABEL,
    };
    let mut placer = Placer::default();
    for (node, place) in core.iter().zip(core_places(lab, &core, &neighbours)) {
        let centre = Point::default().towards(place, hop);
        placer.put(*node, sizes[node].at(centre), CORE_MARGIN);
    }
    for (switch, hosts) in leaves {
        let home = placer.boxes[&switch];
        let others = neighbours[&switch]
            .iter()
            .filter_map(|it| placer.boxes.get(it));
        let angles = others.map(|other| home.centre.angle_to(other.centre));
        let gap = widest_gap(angles.collect());
        for (index, host) in hosts.iter().enumerate() {
            let wanted = place_in_fan(&home, sizes[host], &gap, index, hosts.len());
            placer.put(*host, wanted, LEAF_MARGIN);
        }
    }
    placer.boxes
}

#[derive(Default)]
struct Placer {
    space: Space,
    boxes: HashMap<Node, Rectangle>,
}

impl Placer {
    fn put(&mut self, node: Node, wanted: Rectangle, margin: f64) {
        let with_margin = self.space.free_place_near(wanted.grown(margin));
        self.space.take(with_margin);
        self.boxes.insert(node, wanted.at(with_margin.centre));
    }
}

/// The places of the core's nodes, where a typical link is 1 long.
fn core_places<Time>(
    lab: &Lab<Time>,
    core: &[Node],
    neighbours: &HashMap<Node, Vec<Node>>,
) -> Vec<Point> {
    let indices: HashMap<Node, usize> = core.iter().copied().zip(0..).collect();
    let mut links = Vec::new();
    let mut pinned = Vec::new();
    for &node in core {
        let in_core = neighbours[&node].iter().filter_map(|it| indices.get(it));
        links.push(in_core.copied().collect::<Vec<usize>>());
        // In a lab file, y points up.
        pinned.push(lab.position_of(node).map(|it| Point { x: it.x, y: -it.y }));
    }
    if let Some(origin) = pinned.iter().flatten().next().copied() {
        let unit = length_of_hop(&links, &pinned, origin);
        for pin in pinned.iter_mut().flatten() {
            pin.x = (pin.x - origin.x) / unit;
            pin.y = (pin.y - origin.y) / unit;
        }
    }
    stress::arrange(&links, &pinned)
}

/// The median length of the links whose ends have positions, within the limit on the map's size.
fn length_of_hop(links: &[Vec<usize>], pinned: &[Option<Point>], origin: Point) -> f64 {
    let mut lengths = Vec::new();
    let mut reach = 0f64;
    for (pin, others) in pinned.iter().zip(links) {
        let Some(pin) = pin else { continue };
        reach = reach.max(pin.distance_to(origin));
        for other in others.iter().filter_map(|&other| pinned[other]) {
            lengths.push(pin.distance_to(other));
        }
    }
    lengths.sort_by(f64::total_cmp);
    let median = lengths.get(lengths.len() / 2).copied().unwrap_or(0.0);
    let least = reach / (MOST_SPREAD * (pinned.len() as f64).sqrt());
    median.max(least).max(f64::MIN_POSITIVE)
}

/// A range of directions around a switch, in radians.
struct Gap {
    start: f64,
    size: f64,
}

/// The widest range that has none of `angles` in it.
fn widest_gap(mut angles: Vec<f64>) -> Gap {
    angles.sort_by(f64::total_cmp);
    let first = angles.first().copied().unwrap_or(0.0);
    let last = angles.last().copied().unwrap_or(0.0);
    let mut widest = Gap {
        start: last,
        size: first + TAU - last,
    };
    for pair in angles.windows(2) {
        let size = pair[1] - pair[0];
        if size > widest.size {
            widest = Gap {
                start: pair[0],
                size,
            };
        }
    }
    widest
}

/// The place of one of `count` leaves that share the `gap` around the box `home`.
fn place_in_fan(
    home: &Rectangle,
    leaf: Rectangle,
    gap: &Gap,
    index: usize,
    count: usize,
) -> Rectangle {
    let turn = gap.size / (count + 1) as f64;
    let angle = gap.start + turn * (index + 1) as f64;
    let clear_across = ((home.width + leaf.width) / 2.0 + LEAF_LINK) / angle.cos().abs();
    let clear_down = ((home.height + leaf.height) / 2.0 + LEAF_LINK) / angle.sin().abs();
    // Many leaves make a crowd around the switch, rather than a ring that is far away.
    let side_by_side = (leaf.width / turn).min(HOP / 2.0);
    let distance = clear_across.min(clear_down).max(side_by_side);
    leaf.at(home.centre.moved(angle, distance))
}
