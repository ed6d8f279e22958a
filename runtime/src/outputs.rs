//! Reads what a lab's programs have left from outside, so that it outlasts a lab that has failed:
//! the ends of their logs, and `$TESTBED_OUT`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use testbed_units::Bytes;

use crate::registry::LabFolder;

/// How much of a log's end is read, and of all logs together.
const LONGEST_END: u64 = 1_000_000;
const ALL_ENDS: u64 = 64_000_000;
/// The limits of `$TESTBED_OUT`. Folders count as files.
const LARGEST_OUT: Bytes = Bytes(1_000_000_000);
const MOST_FILES: usize = 10_000;

/// The content of each file, by its path in the folder of a run.
pub type Outputs = BTreeMap<PathBuf, Vec<u8>>;

/// A log that is empty or cannot be read is left out.
pub(crate) fn add_logs(outputs: &mut Outputs, lab: &LabFolder) {
    let entries = fs::read_dir(lab.host_logs())
        .into_iter()
        .flatten()
        .flatten();
    let entries = Vec::from_iter(entries);
    let most = LONGEST_END.min(ALL_ENDS / entries.len().max(1) as u64);
    for entry in entries {
        // The lab's own link leads into the folder of `--logs`, where anything could be put.
        let path = entry.path().read_link().unwrap_or(entry.path());
        if let Ok(end) = end_of(&path, most)
            && !end.is_empty()
        {
            outputs.insert(Path::new("logs").join(entry.file_name()), end);
        }
    }
}

/// Only plain files are taken, so no link leads out of the folder.
pub(crate) fn add_out(outputs: &mut Outputs, lab: &LabFolder, supervisor: i32) -> Result<()> {
    let root = PathBuf::from(format!("/proc/{supervisor}/root"));
    let top = root.join(lab.out().strip_prefix("/")?);
    let mut room = LARGEST_OUT.0;
    let mut count = 0;
    let mut folders = vec![(top, PathBuf::from("out"))];
    while let Some((folder, saved_folder)) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            count += 1;
            ensure!(
                count <= MOST_FILES,
                "it is over the limit of {MOST_FILES} files"
            );
            let saved = saved_folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push((entry.path(), saved));
            } else if entry.file_type()?.is_file() {
                let size = entry.metadata()?.len();
                ensure!(size <= room, "it is over the limit of {LARGEST_OUT}");
                outputs.insert(saved, end_of(&entry.path(), room)?);
                room -= size;
            }
        }
    }
    Ok(())
}

fn end_of(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut file = File::options().read(true).custom_flags(flags).open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut end = Vec::new();
    file.take(most).read_to_end(&mut end)?;
    Ok(end)
}
