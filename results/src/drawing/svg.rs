//! Draws a lab as one self-contained SVG: with the settings of its links, or with their loads.

use testbed_labfile::{Lab, Link, Node};

use super::geometry::{Curve, Point, Rectangle};
use super::heading::Heading;
use super::labels::{Labels, describe};
use super::layout::{Layout, Room, box_width, shows_name};
use super::load_colours::{LOAD_COLOURS, load_level};
use super::space::Space;

const MARGIN: f64 = 16.0;
const LABEL_HEIGHT: f64 = 18.0;
const CORNER_RADIUS: f64 = 3.0;
/// From the centre of a line of text under the network to the bottom of what is above it.
const LINE_DROP: f64 = 24.0;
const LEGEND_PITCH: f64 = 84.0;
/// The places along a link that its label may take, the best first.
const LABEL_PLACES: [f64; 7] = [0.5, 0.35, 0.65, 0.25, 0.75, 0.17, 0.83];

/// The rules are for the class `lab` alone, since a page may hold other pictures.
const STYLE: &str = "\
    .lab text{font:13px sans-serif;text-anchor:middle;fill:#222}\
    .lab path{fill:none;stroke:#8a8f98;stroke-width:1.3}\
    .lab .odd{stroke:#0072b2;stroke-width:2.2}\
    .lab .down{stroke:#d55e00;stroke-width:2.2;stroke-dasharray:6 4}\
    .lab .label{fill:#fff;opacity:.85}\
    .lab .host{fill:#fff;stroke:#444}\
    .lab .switch{fill:#dcecf7;stroke:#0072b2}";

/// The lab, with a label on each link whose settings are not the usual ones.
pub fn svg<Time>(lab: &Lab<Time>) -> String {
    let layout = Layout::of(lab, Room::ForLinkLabels);
    let labels = Labels::of(lab);
    let mut picture = Picture::of_nodes(lab, &layout);
    let mut without_room = 0;
    for (link, curve) in lab.links.iter().zip(layout.curves(lab)) {
        let Some(label) = labels.for_link(link) else {
            picture.add_link(lab, link, &curve, "");
            continue;
        };
        let class = if link.is_up() { "odd" } else { "down" };
        picture.add_link(lab, link, &curve, &format!("class='{class}'"));
        if !picture.try_label(&curve, &label) {
            without_room += 1;
        }
    }
    picture.add_line_below(&labels.caption);
    if without_room > 0 {
        picture.add_line_below(&format!(
            "Coloured links differ. {without_room} of them had no room for a label: point at them."
        ));
    }
    picture.finish(&labels.caption)
}

/// `loads` has a share of its rate for each link, which sets the link's colour and width.
pub fn load_map<Time>(lab: &Lab<Time>, loads: &[f64], heading: &Heading) -> String {
    let layout = Layout::of(lab, Room::ForNodes);
    let mut picture = Picture::of_nodes(lab, &layout);
    let curves = layout.curves(lab);
    // The busiest links are drawn last, so that no other covers them.
    let mut order: Vec<usize> = (0..lab.links.len()).collect();
    order.sort_by(|&a, &b| loads[a].total_cmp(&loads[b]));
    for index in order {
        let style = load_style(load_level(loads[index]));
        picture.add_link(lab, &lab.links[index], &curves[index], &style);
    }
    picture.add_legend();
    picture.add_heading(heading);
    picture.finish(&heading.escaped())
}

fn load_style(level: usize) -> String {
    let (_, colour) = LOAD_COLOURS[level];
    format!("style='stroke:{colour};stroke-width:{}'", 2 + level)
}

fn label_box(text: &str, centre: Point) -> Rectangle {
    Rectangle {
        centre,
        width: box_width(text),
        height: LABEL_HEIGHT,
    }
}

/// The boxes are drawn over the lines.
#[derive(Default)]
struct Picture {
    lines: String,
    boxes: String,
    space: Space,
    /// Around all that has been drawn.
    bounds: Option<Rectangle>,
}

impl Picture {
    fn of_nodes<Time>(lab: &Lab<Time>, layout: &Layout) -> Self {
        let mut picture = Self::default();
        for node in lab.nodes() {
            let area = layout.boxes[&node];
            let (class, radius) = match node {
                Node::Host(_) => ("host", area.height / 2.0),
                Node::Switch(_) => ("switch", CORNER_RADIUS),
            };
            let name = lab.name_of(node);
            picture.add_box(class, area, radius, name);
            if shows_name(lab, node) {
                picture.add_text(area.centre, name);
            }
        }
        picture
    }

    fn bounds(&self) -> Rectangle {
        self.bounds.unwrap_or(label_box("", Point::default()))
    }

    fn include(&mut self, area: Rectangle) {
        self.bounds = Some(self.bounds.unwrap_or(area).joined(area));
    }

    fn add_box(&mut self, class: &str, area: Rectangle, radius: f64, tooltip: &str) {
        let Rectangle { width, height, .. } = area;
        let left = area.left();
        let top = area.top();
        self.boxes += &format!(
            "<rect class='{class}' x='{left:.0}' y='{top:.0}' width='{width:.0}' \
             height='{height:.0}' rx='{radius}'><title>{tooltip}</title></rect>"
        );
        self.space.take(area);
        self.include(area);
    }

    fn add_text(&mut self, Point { x, y }: Point, text: &str) {
        self.boxes += &format!("<text x='{x:.0}' y='{y:.0}' dy='4.5'>{text}</text>\n");
    }

    fn add_label(&mut self, centre: Point, text: &str) {
        self.add_box("label", label_box(text, centre), CORNER_RADIUS, text);
        self.add_text(centre, text);
    }

    fn add_link<Time>(&mut self, lab: &Lab<Time>, link: &Link, curve: &Curve, attributes: &str) {
        let Curve { from, control, to } = curve;
        let path = format!(
            "M{:.0} {:.0}Q{:.0} {:.0} {:.0} {:.0}",
            from.x, from.y, control.x, control.y, to.x, to.y
        );
        let [a, b] = link.ends.map(|end| lab.name_of(end));
        let tooltip = format!("<title>{a} – {b}: {}</title>", describe(link));
        self.lines += &format!("<path {attributes} d='{path}'>{tooltip}</path>\n");
        self.include(label_box("", curve.point_at(0.5)));
    }

    /// Puts a label on the curve where it covers no box, and says whether there was such a place.
    fn try_label(&mut self, curve: &Curve, text: &str) -> bool {
        for along in LABEL_PLACES {
            let centre = curve.point_at(along);
            if self.space.is_free(&label_box(text, centre)) {
                self.add_label(centre, text);
                return true;
            }
        }
        false
    }

    fn place_below(&self) -> Point {
        let bounds = self.bounds();
        Point {
            x: bounds.centre.x,
            y: bounds.bottom() + LINE_DROP,
        }
    }

    fn add_line_below(&mut self, text: &str) {
        self.add_label(self.place_below(), text);
    }

    fn add_legend(&mut self) {
        let middle = self.place_below();
        let middle_level = (LOAD_COLOURS.len() - 1) as f64 / 2.0;
        for (level, (label, _)) in LOAD_COLOURS.iter().enumerate() {
            let x = middle.x + LEGEND_PITCH * (level as f64 - middle_level);
            let sample = format!("M{:.0} {:.0}h60", x - 30.0, middle.y);
            self.lines += &format!("<path {} d='{sample}'/>\n", load_style(level));
            let y = middle.y + LABEL_HEIGHT;
            self.add_label(Point { x, y }, label);
        }
    }

    fn add_heading(&mut self, heading: &Heading) {
        let bounds = self.bounds();
        let drawn = heading.draw(bounds.width);
        let left = bounds.left();
        let top = bounds.top() - MARGIN - drawn.height;
        let shift = format!("translate({left:.0} {top:.0})");
        self.boxes += &format!("<g transform='{shift}'>{}</g>\n", drawn.svg);
        let y = top + LABEL_HEIGHT;
        self.include(label_box("", Point { y, ..bounds.centre }));
    }

    fn finish(self, title: &str) -> String {
        let area = self.bounds().grown(MARGIN);
        let Rectangle { width, height, .. } = area;
        let left = area.left();
        let top = area.top();
        let size = format!("width='{width:.0}' height='{height:.0}'");
        let Self { lines, boxes, .. } = self;
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' class='lab' {size} \
             viewBox='{left:.0} {top:.0} {width:.0} {height:.0}'>\n\
             <title>{title}</title>\n\
             <style>{STYLE}</style>\n\
             <rect x='{left:.0}' y='{top:.0}' {size} fill='#fff'/>\n\
             {lines}{boxes}</svg>\n"
        )
    }
}
