//! Axes, marks and a legend, as one SVG that needs no style sheet.
//!
//! Callers give places as values on the two axes. Pixels count from the plot's top left corner.

mod axis;
pub mod colours;
mod elements;

pub use axis::{Axis, Tick};
pub use elements::{CIRCLE, DASHED, DOTTED, Mark, Point, SQUARE, UNBROKEN};
use elements::{stroke, text, text_width};

use crate::drawing::Heading;

const PLOT_WIDTH: f64 = 600.0;
const HEADING_MARGIN: f64 = 8.0;
const LEGEND_LINE_HEIGHT: f64 = 20.0;
const LEGEND_WIDTH: f64 = PLOT_WIDTH + 20.0;
/// A narrower rectangle is widened to this, so that it still shows.
const LEAST_RECTANGLE_WIDTH: f64 = 0.3;
/// A bar is at least this long and this thick, so that one among hundreds still shows.
const LEAST_BAR_SIZE: f64 = 1.2;
const HALF_LABEL_HEIGHT: f64 = 5.9;
const LABEL_LINE_HEIGHT: f64 = 16.0;
/// A label of the x axis that would touch another goes on a further line, of so many in all.
const MOST_LABEL_LINES: usize = 8;
const CENTRED: &str = "text-anchor='middle'";

/// How an interval may end, as paths from the end of its line.
struct IntervalEnds {
    cap: &'static str,
    low_arrow: &'static str,
    high_arrow: &'static str,
}

const HORIZONTAL_ENDS: IntervalEnds = IntervalEnds {
    cap: "m0-5v10",
    low_arrow: "m9-5l-9 5l9 5",
    high_arrow: "m-9-5l9 5l-9 5",
};
const VERTICAL_ENDS: IntervalEnds = IntervalEnds {
    cap: "m-5 0h10",
    low_arrow: "m-5-9l5 9l5-9",
    high_arrow: "m-5 9l5-9l5 9",
};

/// A horizontal bar, whose middle is at `y`.
pub struct Bar {
    pub from_x: f64,
    pub to_x: f64,
    pub y: f64,
}

struct LegendEntry {
    label: String,
    mark: Mark,
    colour: String,
}

struct DrawnLegend {
    svg: String,
    /// The y of its last line.
    last_y: f64,
    width: f64,
}

struct DrawnLabels {
    svg: String,
    /// The y of their last line, and the xs between which they stand.
    last_y: f64,
    left: f64,
    right: f64,
}

/// The stretches that the labels of ticks have taken so far.
#[derive(Default)]
struct LabelSpace {
    taken: Vec<std::ops::Range<f64>>,
}

impl LabelSpace {
    /// Takes the stretch around `centre` if it is free, and says whether it was.
    fn try_take(&mut self, centre: f64, half_size: f64) -> bool {
        let start = centre - half_size;
        let end = centre + half_size;
        let is_free = self
            .taken
            .iter()
            .all(|other| end <= other.start || start >= other.end);
        if is_free {
            self.taken.push(start..end);
        }
        is_free
    }
}

pub struct Chart {
    x_axis: Axis,
    y_axis: Axis,
    /// The height of the plot alone, without the labels and the legend under it.
    height: f64,
    body: String,
    legend: Vec<LegendEntry>,
    has_cut_interval: bool,
}

impl Chart {
    pub fn new(x_axis: Axis, y_axis: Axis, height: f64) -> Self {
        Self {
            x_axis,
            y_axis,
            height,
            body: String::new(),
            legend: Vec::new(),
            has_cut_interval: false,
        }
    }

    fn pixel_x(&self, value: f64) -> f64 {
        self.x_axis.share_of(value) * PLOT_WIDTH
    }

    fn pixel_y(&self, value: f64) -> f64 {
        (1.0 - self.y_axis.share_of(value)) * self.height
    }

    fn pixel(&self, (x, y): Point) -> Point {
        (self.pixel_x(x), self.pixel_y(y))
    }

    pub fn mark(&mut self, point: Point, mark: Mark, colour: &str) {
        self.body += &mark.svg(self.pixel(point), colour);
    }

    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, colour: &str, dashes: usize) {
        let mut pixels = String::new();
        for point in points {
            let (x, y) = self.pixel(point);
            pixels += &format!("{x:.1},{y:.1} ");
        }
        let stroke = stroke(colour, dashes);
        self.body += &format!("<polyline points='{pixels}' fill='none' {stroke}/>\n");
    }

    /// Draws a line across the whole plot at `x`, with a short label above it.
    pub fn mark_moment(&mut self, x: f64, label: &str, colour: &str) {
        let x = self.pixel_x(x);
        let stroke = stroke(colour, DASHED);
        self.body += &format!("<path d='M{x:.1} 0V{}' {stroke}/>\n", self.height);
        self.body += &text(label, (x, -4.0), &format!("{CENTRED} fill='{colour}'"));
    }

    /// Draws a horizontal or vertical interval. An end has a cap, or an arrowhead if the interval
    /// goes on beyond the axis.
    pub fn interval(&mut self, low: Point, high: Point, colour: &str) {
        let (x1, y1) = self.pixel(low);
        let (x2, y2) = self.pixel(high);
        let ends = if low.1 == high.1 {
            &HORIZONTAL_ENDS
        } else {
            &VERTICAL_ENDS
        };
        let is_cut = |(x, y): Point| !self.x_axis.holds(x) || !self.y_axis.holds(y);
        let low_end = if is_cut(low) {
            ends.low_arrow
        } else {
            ends.cap
        };
        let high_end = if is_cut(high) {
            ends.high_arrow
        } else {
            ends.cap
        };
        self.has_cut_interval |= is_cut(low) || is_cut(high);
        let path = format!("M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}{high_end}M{x1:.1} {y1:.1}{low_end}");
        self.body += &format!(
            "<path d='{path}' fill='none' {}/>\n",
            stroke(colour, UNBROKEN)
        );
    }

    /// Fills rectangles, each given by two opposite corners.
    pub fn fill(&mut self, rectangles: Vec<[Point; 2]>, colour: &str) {
        let mut path = String::new();
        for [corner, opposite] in rectangles {
            let (x1, y1) = self.pixel(corner);
            let (x2, y2) = self.pixel(opposite);
            let x2 = x2.max(x1 + LEAST_RECTANGLE_WIDTH);
            path += &format!("M{x1:.1} {y1:.1}H{x2:.1}V{y2:.1}H{x1:.1}z");
        }
        self.body += &format!("<path d='{path}' fill='{colour}'/>\n");
    }

    /// `thickness` is in pixels.
    pub fn bars(&mut self, bars: &[Bar], thickness: f64, colour: &str) {
        let mut path = String::new();
        for bar in bars {
            let (x, y) = self.pixel((bar.from_x, bar.y));
            let length = (self.pixel_x(bar.to_x) - x).max(LEAST_BAR_SIZE);
            path += &format!("M{x:.1} {y:.1}h{length:.1}");
        }
        let thickness = thickness.max(LEAST_BAR_SIZE);
        let stroke = format!("stroke='{colour}' stroke-width='{thickness:.1}'");
        self.body += &format!("<path d='{path}' {stroke}/>\n");
    }

    /// Does nothing if the legend has `label` already.
    pub fn add_to_legend(&mut self, label: &str, mark: Mark, colour: &str) {
        if self.legend.iter().all(|entry| entry.label != label) {
            self.legend.push(LegendEntry {
                label: label.into(),
                mark,
                colour: colour.into(),
            });
        }
    }

    fn draw_x_ticks(&self) -> DrawnLabels {
        let height = self.height;
        let first_y = height + 19.0;
        let mut drawn = DrawnLabels {
            svg: String::new(),
            last_y: first_y,
            left: 0.0,
            right: PLOT_WIDTH,
        };
        let mut lines: [LabelSpace; MOST_LABEL_LINES] = Default::default();
        for Tick { value, label } in &self.x_axis.ticks {
            let x = self.pixel_x(*value);
            let half_width = text_width(label) / 2.0 + 2.0;
            let Some(line) = lines.iter_mut().position(|it| it.try_take(x, half_width)) else {
                continue;
            };
            let y = first_y + LABEL_LINE_HEIGHT * line as f64;
            drawn.svg += &format!("<path d='M{x:.1} 0V{height}' stroke='#e4e4e4'/>");
            drawn.svg += &format!("<path d='M{x:.1} {height}v5' stroke='#222'/>\n");
            drawn.svg += &text(label, (x, y), CENTRED);
            drawn.last_y = drawn.last_y.max(y);
            drawn.left = drawn.left.min(x - half_width);
            drawn.right = drawn.right.max(x + half_width);
        }
        drawn
    }

    /// A label that would touch an earlier one is left out.
    fn draw_y_ticks(&self) -> String {
        let mut svg = String::new();
        let mut space = LabelSpace::default();
        for Tick { value, label } in &self.y_axis.ticks {
            let y = self.pixel_y(*value);
            if space.try_take(y, HALF_LABEL_HEIGHT) {
                if !self.y_axis.has_rows() {
                    svg += &format!("<path d='M0 {y:.1}H{PLOT_WIDTH}' stroke='#e4e4e4'/>");
                }
                svg += &text(label, (-7.0, y + 4.0), "text-anchor='end' font-size='12'");
            }
        }
        svg
    }

    fn draw_axis_titles(&self, left_margin: f64, labels: &DrawnLabels) -> String {
        let under_plot = (PLOT_WIDTH / 2.0, labels.last_y + 21.0);
        let x_title = text(&self.x_axis.title, under_plot, CENTRED);
        let upright = format!(
            "{CENTRED} transform='translate({:.0} {:.0}) rotate(-90)'",
            18.0 - left_margin,
            self.height / 2.0
        );
        let y_title = text(&self.y_axis.title, (0.0, 0.0), &upright);
        x_title + &y_title
    }

    /// Sets the entries under the plot, from left to right, in as many lines as they need.
    fn draw_legend(&self, labels: &DrawnLabels) -> DrawnLegend {
        let mut svg = String::new();
        let mut widest = 0f64;
        let mut x = 0.0;
        let mut y = labels.last_y + 49.0;
        for entry in &self.legend {
            let width = 50.0 + text_width(&entry.label) * 0.92;
            if x > 0.0 && x + width > LEGEND_WIDTH {
                x = 0.0;
                y += LEGEND_LINE_HEIGHT;
            }
            svg += &entry.mark.svg((x + 11.0, y - 4.0), &entry.colour);
            svg += &text(&entry.label, (x + 27.0, y), "");
            x += width;
            widest = widest.max(x);
        }
        DrawnLegend {
            svg,
            last_y: y,
            width: widest,
        }
    }

    /// The whole chart as an SVG.
    pub fn finish(mut self, heading: &Heading) -> String {
        if self.has_cut_interval {
            self.add_to_legend("interval goes beyond the axis", Mark::Arrow, colours::GREY);
        }
        let label_widths = self.y_axis.ticks.iter().map(|tick| text_width(&tick.label));
        let labels = self.draw_x_ticks();
        let left_margin = (label_widths.fold(0.0, f64::max) + 40.0).max(-labels.left);
        let legend = self.draw_legend(&labels);
        let bottom_margin = if self.legend.is_empty() { 0.0 } else { 28.0 };
        let width = left_margin + (PLOT_WIDTH + 30.0).max(labels.right).max(legend.width);
        let drawn_heading = heading.draw(width - 2.0 * HEADING_MARGIN);
        let top_margin = drawn_heading.height + 24.0;
        let height = top_margin + legend.last_y + bottom_margin - 14.0;
        let size = format!("width='{width:.0}' height='{height:.0}'");

        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' role='img' {size} \
             viewBox='0 0 {width:.0} {height:.0}' \
             font-family='sans-serif' font-size='13' fill='#222'>\n\
             <title>{title}</title>\n\
             <rect {size} fill='#fff'/>\n\
             <g transform='translate({HEADING_MARGIN} 4)'>{heading}</g>\n\
             <g transform='translate({left_margin:.0} {top_margin:.0})'>\n",
            title = heading.escaped(),
            heading = drawn_heading.svg,
        );
        svg += &labels.svg;
        svg += &self.draw_y_ticks();
        svg += &self.body;
        let axis_lines = format!("M0 0V{}H{PLOT_WIDTH}", self.height);
        svg += &format!("<path d='{axis_lines}' fill='none' stroke='#222'/>\n");
        svg += &self.draw_axis_titles(left_margin, &labels);
        svg += &legend.svg;
        svg + "</g>\n</svg>\n"
    }
}
