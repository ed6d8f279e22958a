//! What has to be known of a framework to predict its shuffle.

use std::path::Path;

use testbed_units::{Bytes, JobId, ShuffleNews};

/// With this much room for each, the IDs stay below 2^53, and so exact in any script's JSON.
const JOBS_PER_NAME: usize = 1_000_000;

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
    /// The number of the map's attempt, if its output is fetched only once that has been chosen.
    pub attempt: Option<u32>,
    /// The port from which it is served.
    pub port: u16,
    /// The bytes that each partition takes on the wire.
    pub sizes: Vec<Bytes>,
}

/// Reads a framework's files. They are handed in, and anything may be in them. What is not
/// understood gives nothing, so an unknown version is not predicted, but does no harm.
pub trait Framework {
    /// `None` for a file that is of no interest.
    fn kind_of(&self, path: &Path) -> Option<FileKind>;

    /// The lines of each log come in order, and before the indexes that were written after them.
    fn read_log_line(&mut self, log: &Path, line: &str) -> Vec<ShuffleNews>;

    /// A file that is still being written gives `None`. It is handed in again when it is closed.
    fn read_index(&self, path: &Path, content: &[u8]) -> Option<MapOutput>;

    /// The port on which the shuffle is fetched by HTTP, if it is.
    fn http_port(&self) -> Option<u16> {
        None
    }

    /// The job that a request to that port is for. `target` is its path and the start of its query.
    fn job_of_request(&self, _target: &str) -> Option<JobId> {
        None
    }

    /// The log's folder has been deleted.
    fn forget_log(&mut self, log: &Path);
}

/// A framework counts its jobs anew within each cluster or application, whose `name` has the time
/// of its start.
pub(super) fn job_id(name: &str, number: u32) -> JobId {
    let first = crc32fast::hash(name.as_bytes()) as usize * JOBS_PER_NAME;
    JobId(first + number as usize)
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
