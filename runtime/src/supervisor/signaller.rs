//! Stops, resumes and kills groups of the lab's processes on purpose.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::threads::lock;

/// A process cannot die while it waits for a slow disk.
const LONGEST_DEATH: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(2);

/// Each method is handed a function that finds the group's processes as they are just then.
#[derive(Default)]
pub struct Signaller {
    /// A process stays in here, since a watcher may report its stop late.
    ever_stopped: Mutex<BTreeSet<Pid>>,
}

impl Signaller {
    pub fn has_stopped(&self, process: Pid) -> bool {
        lock(&self.ever_stopped).contains(&process)
    }

    /// Returns the processes. It looks until it finds no more, since one may just have forked.
    pub fn stop(&self, find: impl Fn() -> Result<BTreeSet<Pid>>) -> Result<BTreeSet<Pid>> {
        let mut stopped = BTreeSet::new();
        loop {
            let new = &find()? - &stopped;
            if new.is_empty() {
                return Ok(stopped);
            }
            lock(&self.ever_stopped).extend(&new);
            send(&new, Signal::SIGSTOP);
            stopped.extend(new);
        }
    }

    pub fn resume(&self, find: impl Fn() -> Result<BTreeSet<Pid>>) -> Result<()> {
        send(&find()?, Signal::SIGCONT);
        Ok(())
    }

    /// All are stopped first, so that none sees another die.
    pub fn kill(&self, find: impl Fn() -> Result<BTreeSet<Pid>>) -> Result<()> {
        send(&self.stop(find)?, Signal::SIGKILL);
        Ok(())
    }

    /// What has been killed holds its ports and its locks until it is gone.
    pub fn wait_until_gone(&self, find: impl Fn() -> Result<BTreeSet<Pid>>) -> Result<()> {
        let start = Instant::now();
        while !find()?.is_empty() {
            ensure!(
                start.elapsed() < LONGEST_DEATH,
                "a killed process is still there after {LONGEST_DEATH:?}"
            );
            self.kill(&find)?;
            std::thread::sleep(POLL_PERIOD);
        }
        Ok(())
    }
}

fn send(processes: &BTreeSet<Pid>, signal: Signal) {
    for &process in processes {
        // It may have ended meanwhile.
        let _ = kill(process, signal);
    }
}
