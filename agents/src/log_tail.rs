//! Follows a log that another process is writing, as `tail -F` does.
//!
//! Jobs write these files, and the agent may be root. So no link is followed, nothing but a regular
//! file is read, and the length of a line is limited.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

/// A longer line is handed on in pieces.
const LONGEST_LINE: usize = 64 << 10;

/// Cuts what is read into whole lines. What is not UTF-8 in them is replaced.
#[derive(Default)]
pub(crate) struct Lines {
    /// The start of a line whose end has not been written yet.
    unfinished: Vec<u8>,
}

impl Lines {
    /// Reads to the end. A source that would block fails with that error, and can be read again.
    pub fn read(&mut self, source: impl Read, mut on_line: impl FnMut(&str)) -> io::Result<()> {
        let mut reader = BufReader::new(source);
        loop {
            let room = (LONGEST_LINE - self.unfinished.len()) as u64;
            (&mut reader)
                .take(room)
                .read_until(b'\n', &mut self.unfinished)?;
            if !self.unfinished.ends_with(b"\n") && self.unfinished.len() < LONGEST_LINE {
                return Ok(());
            }
            on_line(&String::from_utf8_lossy(&self.unfinished));
            self.unfinished.clear();
        }
    }

    /// The last line, of a source that has ended without a line break.
    pub fn take_rest(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
    }
}

pub(crate) struct LogTail {
    path: PathBuf,
    /// Which file has been read, and how far.
    inode: u64,
    position: u64,
    /// While that file is open, its end can be read even after the log has been rolled.
    file: Option<File>,
    lines: Lines,
}

impl LogTail {
    pub fn of(path: &Path) -> Self {
        Self {
            path: path.into(),
            inode: 0,
            position: 0,
            file: None,
            lines: Lines::default(),
        }
    }

    /// Hands `on_line` each whole line that has been added. A log may be rolled in the middle of a
    /// line, which then goes on in the new file.
    pub fn read_new_lines(&mut self, mut on_line: impl FnMut(&str)) -> io::Result<()> {
        // By the time that there is a new file, the old one is complete.
        let current = open_regular(&self.path);
        if let Some(earlier) = self.file.take() {
            self.read_on(&earlier, &mut on_line)?;
        }
        let current = current?;
        self.read_on(&current, &mut on_line)?;
        self.file = Some(current);
        Ok(())
    }

    fn read_on(&mut self, mut file: &File, on_line: impl FnMut(&str)) -> io::Result<()> {
        let metadata = file.metadata()?;
        // A log that has been emptied or replaced starts again.
        if metadata.len() < self.position || metadata.ino() != self.inode {
            self.inode = metadata.ino();
            self.position = 0;
        }
        file.seek(SeekFrom::Start(self.position))?;
        self.lines.read(file, on_line)?;
        self.position = file.stream_position()?;
        Ok(())
    }

    /// Closes the file until the next reading.
    pub fn close(&mut self) {
        self.file = None;
    }
}

/// Opening a FIFO would otherwise wait for its writer.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK);
    let file = options.open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(
            ErrorKind::InvalidInput,
            "it is not a regular file",
        ));
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn new_lines(tail: &mut LogTail) -> Vec<String> {
        let mut lines = Vec::new();
        tail.read_new_lines(|line| lines.push(line.to_owned()))
            .unwrap();
        lines
    }

    #[test]
    fn lines_come_whole_whatever_their_bytes() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        let mut tail = LogTail::of(log.path());
        // The write ends in the middle of a letter.
        log.write_all(b"bad \xff\ncaf\xc3").unwrap();
        assert_eq!(new_lines(&mut tail), ["bad \u{fffd}\n"]);
        log.write_all(b"\xa9\n").unwrap();
        assert_eq!(new_lines(&mut tail), ["café\n"]);
        assert!(new_lines(&mut tail).is_empty());
    }

    #[test]
    fn a_log_that_is_replaced_or_emptied_is_read_from_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut tail = LogTail::of(&path);
        std::fs::write(&path, "one\n").unwrap();
        assert_eq!(new_lines(&mut tail), ["one\n"]);
        std::fs::rename(&path, folder.path().join("log.1")).unwrap();
        std::fs::write(&path, "longer\n").unwrap();
        assert_eq!(new_lines(&mut tail), ["longer\n"]);
        std::fs::write(&path, "two\n").unwrap();
        assert_eq!(new_lines(&mut tail), ["two\n"]);
    }

    #[test]
    fn nothing_is_lost_of_a_log_that_is_rolled_within_a_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut tail = LogTail::of(&path);
        let mut old = File::create(&path).unwrap();
        old.write_all(b"one\n").unwrap();
        assert_eq!(new_lines(&mut tail), ["one\n"]);
        old.write_all(b"two\nth").unwrap();
        std::fs::remove_file(&path).unwrap();
        std::fs::write(&path, "ree\n").unwrap();
        assert_eq!(new_lines(&mut tail), ["two\n", "three\n"]);
    }
}
