//! Axes, marks and a legend, as one SVG that needs no style sheet.

use std::fmt::Write;

use html_escape::encode_text;

/// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
pub(super) const COLOURS: [&str; 8] = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442", "#000000",
];
pub(super) const GREY: &str = "#666666";
const PLOT_WIDTH: f64 = 600.0;
const LETTER_WIDTH: f64 = 7.2;
const LINE_HEIGHT: f64 = 20.0;
const LONGEST_LABEL: usize = 60;

pub(super) type Point = (f64, f64);

pub(super) struct Axis {
    title: String,
    ends: [f64; 2],
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

fn shortened(text: &str) -> String {
    let cut = text
        .char_indices()
        .nth(LONGEST_LABEL)
        .map(|(at, _)| format!("{}…", &text[..at]));
    cut.unwrap_or(text.into()).replace(char::is_control, " ")
}

fn width_of(text: &str) -> f64 {
    shortened(text).chars().count() as f64 * LETTER_WIDTH
}

impl Axis {
    /// From zero to `most`, with round ticks.
    pub fn up_to(title: &str, most: f64) -> Self {
        let most = if most > 0.0 {
            most.clamp(1e-6, 1e15)
        } else {
            1.0
        };
        let decade = 10f64.powf((most / 8.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|factor| factor * decade)
            .into_iter()
            .find(|step| most / step <= 8.0)
            .unwrap_or(10.0 * decade);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let tick = |count| {
            (
                f64::from(count) * step,
                format!("{:.decimals$}", f64::from(count) * step),
            )
        };
        let ticks = (0..=(most / step + 1e-9) as u32).map(tick).collect();
        Self {
            title: title.into(),
            ends: [0.0, most],
            is_logarithmic: false,
            ticks,
        }
    }

    /// With a tick at each of `values`, on a logarithmic scale if they span much.
    pub fn through(title: &str, values: Vec<(f64, String)>) -> Self {
        let (least, most) = values
            .iter()
            .fold((f64::MAX, f64::MIN), |(least, most), (at, _)| {
                (least.min(*at), most.max(*at))
            });
        let is_logarithmic = least > 0.0 && most / least >= 10.0;
        let (factor, margin) = (
            (most / least).powf(0.06),
            if most > least {
                (most - least) * 0.06
            } else {
                1.0
            },
        );
        let ends = if is_logarithmic {
            [least / factor, most * factor]
        } else {
            [least - margin, most + margin]
        };
        Self {
            title: title.into(),
            ends,
            is_logarithmic,
            ticks: values,
        }
    }

    /// `count` rows from the top, of which the n-th spans from n to n + 1.
    pub fn rows(title: &str, count: usize, labels: Vec<(f64, String)>) -> Self {
        Self {
            title: title.into(),
            ends: [count.max(1) as f64, 0.0],
            is_logarithmic: false,
            ticks: labels,
        }
    }

    /// From 0 to 1.
    fn place(&self, value: f64) -> f64 {
        let [start, end, value] = [self.ends[0], self.ends[1], value]
            .map(|at| if self.is_logarithmic { at.ln() } else { at });
        Some((value - start) / (end - start))
            .filter(|place| place.is_finite())
            .unwrap_or(0.0)
            .clamp(0.0, 1.0)
    }
}

/// Shapes differ as well as colours, for print in black and white.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The n-th shape, filled.
    Solid(usize),
    Hollow(usize),
    Cross,
    /// With the n-th pattern of dashes. The first has none.
    Line(usize),
    Bar,
    Swatch,
}

fn draw(mark: Mark, (x, y): Point, colour: &str) -> String {
    let shape = |n: usize| {
        [
            "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
            "m-4-4h8v8h-8z",
            "m0-5.5l5.5 9.5h-11z",
            "m0-6l5.5 6l-5.5 6l-5.5-6z",
        ][n % 4]
    };
    let (path, fill, dashes) = match mark {
        Mark::Solid(n) => (shape(n), colour, 0),
        Mark::Hollow(n) => (shape(n), "none", 0),
        Mark::Cross => ("m-4-4l8 8m0-8l-8 8", "none", 0),
        Mark::Line(n) => ("m-11 0h22", "none", n),
        Mark::Bar => ("m0-9v18", "none", 0),
        Mark::Swatch => ("m-6-5h12v10h-12z", colour, 0),
    };
    format!(
        "<path d='M{x:.1} {y:.1}{path}' fill='{fill}' {}/>\n",
        stroke(colour, dashes)
    )
}

fn stroke(colour: &str, dashes: usize) -> String {
    format!(
        "stroke='{colour}' stroke-width='1.6' stroke-dasharray='{}'",
        ["none", "7 4", "2 3", "9 3 2 3"][dashes % 4]
    )
}

fn text(content: &str, (x, y): Point, attributes: &str) -> String {
    format!(
        "<text x='{x:.1}' y='{y:.1}' {attributes}>{}</text>\n",
        encode_text(&shortened(content))
    )
}

pub(super) struct Chart {
    x: Axis,
    y: Axis,
    height: f64,
    body: String,
    legend: Vec<(String, Mark, String)>,
}

impl Chart {
    pub fn new(x: Axis, y: Axis, height: f64) -> Self {
        Self {
            x,
            y,
            height,
            body: String::new(),
            legend: Vec::new(),
        }
    }

    fn at(&self, (x, y): Point) -> Point {
        (
            self.x.place(x) * PLOT_WIDTH,
            (1.0 - self.y.place(y)) * self.height,
        )
    }

    pub fn mark(&mut self, point: Point, mark: Mark, colour: &str) {
        self.body += &draw(mark, self.at(point), colour);
    }

    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, colour: &str, dashes: usize) {
        let points: String = points
            .into_iter()
            .map(|point| self.at(point))
            .map(|(x, y)| format!("{x:.1},{y:.1} "))
            .collect();
        let _ = writeln!(
            self.body,
            "<polyline points='{points}' fill='none' {}/>",
            stroke(colour, dashes)
        );
    }

    /// A line with a cap at each end.
    pub fn interval(&mut self, ends: [Point; 2], colour: &str) {
        let [(x1, y1), (x2, y2)] = ends.map(|end| self.at(end));
        let cap = if ends[0].1 == ends[1].1 {
            "m0-5v10"
        } else {
            "m-5 0h10"
        };
        let path = format!("M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}{cap}M{x1:.1} {y1:.1}{cap}");
        let _ = writeln!(self.body, "<path d='{path}' {}/>", stroke(colour, 0));
    }

    /// Rectangles, each from one corner to the opposite one.
    pub fn fill(&mut self, rectangles: impl IntoIterator<Item = [Point; 2]>, colour: &str) {
        let outline = |corners: [Point; 2]| {
            let [(x1, y1), (x2, y2)] = corners.map(|corner| self.at(corner));
            format!("M{x1:.1} {y1:.1}H{:.1}V{y2:.1}H{x1:.1}z", x2.max(x1 + 0.3))
        };
        let path: String = rectangles.into_iter().map(outline).collect();
        let _ = writeln!(self.body, "<path d='{path}' fill='{colour}'/>");
    }

    pub fn explain(&mut self, label: &str, mark: Mark, colour: &str) {
        if self.legend.iter().all(|(known, ..)| known != label) {
            self.legend.push((label.into(), mark, colour.into()));
        }
    }

    /// Labels that would touch the one before are left out.
    fn ticks(&self) -> String {
        let (mut drawn, mut taken) = (String::new(), Vec::new());
        let has_rows = self.y.ends[0] > self.y.ends[1];
        let mut fits = |from: f64, to: f64| {
            let is_free = taken.iter().all(|&(start, end)| to <= start || from >= end);
            taken.extend(is_free.then_some((from, to)));
            is_free
        };
        for (value, label) in &self.x.ticks {
            let (x, half) = (
                self.x.place(*value) * PLOT_WIDTH,
                width_of(label) / 2.0 + 2.0,
            );
            if fits(x - half, x + half) {
                let _ = writeln!(
                    drawn,
                    "<path d='M{x:.1} 0V{}' stroke='#e4e4e4'/><path d='M{x:.1} {0}v5' stroke='#222'/>",
                    self.height
                );
                drawn += &text(label, (x, self.height + 19.0), "text-anchor='middle'");
            }
        }
        for (value, label) in &self.y.ticks {
            let y = (1.0 - self.y.place(*value)) * self.height;
            // Far from the other axis's places.
            if fits(-1e4 + y - 5.9, -1e4 + y + 5.9) {
                drawn += &if has_rows {
                    String::new()
                } else {
                    format!("<path d='M0 {y:.1}H{PLOT_WIDTH}' stroke='#e4e4e4'/>")
                };
                drawn += &text(label, (-7.0, y + 4.0), "text-anchor='end' font-size='12'");
            }
        }
        drawn
    }

    pub fn finish(self, title: &str) -> String {
        let left = self
            .y
            .ticks
            .iter()
            .map(|(_, label)| width_of(label))
            .fold(0.0, f64::max)
            + 40.0;
        let (mut legend, mut x, mut y) = (String::new(), 0.0, self.height + 68.0);
        for (label, mark, colour) in &self.legend {
            let width = 50.0 + width_of(label) * 0.92;
            if x + width > PLOT_WIDTH + 20.0 && x > 0.0 {
                (x, y) = (0.0, y + LINE_HEIGHT);
            }
            legend += &(draw(*mark, (x + 11.0, y - 4.0), colour) + &text(label, (x + 27.0, y), ""));
            x += width;
        }
        let (width, height) = (
            left + PLOT_WIDTH + 30.0,
            y + if legend.is_empty() { 0.0 } else { 28.0 },
        );
        let turned = format!(
            "text-anchor='middle' transform='translate({:.0} {:.0}) rotate(-90)'",
            18.0 - left,
            self.height / 2.0
        );
        let titles = text(
            &self.x.title,
            (PLOT_WIDTH / 2.0, self.height + 40.0),
            "text-anchor='middle'",
        ) + &text(&self.y.title, (0.0, 0.0), &turned);
        let size = format!("width='{width:.0}' height='{height:.0}'");
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' role='img' {size} viewBox='0 0 {width:.0} {height:.0}' \
             font-family='sans-serif' font-size='13' fill='#222'>\n<title>{}</title>\n<rect {size} fill='#fff'/>\n\
             <g transform='translate({left:.0} 14)'>\n{}{}<path d='M0 0V{}H{PLOT_WIDTH}' fill='none' stroke='#222'/>\n\
             {titles}{legend}</g>\n</svg>\n",
            encode_text(&title.replace(char::is_control, " ")),
            self.ticks(),
            self.body,
            self.height,
        )
    }
}
