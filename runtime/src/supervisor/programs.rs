//! Command lines of the lab's file, and their logs.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use testbed_labfile::OwnRouting;

use super::fail;
use crate::linux::children;
use crate::protocol::Options;
use crate::registry::LabFolder;

/// A shell that runs `line` and prints to the log of that name, and that log with its path.
pub(super) fn shell(
    line: &str,
    log_name: &str,
    options: &Options,
    folder: &LabFolder,
) -> Result<(Command, File, PathBuf)> {
    let logs = options.logs.clone().unwrap_or(folder.host_logs());
    let path = logs.join(format!("{log_name}.log"));
    // The folder may be another user's, who could have left a link there.
    let open = || {
        File::options()
            .create(true)
            .append(true)
            .custom_flags(libc::O_NOFOLLOW)
            .open(&path)
    };
    let log = fs::create_dir_all(&logs)
        .and_then(|()| open())
        .with_context(|| format!("open {}", path.display()))?;
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", line])
        .current_dir(&options.working_folder);
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log.try_clone()?);
    Ok((command, log, path))
}

/// Starts a lab's own script or controller in the calling thread's namespace. When it ends, so does the lab.
pub(super) fn start_routing(
    routing: &OwnRouting,
    talk: Option<UnixStream>,
    options: &Options,
    folder: &LabFolder,
) -> Result<()> {
    let OwnRouting {
        name,
        command: line,
        ..
    } = routing.clone();
    let (mut command, _, log) = shell(&line, &format!("routing+{name}"), options, folder)?;
    if let Some(talk) = talk {
        command
            .stdin(OwnedFd::from(talk.try_clone()?))
            .stdout(OwnedFd::from(talk));
    }
    crate::linux::signals::unblock_for(&mut command);
    let on_exit = move |code| {
        fail(&format!(
            "the routing {name}, `{line}`, ended with code {code}{}; --logs DIR keeps all that it printed",
            last_line(&log)
        ))
    };
    children::spawn(&mut command, on_exit)
        .map(drop)
        .with_context(|| format!("start the routing {}", routing.name))
}

/// The end of a log as the end of a sentence, or nothing if it is empty.
pub(super) fn last_line(log: &Path) -> String {
    let mut tail = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // A shorter file is read from its start.
        let _ = file.seek(SeekFrom::End(-1000));
        let _ = file.take(1000).read_to_end(&mut tail);
    }
    let text = String::from_utf8_lossy(&tail);
    text.trim()
        .lines()
        .next_back()
        .map_or(String::new(), |line| {
            format!(" after saying {:?}", line.trim())
        })
}
