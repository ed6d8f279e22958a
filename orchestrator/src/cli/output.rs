//! Results go to stdout and everything else to stderr. A closed pipe is no reason to fail.

use std::io::{Write, stderr, stdout};

use serde::Serialize;

use super::Exit;

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub json: bool,
}

impl Format {
    /// Prints `data` for a script, or else `text` for a person.
    pub fn print(
        self,
        data: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<Exit> {
        say(&if self.json {
            serde_json::to_string_pretty(data)?
        } else {
            text()
        })?;
        Ok(Exit::DONE)
    }
}

/// Text from files and programs must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

pub(super) fn say(text: &str) -> std::io::Result<()> {
    match writeln!(stdout(), "{}", printable(text.trim_end())) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub(super) fn log(text: &str) {
    let _ = writeln!(stderr(), "{}", printable(text));
}

pub(super) fn note(text: &str) {
    log(&format!("note: {text}"));
}

pub(super) fn complain(text: &str) {
    // Mistakes in a file start with their place, which editors and CI annotations look for.
    let label = if text.contains("\n      | ") {
        ""
    } else {
        "error: "
    };
    log(&format!("{label}{text}"));
}

/// `3 hosts`, `1 switch`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// Columns under `headings`. A heading that starts with `>` has its column aligned right.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let titles = headings
        .iter()
        .map(|heading| heading.trim_start_matches('>').to_owned())
        .collect();
    let rows: Vec<Vec<String>> = std::iter::once(titles).chain(rows).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let columns: Vec<_> = headings
        .iter()
        .enumerate()
        .map(|(at, heading)| (width(at), heading.starts_with('>')))
        .collect();
    let line = |row: &Vec<String>| {
        let cell = |(text, &(width, right))| {
            if right {
                format!("{text:>width$}")
            } else {
                format!("{text:width$}")
            }
        };
        row.iter()
            .zip(&columns)
            .map(cell)
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

/// A table's cell for a value that may not exist.
pub(super) fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
