//! The command lines of a lab's file, and their logs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt, fchown, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use testbed_units::{Bytes, Seed, SudoUser, quoted};

use super::journal::Journal;
use super::log_limit::LogLimit;
use super::threads::lock;
use crate::protocol::requests::Launch;

/// How much of a log's end is searched for its last line.
const TAIL_BYTES: u16 = 1000;
/// How much of a log's end an error quotes. A Java exception takes many lines.
const QUOTED_LINES: usize = 20;
const QUOTED_BYTES: u64 = 6000;
/// In the lab's own folder, which is in memory: the limit of one log, and of all hosts' together.
const LONGEST_LOG: Bytes = Bytes(16_000_000);
const LOGS_IN_MEMORY: Bytes = Bytes(512_000_000);
/// In the folder that `--logs` names.
const LONGEST_KEPT_LOG: Bytes = Bytes(64_000_000);

/// Where the lab's programs start, and where their output goes.
pub struct Shell {
    pub seed: Seed,
    working_folder: PathBuf,
    /// The lab's own folder of logs. It has a link to each log that is kept elsewhere.
    log_folder: PathBuf,
    /// The folder that `--logs` names.
    kept_folder: Option<PathBuf>,
    /// The most that one log may hold.
    longest_log: Bytes,
    /// Starts with the first log, so that a lab without programs has no thread for it.
    log_limit: Mutex<Option<Arc<LogLimit>>>,
    /// The logs so far, by their names.
    logs: Mutex<BTreeMap<String, (File, PathBuf)>>,
    journal: Journal,
}

pub struct Log {
    pub file: File,
    pub path: PathBuf,
    /// The length that it had when it was opened. Several commands may print to one log.
    pub start: u64,
}

impl Log {
    /// The last `most` bytes that have been added since it was opened.
    pub fn tail(&self, most: u64) -> Vec<u8> {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        self.read_from(self.start.max(length.saturating_sub(most)))
    }

    /// All from `position` to the end. A log that has been cut meanwhile gives nothing.
    pub fn read_from(&self, position: u64) -> Vec<u8> {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; length.saturating_sub(position) as usize];
        match self.file.read_exact_at(&mut bytes, position) {
            Ok(()) => bytes,
            Err(_) => Vec::new(),
        }
    }

    /// Its end, to be put after an error's first line. This is empty if nothing has been printed.
    pub fn final_lines(&self) -> String {
        let tail = self.tail(QUOTED_BYTES);
        let text = String::from_utf8_lossy(&tail);
        let lines: Vec<&str> = text.trim_end().lines().collect();
        let mut quoted = String::new();
        for line in &lines[lines.len().saturating_sub(QUOTED_LINES)..] {
            quoted += "\n  > ";
            quoted += &line.replace(char::is_control, " ");
        }
        quoted
    }
}

impl Shell {
    pub fn new(launch: &Launch, journal: Journal) -> Self {
        let options = &launch.options;
        let share_of_memory = Bytes(LOGS_IN_MEMORY.0 / launch.lab.hosts.len().max(1) as u64);
        let longest_log = match options.logs {
            Some(_) => LONGEST_KEPT_LOG,
            None => share_of_memory.min(LONGEST_LOG),
        };
        Self {
            seed: options.seed,
            working_folder: options.working_folder.clone(),
            log_folder: launch.folder.host_logs(),
            kept_folder: options.logs.clone(),
            longest_log,
            log_limit: Mutex::default(),
            logs: Mutex::default(),
            journal,
        }
    }

    /// Opens a program's log for appending, and keeps it from growing without end.
    pub fn open_log(&self, name: &str) -> Result<Log> {
        let log = self.open_unwatched_log(name)?;
        self.limit_log(name, &log.file)?;
        Ok(log)
    }

    pub fn working_folder(&self) -> &Path {
        &self.working_folder
    }

    /// This may start a thread, which a process must not have until it has its namespaces.
    pub fn limit_log(&self, name: &str, file: &File) -> Result<()> {
        let mut started = lock(&self.log_limit);
        let limit = match &*started {
            Some(limit) => limit,
            None => started.insert(LogLimit::start(self.longest_log, self.journal.clone())?),
        };
        limit.watch(name, file)
    }

    pub fn open_unwatched_log(&self, name: &str) -> Result<Log> {
        let mut logs = lock(&self.logs);
        let (file, path) = match logs.entry(name.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.create_log(name)?),
        };
        Ok(Log {
            file: file.try_clone()?,
            path: path.clone(),
            start: file.metadata()?.len(),
        })
    }

    fn create_log(&self, name: &str) -> Result<(File, PathBuf)> {
        let folder = self.kept_folder.as_ref().unwrap_or(&self.log_folder);
        let created = create_folder(folder).and_then(|()| create_unused(folder, name));
        let context = || format!("create the log of {name} in {}", folder.display());
        let (file, path) = created.with_context(context)?;
        if self.kept_folder.is_some() {
            fs::create_dir_all(&self.log_folder)?;
            symlink(&path, self.log_folder.join(format!("{name}.log")))?;
        }
        Ok((file, path))
    }

    /// A shell that runs `line`, and prints to `log`.
    pub fn command(&self, line: &str, log: &File) -> Result<Command> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]);
        command.current_dir(&self.working_folder);
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?);
        command.stderr(log.try_clone()?);
        Ok(command)
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        create_folder(parent)?;
    }
    match fs::create_dir(path) {
        Ok(()) => give_to_sudo_user(&open_no_link(path, File::options().read(true))?),
        // Another lab may log to the same folder.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// A file that is there already is never touched. After `h1.log` come `h1.2.log`, `h1.3.log` and so
/// on.
fn create_unused(folder: &Path, name: &str) -> io::Result<(File, PathBuf)> {
    let mut path = folder.join(format!("{name}.log"));
    let mut number = 1;
    loop {
        match File::options()
            .read(true)
            .append(true)
            .create_new(true)
            .open(&path)
        {
            Ok(file) => {
                give_to_sudo_user(&file);
                return Ok((file, path));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(error),
        }
        path = folder.join(format!("{name}.{number}.log"));
    }
}

/// The folder may be another user's, who could have left a link there.
fn open_no_link(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    match options.custom_flags(libc::O_NOFOLLOW).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => Err(io::Error::other(
            "it is a symbolic link, which is not followed",
        )),
        opened => opened,
    }
}

/// Without root, and on file systems that have no owners, this does nothing.
fn give_to_sudo_user(file: &File) {
    let SudoUser { user, group } = SudoUser::of_this_process();
    let _ = fchown(file, user, group);
}

/// The end of a log as the end of a sentence, or nothing if the log is empty.
pub fn after_saying(log: &Path) -> String {
    match last_line(log) {
        Some(line) => format!(" after saying {line}", line = quoted(&line)),
        None => String::new(),
    }
}

pub fn last_line(log: &Path) -> Option<String> {
    let mut tail = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // A shorter file is read from its start.
        let _ = file.seek(SeekFrom::End(-i64::from(TAIL_BYTES)));
        let _ = file.take(TAIL_BYTES.into()).read_to_end(&mut tail);
    }
    let text = String::from_utf8_lossy(&tail);
    Some(text.trim().lines().next_back()?.trim().into())
}
