//! What all that read a file of data have in common: finding it, its lines and fields, and scales.

use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use testbed_units::Share;

use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::Item;
use crate::limits;
use crate::problems::{Place, Source};
use crate::text_file::{read_text, without_byte_order_mark};

pub(super) const NO_OTHER_FILES: &str = "a saved lab cannot refer to another file";
pub(super) const SCALES: RangeInclusive<Share> = Share(0.0)..=Share(1000.0);

/// A line of a trace that is not blank.
pub(super) struct Line<'a> {
    pub place: Place,
    pub text: &'a str,
}

pub(super) fn lines_of(trace: &Rc<Source>) -> impl Iterator<Item = Line<'_>> {
    let numbered_lines = (1..).zip(trace.text.lines());
    let filled_lines = numbered_lines.filter(|(_, text)| !text.trim().is_empty());
    filled_lines.map(|(line, text)| Line {
        place: Place {
            source: trace.clone(),
            line,
            column: 1,
        },
        text,
    })
}

impl Line<'_> {
    /// The fields before any comment. Commas or semicolons part them, or else spaces do.
    pub fn fields(&self) -> Vec<&str> {
        let text = self.text.split('#').next().unwrap_or_default().trim();
        let Some(separator) = [';', ',', '\t'].into_iter().find(|&it| text.contains(it)) else {
            return text.split_whitespace().collect();
        };
        let fields = text.split(separator).map(|it| it.trim().trim_matches('"'));
        fields.filter(|field| !field.is_empty()).collect()
    }
}

/// Data that stands in the lab's own file, as it does in a saved lab.
pub(super) fn inline_source(item: &Item, text: String) -> Rc<Source> {
    let name = format!(
        "{}, in the data at line {}",
        item.place.source.name, item.place.line
    );
    Rc::new(Source { name, text })
}

/// The arrival of a job that comes so many scaled `seconds` after the first.
pub(super) fn arrival_after(seconds: f64) -> Parsed<Duration> {
    match Duration::try_from_secs_f64(seconds) {
        Ok(arrival) if arrival <= limits::RUN_TIME => Ok(arrival),
        _ => Err("the trace lasts over a week; lower time_scale".into()),
    }
}

/// The folder of the file in which `place` lies. A flag's is the working directory.
pub(super) fn folder_of(place: &Place) -> &Path {
    let working_directory = Path::new("");
    if place.line == 0 {
        return working_directory;
    }
    Path::new(&place.source.name)
        .parent()
        .unwrap_or(working_directory)
}

fn load(path: &Path) -> Parsed<Rc<Source>> {
    let text = read_text(path, limits::TRACE_SIZE)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if without_byte_order_mark(&text).trim().is_empty() {
        return Err(format!("the trace {} is empty", path.display()));
    }
    Ok(Rc::new(Source {
        name: path.display().to_string(),
        text: without_byte_order_mark(&text)
            .replace("\r\n", "\n")
            .replace('\r', "\n"),
    }))
}

impl Reader {
    pub(super) fn load_trace(&mut self, path: &Item) -> Option<Rc<Source>> {
        if !self.may_read_files {
            return self.ok_or_report(&path.place, Err(NO_OTHER_FILES.into()));
        }
        let folder = folder_of(&path.place);
        self.value(path, |name| load(&folder.join(name)))
    }

    pub(super) fn read_scale(&mut self, settings: &Item, key: &str) -> f64 {
        let scale = self.field(settings, key, |text| values::within(text, key, SCALES));
        scale.map_or(1.0, |share| share.0)
    }
}
