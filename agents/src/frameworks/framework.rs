//! What has to be known of a framework to predict its shuffle.

use std::path::Path;

use testbed_units::{Bytes, Fetch, JobId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Log,
    Index,
}

/// What one map has left on this host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapOutput {
    pub job: JobId,
    /// The map's number in its job, if that is known.
    pub map: Option<u32>,
    /// The port from which it is served.
    pub port: u16,
    /// The bytes that each partition takes on the wire.
    pub sizes: Vec<Bytes>,
}

/// Reads a framework's files. They are handed in, and anything may be in them. What is not
/// understood gives `None`, so an unknown version is not predicted, but does no harm.
pub trait Framework {
    /// `None` for a file that is of no interest.
    fn kind_of(&self, path: &Path) -> Option<FileKind>;

    /// The lines of each log come in order, and before the indexes that were written after them.
    fn read_log_line(&mut self, log: &Path, line: &str) -> Option<Fetch>;

    /// A file that is still being written gives `None`. It is handed in again when it is closed.
    fn read_index(&self, path: &Path, content: &[u8]) -> Option<MapOutput>;

    /// The log has been deleted.
    fn forget_log(&mut self, log: &Path);
}

/// The name of the file (0), of its folder (1), of that one's folder (2), and so on.
pub(super) fn name_above(path: &Path, levels: usize) -> Option<&str> {
    path.ancestors().nth(levels)?.file_name()?.to_str()
}

/// What follows the first `marker` in `text`.
pub(super) fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    Some(text.split_once(marker)?.1)
}

/// The number with which `text` starts.
pub(super) fn leading_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    let digits = text.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}
