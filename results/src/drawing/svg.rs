//! Draws a lab in tiers, as one self-contained SVG.

use std::collections::HashMap;

use testbed_labfile::{Lab, Link, Node, tiers};

use super::labels::Labels;
use super::layout::{box_width, spread};

const MARGIN: f64 = 24.0;
const TIER_HEIGHT: f64 = 110.0;
const NODE_HEIGHT: f64 = 26.0;
const LABEL_HEIGHT: f64 = 18.0;
const CORNER_RADIUS: f64 = 3.0;
/// The bottom tier is at y = 0. The caption is under it, and the legend under that.
const CAPTION_Y: f64 = 1.7 * NODE_HEIGHT;
const LEGEND_Y: f64 = 3.3 * NODE_HEIGHT;
const LEGEND_PITCH: f64 = 84.0;
/// How much further each link bends than the one before it between the same two nodes.
const PARALLEL_BEND: f64 = 24.0;

/// The rules are for the class `lab` alone, since a page may hold other pictures.
const STYLE: &str = "\
    .lab text{font:13px sans-serif;text-anchor:middle;fill:#222}\
    .lab path{fill:none;stroke:#8a8f98;stroke-width:1.3}\
    .lab .odd{stroke:#0072b2;stroke-width:2.2}\
    .lab .down{stroke:#d55e00;stroke-width:2.2;stroke-dasharray:6 4}\
    .lab .label{fill:#fff;opacity:.85}\
    .lab .host{fill:#fff;stroke:#444}\
    .lab .switch{fill:#dcecf7;stroke:#0072b2}";

/// The label and colour of each level of load. Each colour is darker than the last, so that their
/// order shows in black and white too.
pub const LOAD_COLOURS: [(&str, &str); 6] = [
    ("0–10%", "#e9e6d2"),
    ("10–30%", "#f2cf6b"),
    ("30–50%", "#f0973c"),
    ("50–70%", "#d1523f"),
    ("70–90%", "#8c2467"),
    ("90–100%", "#2a0f4f"),
];

/// The position in [`LOAD_COLOURS`] of `load`, which is a share of a rate.
pub fn load_level(load: f64) -> usize {
    let level = ((load + 0.1) * 5.0) as usize;
    level.min(LOAD_COLOURS.len() - 1)
}

fn load_style(level: usize) -> String {
    let (_, colour) = LOAD_COLOURS[level];
    format!(" style='stroke:{colour};stroke-width:{}'", 2 + level)
}

/// `loads` has a share of its rate for each link, which sets the link's colour and width.
pub fn svg<Time>(lab: &Lab<Time>, loads: Option<&[f64]>) -> String {
    let tiers = tiers::arrange(lab);
    let labels = Labels::of(lab);
    let xs = spread(lab, &tiers);
    let heights = tiers::heights(&tiers);
    let place_of = |node: Node| Point {
        x: xs[&node],
        y: -TIER_HEIGHT * heights[&node] as f64,
    };

    let mut picture = Picture::default();
    let mut links_between = HashMap::new();
    for (index, link) in lab.links.iter().enumerate() {
        let [a, b] = link.ends;
        let parallels = links_between.entry([a.min(b), a.max(b)]).or_insert(0);
        let curve = Curve::between(place_of(a), place_of(b), *parallels);
        *parallels += 1;
        let load = loads.map(|loads| loads[index]);
        picture.add_link(link, &curve, labels.for_link(link), load);
    }
    for node in lab.nodes() {
        let kind = match node {
            Node::Host(_) => BoxKind::Host,
            Node::Switch(_) => BoxKind::Switch,
        };
        picture.add_box(kind, place_of(node), lab.name_of(node));
    }

    let bounds = picture.bounds();
    let centre = (bounds.left + bounds.right) / 2.0;
    let caption_place = Point {
        x: centre,
        y: CAPTION_Y,
    };
    picture.add_box(BoxKind::Label, caption_place, &labels.caption);
    let mut bottom = CAPTION_Y;
    if loads.is_some() {
        picture.add_legend(centre);
        bottom = LEGEND_Y;
    }
    picture.finish(&labels.caption, bottom)
}

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

/// A link's line: a quadratic Bézier curve, which bends towards `control`.
struct Curve {
    from: Point,
    control: Point,
    to: Point,
}

impl Curve {
    /// Links within a tier arch over it, and parallel links fan out.
    fn between(from: Point, to: Point, parallels_before: usize) -> Self {
        let mut control = Point {
            x: (from.x + to.x) / 2.0,
            y: (from.y + to.y) / 2.0,
        };
        let bend = PARALLEL_BEND * parallels_before as f64;
        if from.y == to.y {
            let arch = 50.0 + (from.x - to.x).abs() * 0.2 + bend;
            control.y -= arch.min(1.6 * TIER_HEIGHT);
        } else {
            control.x += bend;
        }
        Self { from, control, to }
    }

    fn middle(&self) -> Point {
        Point {
            x: (self.from.x + self.to.x) / 4.0 + self.control.x / 2.0,
            y: (self.from.y + self.to.y) / 4.0 + self.control.y / 2.0,
        }
    }

    fn path(&self) -> String {
        let Self { from, control, to } = self;
        format!(
            "M{:.0} {:.0}Q{:.0} {:.0} {:.0} {:.0}",
            from.x, from.y, control.x, control.y, to.x, to.y
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
enum BoxKind {
    Host,
    Switch,
    Label,
}

struct TextBox {
    kind: BoxKind,
    centre: Point,
    text: String,
}

impl TextBox {
    fn svg(&self) -> String {
        let class = match self.kind {
            BoxKind::Host => "host",
            BoxKind::Switch => "switch",
            BoxKind::Label => "label",
        };
        let text = &self.text;
        let width = box_width(text);
        let height = if self.kind == BoxKind::Label {
            LABEL_HEIGHT
        } else {
            NODE_HEIGHT
        };
        let radius = if self.kind == BoxKind::Host {
            height / 2.0
        } else {
            CORNER_RADIUS
        };
        let Point { x, y } = self.centre;
        let left = x - width / 2.0;
        let top = y - height / 2.0;
        format!(
            "<rect class='{class}' x='{left:.0}' y='{top:.0}' \
             width='{width:.0}' height='{height}' rx='{radius}'/>\
             <text x='{x:.0}' y='{y:.0}' dy='4.5'>{text}</text>\n"
        )
    }
}

/// How far the boxes of a picture reach.
struct Bounds {
    left: f64,
    right: f64,
    highest_centre: f64,
}

/// The boxes are drawn over the lines.
#[derive(Default)]
struct Picture {
    lines: String,
    boxes: Vec<TextBox>,
}

impl Picture {
    fn add_box(&mut self, kind: BoxKind, centre: Point, text: &str) {
        let text = text.into();
        self.boxes.push(TextBox { kind, centre, text });
    }

    fn add_link(&mut self, link: &Link, curve: &Curve, label: Option<String>, load: Option<f64>) {
        let class = if !link.is_up() {
            "down"
        } else if label.is_some() {
            "odd"
        } else {
            ""
        };
        let style = match load {
            Some(load) => load_style(load_level(load)),
            None => String::new(),
        };
        self.lines += &format!("<path class='{class}'{style} d='{}'/>\n", curve.path());
        // A link without a label gets an empty box, which keeps the top of an arch in the picture.
        self.add_box(BoxKind::Label, curve.middle(), &label.unwrap_or_default());
    }

    fn add_legend(&mut self, centre: f64) {
        let middle_level = (LOAD_COLOURS.len() - 1) as f64 / 2.0;
        for (level, (label, _)) in LOAD_COLOURS.iter().enumerate() {
            let x = centre + LEGEND_PITCH * (level as f64 - middle_level);
            let sample = format!("M{:.0} {:.0}h60", x - 30.0, LEGEND_Y - 16.0);
            self.lines += &format!("<path{} d='{sample}'/>\n", load_style(level));
            self.add_box(BoxKind::Label, Point { x, y: LEGEND_Y }, label);
        }
    }

    fn bounds(&self) -> Bounds {
        let mut bounds = Bounds {
            left: f64::MAX,
            right: f64::MIN,
            highest_centre: 0.0,
        };
        for TextBox { centre, text, .. } in &self.boxes {
            let half_width = box_width(text) / 2.0;
            bounds.left = bounds.left.min(centre.x - half_width);
            bounds.right = bounds.right.max(centre.x + half_width);
            bounds.highest_centre = bounds.highest_centre.min(centre.y);
        }
        bounds
    }

    /// `bottom` is the y of the lowest line of text.
    fn finish(self, title: &str, bottom: f64) -> String {
        let bounds = self.bounds();
        let left = bounds.left - MARGIN;
        let top = bounds.highest_centre - NODE_HEIGHT / 2.0 - MARGIN;
        let width = bounds.right + MARGIN - left;
        let height = bottom + MARGIN - top;
        let size = format!("width='{width:.0}' height='{height:.0}'");

        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' class='lab' {size} \
             viewBox='{left:.0} {top:.0} {width:.0} {height:.0}'>\n\
             <title>{title}</title>\n\
             <style>{STYLE}</style>\n\
             <rect x='{left:.0}' y='{top:.0}' {size} fill='#fff'/>\n"
        );
        svg += &self.lines;
        for text_box in &self.boxes {
            if !text_box.text.is_empty() {
                svg += &text_box.svg();
            }
        }
        svg + "</svg>\n"
    }
}
