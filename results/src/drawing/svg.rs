//! Lays a lab out in tiers, and writes it as one self-contained SVG.

use std::collections::HashMap;

use testbed_labfile::{Lab, Link, Node, tiers};

use super::Labels;

const MARGIN: f64 = 24.0;
const TIER_HEIGHT: f64 = 110.0;
const NODE_HEIGHT: f64 = 26.0;
const GAP: f64 = 12.0;
/// A little more than the average at the font size in `STYLE`.
const LETTER_WIDTH: f64 = 7.6;
/// For the class `lab` alone, since a page may hold other pictures.
const STYLE: &str = ".lab text{font:13px sans-serif;text-anchor:middle;fill:#222}\
    .lab path{fill:none;stroke:#8a8f98;stroke-width:1.3}.lab .odd{stroke:#0072b2;stroke-width:2.2}\
    .lab .down{stroke:#d55e00;stroke-width:2.2;stroke-dasharray:6 4}.lab .label{fill:#fff;opacity:.85}\
    .lab .host{fill:#fff;stroke:#444}.lab .switch{fill:#dcecf7;stroke:#0072b2}";
/// Each darker than the last, so that their order shows without colour too.
pub const LOAD_COLOURS: [(&str, &str); 6] = [
    ("0–10%", "#e9e6d2"),
    ("10–30%", "#f2cf6b"),
    ("30–50%", "#f0973c"),
    ("50–70%", "#d1523f"),
    ("70–90%", "#8c2467"),
    ("90–100%", "#2a0f4f"),
];
const LEGEND_PITCH: f64 = 84.0;

/// The position in [`LOAD_COLOURS`] of a share of a rate.
pub fn load_level(load: f64) -> usize {
    (((load + 0.1) * 5.0) as usize).min(LOAD_COLOURS.len() - 1)
}

fn load_style(level: usize) -> String {
    format!(
        " style='stroke:{};stroke-width:{}'",
        LOAD_COLOURS[level].1,
        2 + level
    )
}

fn text_width(text: &str) -> f64 {
    text.chars().count() as f64 * LETTER_WIDTH + 14.0
}

/// Each node's distance from the left. A switch stands over the middle of what is below it.
pub fn spread<Time>(lab: &Lab<Time>, tiers: &[Vec<Node>]) -> HashMap<Node, f64> {
    let (neighbours, labels) = (tiers::neighbours(lab), Labels::of(lab));
    let heights = tiers::heights(tiers);
    // Room for a link's label, in the row of its lower end.
    let mut label_room = vec![0f64; tiers.len()];
    for link in &lab.links {
        let room = &mut label_room[heights[&link.ends[0]].min(heights[&link.ends[1]])];
        *room = room.max(
            labels
                .for_link(link)
                .map_or(0.0, |label| text_width(&label)),
        );
    }
    let mut places: HashMap<Node, f64> = HashMap::new();
    for (height, tier) in tiers.iter().enumerate() {
        let widest = tier
            .iter()
            .map(|&node| text_width(lab.name_of(node)))
            .fold(label_room[height], f64::max);
        let span = places.values().fold(0.0, |span: f64, &x| span.max(x));
        let pitch = (widest + GAP).max(0.5 * span / tier.len() as f64);
        let middle = |node: &Node| {
            let below: Vec<_> = neighbours[node]
                .iter()
                .filter_map(|other| places.get(other))
                .collect();
            below.iter().copied().sum::<f64>() / below.len().max(1) as f64
        };
        let mut wishes: Vec<_> = tier.iter().map(|node| (*node, middle(node))).collect();
        wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Nodes that would collide form a block, centred on where its members want to be.
        let mut blocks: Vec<(f64, usize)> = Vec::new();
        for &(_, wish) in &wishes {
            let (mut centre, mut size) = (wish, 1);
            while let Some((other, count)) = blocks
                .pop_if(|(other, count)| centre - *other < pitch * (size + *count) as f64 / 2.0)
            {
                centre = (centre * size as f64 + other * count as f64) / (size + count) as f64;
                size += count;
            }
            blocks.push((centre, size));
        }
        let xs = blocks.iter().flat_map(|&(centre, size)| {
            (0..size).map(move |at| centre + pitch * (at as f64 - (size - 1) as f64 / 2.0))
        });
        let shift = if height == 0 {
            pitch * (tier.len() - 1) as f64 / 2.0
        } else {
            0.0
        };
        places.extend(
            wishes
                .iter()
                .zip(xs)
                .map(|(&(node, _), x)| (node, x + shift)),
        );
    }
    places
}

type Point = (f64, f64);

/// The point that bends a link. Links within a row arch over it, and parallel ones fan out.
fn control_point([(x1, y1), (x2, y2)]: [Point; 2], parallels_before: usize) -> Point {
    let (middle, fan) = (
        ((x1 + x2) / 2.0, (y1 + y2) / 2.0),
        24.0 * parallels_before as f64,
    );
    if y1 == y2 {
        (
            middle.0,
            middle.1 - (50.0 + (x1 - x2).abs() * 0.2 + fan).min(1.6 * TIER_HEIGHT),
        )
    } else {
        (middle.0 + fan, middle.1)
    }
}

/// With `loads`, each link is drawn by its share there.
pub fn svg<Time>(lab: &Lab<Time>, loads: Option<&[f64]>) -> String {
    let (tiers, labels) = (tiers::arrange(lab), Labels::of(lab));
    let (xs, heights) = (spread(lab, &tiers), tiers::heights(&tiers));
    let point = |node: Node| (xs[&node], -TIER_HEIGHT * heights[&node] as f64);
    let (mut lines, mut boxes, mut parallels) = (String::new(), Vec::new(), HashMap::new());
    for (index, link @ Link { ends: [a, b], .. }) in lab.links.iter().enumerate() {
        let (ends, label) = ([point(*a), point(*b)], labels.for_link(link));
        let count = parallels
            .entry([a.min(b), a.max(b)])
            .and_modify(|count| *count += 1)
            .or_insert(0);
        let ([(x1, y1), (x2, y2)], (x, y)) = (ends, control_point(ends, *count));
        let class = if link.is_up() {
            label.as_ref().map_or("", |_| "odd")
        } else {
            "down"
        };
        let style = loads
            .map(|loads| load_style(load_level(loads[index])))
            .unwrap_or_default();
        lines += &format!(
            "<path class='{class}'{style} d='M{x1:.0} {y1:.0}Q{x:.0} {y:.0} {x2:.0} {y2:.0}'/>\n"
        );
        // Even without a label, the top of an arch must be inside the picture.
        let middle = ((x1 + x2) / 4.0 + x / 2.0, (y1 + y2) / 4.0 + y / 2.0);
        boxes.push((middle, "label", label.unwrap_or_default()));
    }
    let class = |node| {
        if matches!(node, Node::Host(_)) {
            "host"
        } else {
            "switch"
        }
    };
    boxes.extend(
        lab.nodes()
            .map(|node| (point(node), class(node), lab.name_of(node).into())),
    );
    let edges = |boxes: &[(Point, &str, String)]| {
        let sides = boxes
            .iter()
            .flat_map(|((x, _), _, text)| [x - text_width(text) / 2.0, x + text_width(text) / 2.0]);
        sides.fold((f64::MAX, f64::MIN), |(left, right), x| {
            (left.min(x), right.max(x))
        })
    };
    let (left, right) = edges(&boxes);
    let (centre, mut bottom) = ((left + right) / 2.0, 1.7 * NODE_HEIGHT);
    boxes.push(((centre, bottom), "label", labels.caption.clone()));
    for (level, (label, _)) in LOAD_COLOURS.iter().enumerate().filter(|_| loads.is_some()) {
        let x = centre + LEGEND_PITCH * (level as f64 - 2.5);
        bottom = 3.3 * NODE_HEIGHT;
        lines += &format!(
            "<path{} d='M{:.0} {:.0}h60'/>\n",
            load_style(level),
            x - 30.0,
            bottom - 16.0
        );
        boxes.push(((x, bottom), "label", (*label).into()));
    }
    let ((left, right), top) = (
        edges(&boxes),
        boxes.iter().map(|((_, y), ..)| *y).fold(0.0, f64::min),
    );
    let (left, top) = (left - MARGIN, top - NODE_HEIGHT / 2.0 - MARGIN);
    let (width, height) = (right + MARGIN - left, bottom + MARGIN - top);

    let draw = |((x, y), class, text): &(Point, &str, String)| {
        let (width, height) = (
            text_width(text),
            if *class == "label" { 18.0 } else { NODE_HEIGHT },
        );
        let (left, top, corner) = (
            x - width / 2.0,
            y - height / 2.0,
            if *class == "host" { height / 2.0 } else { 3.0 },
        );
        format!(
            "<rect class='{class}' x='{left:.0}' y='{top:.0}' width='{width:.0}' height='{height}' rx='{corner}'/>\
             <text x='{x:.0}' y='{y:.0}' dy='4.5'>{text}</text>\n"
        )
    };
    let shapes: String = boxes
        .iter()
        .filter(|(.., text)| !text.is_empty())
        .map(draw)
        .collect();
    let size = format!("width='{width:.0}' height='{height:.0}'");
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' class='lab' {size} viewBox='{left:.0} {top:.0} {width:.0} {height:.0}'>\n\
         <title>{}</title>\n<style>{STYLE}</style>\n<rect x='{left:.0}' y='{top:.0}' {size} fill='#fff'/>\n\
         {lines}{shapes}</svg>\n",
        labels.caption
    )
}
