//! The lines over a plot, which let a saved file stand alone.

use html_escape::encode_text;

const LINE_HEIGHT: f64 = 19.0;
/// A little more than the width of an average letter of the title.
const LETTER_WIDTH: f64 = 8.4;
/// What is longer is cut short.
const MOST_LINES: usize = 4;

#[derive(Clone)]
pub struct Heading {
    /// The quantity that is shown.
    pub title: String,
    /// The lab, the point of the sweep and the run that it is of.
    pub subject: String,
}

pub(crate) struct DrawnHeading {
    pub svg: String,
    pub height: f64,
}

impl Heading {
    /// For the `<title>` of an SVG.
    pub(crate) fn escaped(&self) -> String {
        let text = format!("{}: {}", self.title, self.subject);
        encode_text(&text.replace(char::is_control, " ")).into_owned()
    }

    /// The text starts at the origin, and is no wider than `width`.
    pub(crate) fn draw(&self, width: f64) -> DrawnHeading {
        let mut svg = String::new();
        let mut y = 0.0;
        for (text, font) in [(&self.title, "bold 15px"), (&self.subject, "13px")] {
            let style = format!("font:{font} sans-serif;text-anchor:start");
            for line in lines(text, (width / LETTER_WIDTH) as usize) {
                y += LINE_HEIGHT;
                let line = encode_text(&line);
                svg += &format!("<text y='{y}' style='{style}'>{line}</text>\n");
            }
        }
        DrawnHeading { svg, height: y }
    }
}

/// Breaks `text` between its words.
fn lines(text: &str, most_letters: usize) -> Vec<String> {
    let text = text.replace(char::is_control, " ");
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < most_letters => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.chars().take(most_letters).collect()),
        }
    }
    if lines.len() > MOST_LINES {
        lines.truncate(MOST_LINES);
        lines[MOST_LINES - 1] += "…";
    }
    lines
}
