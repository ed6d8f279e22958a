//! Locks between the processes that write to one folder. The kernel frees them when a process
//! dies. Not every shared file system has locks, so the callers go on without one that fails.

use std::fs::File;
use std::path::Path;

use crate::files;

const LOCKS_FOLDER: &str = ".locks";

/// Opens the file that stands for the lock `name`, without taking the lock.
pub(super) fn open(folder: &Path, name: &str) -> Option<File> {
    let path = files::subfolder(folder, LOCKS_FOLDER).ok()?.join(name);
    files::create_once(&path, b"").ok()?;
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    // NFS locks a file only if it is open for the matching kind of access.
    File::options().read(true).write(true).open(path).ok()
}
