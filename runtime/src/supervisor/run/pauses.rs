//! Notices when the whole lab stands still, as under SIGSTOP or in a paused VM.
//!
//! A thread does nothing but sleep for a moment, over and over. If it wakes much too late, nothing
//! else can have run either. The monitor could not tell, since a sample may wait for a lock.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use testbed_labfile::incident::Incident;
use testbed_units::Moment;

use crate::linux::process;
use crate::supervisor::journal::Journal;

const PERIOD: Duration = Duration::from_millis(25);
/// Shorter delays are the scheduler's, and the verdict weighs them as a shortage of CPU.
const SHORTEST_PAUSE: Duration = Duration::from_millis(150);

pub struct PauseDetector {
    /// Dropping this stops the thread.
    keep_going: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl PauseDetector {
    pub fn start(journal: Journal) -> Result<Self> {
        let (keep_going, stop) = mpsc::channel();
        let mut last_awake = Moment::now();
        let watch = move || {
            process::make_thread_punctual();
            loop {
                let is_last = stop.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
                let now = Moment::now();
                let due = last_awake + PERIOD;
                if now.since(due) >= SHORTEST_PAUSE {
                    journal.note_at(Incident::Paused, due, Some(now));
                }
                if is_last {
                    return;
                }
                last_awake = now;
            }
        };
        let thread = std::thread::Builder::new().name("pauses".into());
        Ok(Self {
            keep_going,
            thread: thread.spawn(watch)?,
        })
    }

    /// On return, every pause so far is in the journal.
    pub fn stop(self) -> Result<()> {
        drop(self.keep_going);
        let ended = self.thread.join();
        ended.map_err(|_| anyhow!("the watch for pauses failed"))
    }
}
