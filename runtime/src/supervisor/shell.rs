//! The command lines of a lab's file, and their logs.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::protocol::Options;
use crate::registry::LabFolder;

/// How much of a log's end is searched for its last line.
const TAIL_BYTES: u16 = 1000;

/// Where the lab's programs start, and where their output goes.
pub struct Shell {
    working_folder: PathBuf,
    log_folder: PathBuf,
}

pub struct Log {
    pub file: File,
    pub path: PathBuf,
}

impl Shell {
    pub fn new(options: &Options, folder: &LabFolder) -> Self {
        Self {
            working_folder: options.working_folder.clone(),
            log_folder: options.logs.clone().unwrap_or(folder.host_logs()),
        }
    }

    /// Opens a log for appending.
    pub fn open_log(&self, name: &str) -> Result<Log> {
        let path = self.log_folder.join(format!("{name}.log"));
        let mut options = File::options();
        options.create(true).append(true);
        // The folder may be another user's, who could have left a link there.
        options.custom_flags(libc::O_NOFOLLOW);
        let opened = fs::create_dir_all(&self.log_folder).and_then(|()| options.open(&path));
        let file = opened.with_context(|| format!("open {}", path.display()))?;
        Ok(Log { file, path })
    }

    /// A shell that runs `line`, and prints to `log`.
    pub fn command(&self, line: &str, log: &Log) -> Result<Command> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]);
        command.current_dir(&self.working_folder);
        command.stdin(Stdio::null());
        command.stdout(log.file.try_clone()?);
        command.stderr(log.file.try_clone()?);
        Ok(command)
    }
}

/// The end of a log as the end of a sentence, or nothing if the log is empty.
pub fn after_saying(log: &Path) -> String {
    let mut tail = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // A shorter file is read from its start.
        let _ = file.seek(SeekFrom::End(-i64::from(TAIL_BYTES)));
        let _ = file.take(TAIL_BYTES.into()).read_to_end(&mut tail);
    }
    match String::from_utf8_lossy(&tail).trim().lines().next_back() {
        Some(line) => format!(" after saying {:?}", line.trim()),
        None => String::new(),
    }
}
