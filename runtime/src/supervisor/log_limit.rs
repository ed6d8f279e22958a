//! Keeps the logs of a lab's programs from filling the machine. By default they are in memory.
//!
//! Programs append to their log directly, so they neither block on a pipe nor lose their last words
//! in one. A thread is woken by their writes, and cuts the middle out of a log that has grown too
//! long.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use testbed_labfile::incident::Incident;
use testbed_units::Bytes;

use super::journal::Journal;
use super::threads::{keep_running, lock};
use crate::linux::process;

/// The time between two looks, in which the fastest writer adds some tens of megabytes.
const REST: Duration = Duration::from_millis(10);
/// How much of a log's end stays when it is cut.
const KEPT_END: u64 = 64 << 10;

pub struct LogLimit {
    limit: Bytes,
    inotify: Inotify,
    logs: Mutex<HashMap<WatchDescriptor, WatchedLog>>,
    journal: Journal,
}

struct WatchedLog {
    name: String,
    file: File,
}

impl LogLimit {
    /// `limit` is for each log.
    pub fn start(limit: Bytes, journal: Journal) -> Result<Arc<Self>> {
        let this = Arc::new(Self {
            limit,
            inotify: Inotify::init(InitFlags::IN_CLOEXEC).context("watch the lab's logs")?,
            logs: Mutex::default(),
            journal,
        });
        let shared = this.clone();
        keep_running("logs", move || shared.enforce())?;
        Ok(this)
    }

    /// `file` must be open for reading and appending.
    pub fn watch(&self, name: &str, file: &File) -> Result<()> {
        // The file's name could lead to another file by now.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut logs = lock(&self.logs);
        let watch = self.inotify.add_watch(&*path, AddWatchFlags::IN_MODIFY);
        let log = WatchedLog {
            name: name.into(),
            file: file.try_clone()?,
        };
        logs.insert(watch.context("watch a log")?, log);
        Ok(())
    }

    fn enforce(&self) -> Result<()> {
        process::make_thread_punctual();
        loop {
            match self.inotify.read_events() {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            // The kernel drops events when there are many, so all logs are looked at.
            for log in lock(&self.logs).values() {
                match cut_if_too_long(&log.file, self.limit) {
                    Ok(false) => {}
                    Ok(true) => self.journal.note_once(Incident::LogCut {
                        name: log.name.clone(),
                        limit: self.limit,
                    }),
                    Err(error) => tracing::warn!(log = log.name, %error, "cannot cut a log"),
                }
            }
            std::thread::sleep(REST);
        }
    }
}

/// Leaves the first half of what is allowed, a line that marks the cut, and the end.
fn cut_if_too_long(mut file: &File, limit: Bytes) -> io::Result<bool> {
    let length = file.metadata()?.len();
    if length <= limit.0 {
        return Ok(false);
    }
    let mut end = vec![0; KEPT_END.min(limit.0 / 4) as usize];
    let start_of_end = length - end.len() as u64;
    file.read_exact_at(&mut end, start_of_end)?;
    file.set_len(limit.0 / 2)?;

    let mark = format!("\ntestbed: this log grew past {limit}, and was cut here\n");
    file.write_all(&[mark.as_bytes(), &end].concat())?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_start_and_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("h1.log");
        let text = format!("first\n{}last\n", "middle\n".repeat(1000));
        std::fs::write(&path, &text).unwrap();
        let file = File::options().read(true).append(true).open(&path).unwrap();

        assert!(!cut_if_too_long(&file, Bytes(text.len() as u64)).unwrap());
        assert!(cut_if_too_long(&file, Bytes(1000)).unwrap());
        let kept = std::fs::read_to_string(&path).unwrap();
        assert!(kept.len() < 1000);
        assert!(kept.starts_with("first\n") && kept.ends_with("last\n"));
        assert!(kept.contains("this log grew past 1 kB, and was cut here"));
    }
}
