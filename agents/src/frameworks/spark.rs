//! Spark's files. Each shuffle counts as a job.
//!
//! An executor logs to `stderr`, in a folder of its own inside its application's. The line that
//! says which partitions a task fetches is at the level DEBUG, so `log4j2.properties` has to ask
//! for it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use testbed_units::{Bytes, Fetch, JobId};

use super::framework::{FileKind, Framework, MapOutput, after, leading_number, name_above};

/// A job's number is its application's times this, plus its shuffle's.
const SHUFFLES_PER_APPLICATION: usize = 1_000_000;
/// An index is read moments after its task has started, so only the latest tasks are remembered.
const MOST_TASKS: usize = 10_000;
const BLOCK_FOLDER_PREFIX: &str = "blockmgr-";

pub struct Spark {
    address: Ipv4Addr,
    /// The executors on this host, by the path of their log.
    executors: BTreeMap<PathBuf, Executor>,
}

/// What an executor's log has said of it.
#[derive(Default)]
struct Executor {
    /// The names of the folders in which it keeps its maps' output.
    block_folders: Vec<String>,
    port: Option<u16>,
    /// An index is named after its task's ID, but a fetch names maps by their number in the stage.
    numbers_of_tasks: BTreeMap<u64, u32>,
}

impl Spark {
    /// For the host that has `address`.
    pub fn new(address: Ipv4Addr) -> Self {
        Self {
            address,
            executors: BTreeMap::new(),
        }
    }

    /// `text` is like `0, mappers 0-4, partitions 2-3`, and starts with the shuffle's number.
    fn fetch_in(&self, log: &Path, text: &str) -> Option<Fetch> {
        Some(Fetch {
            job: job_of(log, leading_number(text)?)?,
            maps: Some(range(after(text, "mappers ")?)?),
            partitions: range(after(text, "partitions ")?)?,
            host: self.address,
        })
    }
}

impl Executor {
    fn read(&mut self, line: &str) -> Option<()> {
        if let Some(text) = after(line, "Running task ") {
            let id = leading_number(after(text, "(TID ")?)?;
            self.numbers_of_tasks.insert(id, leading_number(text)?);
            if self.numbers_of_tasks.len() > MOST_TASKS {
                self.numbers_of_tasks.pop_first();
            }
        } else if let Some(text) = after(line, "NettyBlockTransferService' on port ") {
            self.port = leading_number(text);
        } else if let Some(path) = after(line, "Created local directory at ") {
            let (_, end) = path.rsplit_once(BLOCK_FOLDER_PREFIX)?;
            let id = end
                .split(|c: char| !c.is_ascii_hexdigit() && c != '-')
                .next()?;
            self.block_folders
                .push(format!("{BLOCK_FOLDER_PREFIX}{id}"));
        }
        Some(())
    }
}

impl Framework for Spark {
    fn kind_of(&self, path: &Path) -> Option<FileKind> {
        if name_above(path, 0)? == "stderr" {
            return application_of(path).map(|_| FileKind::Log);
        }
        shuffle_and_task(path).map(|_| FileKind::Index)
    }

    fn read_log_line(&mut self, log: &Path, line: &str) -> Option<Fetch> {
        if let Some(text) = after(line, "Convert map statuses for shuffle ") {
            return self.fetch_in(log, text);
        }
        self.executors.entry(log.into()).or_default().read(line);
        None
    }

    fn read_index(&self, path: &Path, content: &[u8]) -> Option<MapOutput> {
        let (shuffle, task) = shuffle_and_task(path)?;
        let block_folder = name_above(path, 2)?;
        let mut executors = self.executors.iter();
        let (log, executor) =
            executors.find(|(_, it)| it.block_folders.iter().any(|own| own == block_folder))?;
        Some(MapOutput {
            job: job_of(log, shuffle)?,
            map: executor.numbers_of_tasks.get(&task).copied(),
            port: executor.port?,
            sizes: partition_sizes(content)?,
        })
    }

    fn forget_log(&mut self, log: &Path) {
        self.executors.remove(log);
    }
}

/// The 3 of `app-20260101120000-0003/1/stderr`.
fn application_of(log: &Path) -> Option<usize> {
    let name = name_above(log, 2)?.strip_prefix("app-")?;
    let (_, number) = name.rsplit_once('-')?;
    number.parse().ok()
}

fn job_of(log: &Path, shuffle: usize) -> Option<JobId> {
    let first = application_of(log)?.checked_mul(SHUFFLES_PER_APPLICATION)?;
    first.checked_add(shuffle).map(JobId)
}

/// The 2 and the 17 of `shuffle_2_17_0.index`.
fn shuffle_and_task(path: &Path) -> Option<(usize, u64)> {
    let name = name_above(path, 0)?.strip_prefix("shuffle_")?;
    let (shuffle, task) = name.strip_suffix("_0.index")?.split_once('_')?;
    Some((shuffle.parse().ok()?, task.parse().ok()?))
}

/// Reads the `2-5` at the start of `text`. The 5 is not part of the range.
fn range(text: &str) -> Option<Range<u32>> {
    let (start, end) = text.split_once('-')?;
    Some(start.parse().ok()?..leading_number(end)?)
}

/// An index has the offset at which each partition starts, and then the end of the last.
fn partition_sizes(index: &[u8]) -> Option<Vec<Bytes>> {
    let (offsets, []) = index.as_chunks::<8>() else {
        return None;
    };
    if offsets.len() < 2 || offsets[0] != [0; 8] {
        return None;
    }
    let mut sizes = Vec::new();
    for &[start, end] in offsets.array_windows() {
        let size = u64::from_be_bytes(end).checked_sub(u64::from_be_bytes(start))?;
        sizes.push(Bytes(size));
    }
    Some(sizes)
}
