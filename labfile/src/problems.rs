//! Mistakes in a lab, each with its place. They are gathered, so that one run shows them all.

use std::fmt::Write;
use std::rc::Rc;

use crate::BadInput;

const MOST_SHOWN: usize = 50;
/// Characters of a long line that are shown on each side of the mistake.
const CONTEXT: usize = 60;

/// A file, or a flag that stands in for part of one.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub source: Rc<Source>,
    /// Both count from 1. Line 0 is the source as a whole.
    pub line: usize,
    pub column: usize,
}

impl Place {
    /// All of something that is not a file, such as a flag.
    pub fn named(name: String) -> Self {
        Self {
            source: Rc::new(Source {
                name,
                text: String::new(),
            }),
            line: 0,
            column: 0,
        }
    }

    /// The same spot, but counting as an overlay on the file that has it.
    pub fn as_overlay(&self) -> Self {
        let Source { name, text } = &*self.source;
        Self {
            source: Rc::new(Source {
                name: name.clone(),
                text: text.clone(),
            }),
            ..*self
        }
    }

    pub fn is_in_same_source(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.source, &other.source)
    }

    pub fn mistake(&self, message: &str) -> BadInput {
        // Control characters of a file must not reach the terminal.
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let (name, Self { line, column, .. }) = (&self.source.name, self);
        let mut text: String = match line {
            0 => format!("{name}: {message}"),
            _ => format!("{name}:{line}:{column}: {message}"),
        }
        .chars()
        .map(printable)
        .take(1000)
        .collect();
        if let Some(quoted) = line
            .checked_sub(1)
            .and_then(|index| self.source.text.lines().nth(index))
        {
            let skipped = column.saturating_sub(CONTEXT);
            let quoted: String = quoted
                .chars()
                .skip(skipped)
                .take(2 * CONTEXT)
                .map(printable)
                .collect();
            let _ = write!(
                text,
                "\n{line:>5} | {quoted}\n      | {:>1$}",
                "^",
                column - skipped
            );
        }
        BadInput(text)
    }
}

#[derive(Default)]
pub(crate) struct Problems(Vec<(Place, String)>);

impl Problems {
    pub fn add(&mut self, place: &Place, message: impl Into<String>) {
        let message = message.into();
        // A range or a default would otherwise repeat one mistake for each member.
        let is_repeat = |(other, said): &(Place, String)| {
            (other.line, other.column, said) == (place.line, place.column, &message)
                && other.is_in_same_source(place)
        };
        if !self.is_full() && !self.0.iter().any(is_repeat) {
            self.0.push((place.clone(), message));
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether looking for more is a waste of time.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_SHOWN
    }

    pub fn into_result(mut self) -> Result<(), BadInput> {
        self.0
            .sort_by_key(|(place, _)| (place.source.name.clone(), place.line, place.column));
        let mut shown: Vec<_> = self
            .0
            .iter()
            .map(|(place, message)| place.mistake(message).0)
            .collect();
        match shown.len() {
            0 => return Ok(()),
            1 => {}
            MOST_SHOWN => shown.push(format!("stopped after {MOST_SHOWN} mistakes")),
            count => shown.push(format!("{count} mistakes")),
        }
        Err(BadInput(shown.join("\n")))
    }
}
