//! The SVG of the small parts of a chart: marks, strokes and text. Places here are in pixels.

use html_escape::encode_text;

const LETTER_WIDTH: f64 = 7.2;
/// Text with more letters than this is cut short.
const LONGEST_TEXT: usize = 120;

/// Outlines, as paths from their centres.
const SHAPES: [&str; 11] = [
    "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0", // circle
    "m-4-4h8v8h-8z",                               // square
    "m0-5.5l5.5 9.5h-11z",                         // triangle
    "m0-6l5.5 6l-5.5 6l-5.5-6z",                   // diamond
    "m0 5.5l5.5-9.5h-11z",                         // triangle, down
    "m-5.5 0l9.5 5.5v-11z",                        // triangle, left
    "m5.5 0l-9.5 5.5v-11z",                        // triangle, right
    "m-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z", // plus
    "m-5-4.5l10 9v-9l-10 9z",                      // bow tie
    "m-4.5-5l9 10h-9l9-10z",                       // hourglass
    "m-6-2h12v4h-12z",                             // bar
];
pub const CIRCLE: usize = 0;
pub const SQUARE: usize = 1;

/// There are as many of these, and of the shapes, as there are built-in routings.
const DASH_PATTERNS: [&str; 11] = [
    "none",
    "7 4",
    "2 3",
    "9 3 2 3",
    "15 4",
    "7 3 2 3 2 3",
    "2 7",
    "4 2",
    "12 3 5 3",
    "2 2 2 7",
    "6 9",
];
pub const UNBROKEN: usize = 0;
pub const DASHED: usize = 1;
pub const DOTTED: usize = 2;

/// An x and a y.
pub type Point = (f64, f64);

/// Shapes and dashes differ as well as colours, for print in black and white. Both are numbered,
/// so that each routing can have its own, and start over when they run out.
#[derive(Clone, Copy)]
pub enum Mark {
    /// The shape with this number, filled.
    Solid(usize),
    Hollow(usize),
    Cross,
    /// A piece of line with this pattern of dashes.
    Line(usize),
    Bar,
    Swatch,
    Arrow,
}

impl Mark {
    pub fn svg(self, (x, y): Point, colour: &str) -> String {
        let path = match self {
            Self::Solid(shape) | Self::Hollow(shape) => SHAPES[shape % SHAPES.len()],
            Self::Cross => "m-4-4l8 8m0-8l-8 8",
            Self::Line(_) => "m-11 0h22",
            Self::Bar => "m0-9v18",
            Self::Arrow => "m-10 0h20m-9-5l9 5l-9 5",
            Self::Swatch => "m-6-5h12v10h-12z",
        };
        let fill = match self {
            Self::Solid(_) | Self::Swatch => colour,
            _ => "none",
        };
        let stroke = match self {
            Self::Line(dashes) => stroke(colour, dashes),
            _ => stroke(colour, UNBROKEN),
        };
        format!("<path d='M{x:.1} {y:.1}{path}' fill='{fill}' {stroke}/>\n")
    }
}

/// The attributes that draw a line.
pub fn stroke(colour: &str, dashes: usize) -> String {
    let pattern = DASH_PATTERNS[dashes % DASH_PATTERNS.len()];
    format!("stroke='{colour}' stroke-width='1.6' stroke-dasharray='{pattern}'")
}

pub fn text(content: &str, (x, y): Point, attributes: &str) -> String {
    let content = shortened(content);
    let content = encode_text(&content);
    format!("<text x='{x:.1}' y='{y:.1}' {attributes}>{content}</text>\n")
}

pub fn text_width(content: &str) -> f64 {
    shortened(content).chars().count() as f64 * LETTER_WIDTH
}

fn shortened(content: &str) -> String {
    let short = match content.char_indices().nth(LONGEST_TEXT) {
        Some((cut, _)) => format!("{}…", &content[..cut]),
        None => content.into(),
    };
    short.replace(char::is_control, " ")
}
