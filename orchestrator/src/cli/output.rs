//! Results go to stdout and everything else to stderr. A closed pipe is no reason to fail.

use std::io::{self, ErrorKind, Write, stderr, stdout};

use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub json: bool,
}

impl Format {
    /// Prints `data` for a script, or else `text` for a person.
    pub fn print(self, data: &impl Serialize, text: &str) -> Result<()> {
        if self.json {
            say(&serde_json::to_string_pretty(data)?)?;
        } else {
            say(text)?;
        }
        Ok(())
    }
}

/// Text from files and programs must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

/// Prints a result.
pub(super) fn say(text: &str) -> io::Result<()> {
    match writeln!(stdout(), "{}", printable(text.trim_end())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Prints to stderr what is no part of the result.
pub(super) fn inform(text: &str) {
    let _ = writeln!(stderr(), "{}", printable(text));
}

pub(super) fn note(text: &str) {
    inform(&format!("note: {text}"));
}

pub(super) fn complain(text: &str) {
    // Mistakes in a file start with their place, which editors and CI annotations look for.
    let shows_a_line = text.contains("\n      | ");
    if shows_a_line {
        inform(text);
    } else {
        inform(&format!("error: {text}"));
    }
}

/// Columns under `headings`. A heading that starts with `>` has its column aligned right.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let titles = headings.iter().map(|text| text.trim_start_matches('>'));
    let mut lines = vec![titles.map(String::from).collect::<Vec<_>>()];
    lines.extend(rows);

    let mut widths = vec![0; headings.len()];
    for cells in &lines {
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut text = String::new();
    for cells in &lines {
        let mut line = String::new();
        for (column, cell) in cells.iter().enumerate() {
            let width = widths[column];
            if headings[column].starts_with('>') {
                line += &format!("{cell:>width$}  ");
            } else {
                line += &format!("{cell:width$}  ");
            }
        }
        text += line.trim_end();
        text += "\n";
    }
    text
}

/// A table's cell for a value that may not exist.
pub(super) fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
