//! Follows a log that another process is writing, as `tail -f` does.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

/// How often to read the log if the kernel cannot watch it.
pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(20);

pub(crate) struct LogTail {
    reader: BufReader<File>,
    /// The kernel may have no inotify instance to spare: each user gets only 128 by default.
    watch: Option<Inotify>,
    /// The line being read. It is incomplete if the log ended in the middle of it.
    line: Vec<u8>,
}

impl LogTail {
    pub fn open(path: &Path) -> Result<Self> {
        let watch = watch_for_writes(path).ok();
        Ok(Self {
            reader: BufReader::new(File::open(path)?),
            watch,
            line: Vec::new(),
        })
    }

    /// The next line, if all of it has been written yet. What is not UTF-8 in it is replaced.
    pub fn next_line(&mut self) -> Result<Option<Cow<'_, str>>> {
        if self.line.ends_with(b"\n") {
            self.line.clear();
        }
        self.reader.read_until(b'\n', &mut self.line)?;
        if !self.line.ends_with(b"\n") {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&self.line)))
    }

    /// Returns when the log has been written to, when `other` can be read, or after `timeout`.
    /// Without a watch, it returns after [`POLL_PERIOD`] at the latest.
    pub fn wait_for_write(&self, other: Option<BorrowedFd>, timeout: Duration) -> Result<()> {
        let readable = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut watched = Vec::from_iter(other.map(readable));
        let Some(watch) = &self.watch else {
            ppoll(&mut watched, Some(POLL_PERIOD.into()), None)?;
            return Ok(());
        };
        watched.insert(0, readable(watch.as_fd()));
        ppoll(&mut watched, Some(timeout.into()), None)?;
        if watched[0].any() == Some(true) {
            // Unread notifications would end the next wait at once.
            watch.read_events()?;
        }
        Ok(())
    }
}

fn watch_for_writes(path: &Path) -> nix::Result<Inotify> {
    let watch = Inotify::init(InitFlags::IN_NONBLOCK)?;
    watch.add_watch(path, AddWatchFlags::IN_MODIFY)?;
    Ok(watch)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn lines_come_whole_whatever_their_bytes() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        let mut tail = LogTail::open(log.path()).unwrap();
        // The write ends in the middle of a letter.
        log.write_all(b"bad \xff\ncaf\xc3").unwrap();
        assert_eq!(tail.next_line().unwrap().unwrap(), "bad \u{fffd}\n");
        assert_eq!(tail.next_line().unwrap(), None);

        log.write_all(b"\xa9\n").unwrap();
        assert_eq!(tail.next_line().unwrap().unwrap(), "café\n");
        assert_eq!(tail.next_line().unwrap(), None);
    }
}
