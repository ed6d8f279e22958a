//! Predicts MapReduce's transfers from what Hadoop shows anyone on the host.
//!
//! - The log says which maps are done, which outputs have been served and which blocks are
//!   arriving.
//! - The job tracker's HTTP API says where the reducers run.
//! - The shuffle server's own headers say how large each reducer's partition of an output is.

mod accounts;
mod log_line;
mod servers;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{Announcement, Speed};

use crate::agent::Application;
use crate::log_tail::{self, LogTail};
pub use accounts::{Accounts, Api};
pub use log_line::LogLine;
use servers::Servers;

/// How often to ask where reducers run, while some have not started. No log here tells of that.
const TRACKER_POLL_PERIOD: Duration = Duration::from_millis(100);

pub struct Hadoop {
    speed: Speed,
    log: LogTail,
    job_tracker: PathBuf,
    /// The connections are made when the first map is done.
    servers: Option<Servers>,
    accounts: Accounts,
}

impl Application for Hadoop {
    async fn look(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = self.read_log().context("read the task tracker's log")?;
        if self.accounts.has_uncounted_outputs() {
            self.count_outputs()
                .await
                .context("ask for the sizes of map outputs")?;
        }
        announcements.extend(self.accounts.take_changed_volumes());
        Ok(announcements)
    }

    fn wait_for_change(&mut self, mut timeout: Duration) -> Result<()> {
        if self.accounts.has_uncounted_outputs() {
            let tracker_period = self.speed.real_time(TRACKER_POLL_PERIOD);
            timeout = timeout.min(tracker_period.max(log_tail::POLL_PERIOD));
        }
        self.log.wait_for_write(timeout)
    }
}

impl Hadoop {
    /// Watches the host that has `address`, from inside its network namespace.
    pub fn new(address: Ipv4Addr, speed: Speed, log: &Path, job_tracker: PathBuf) -> Result<Self> {
        Ok(Self {
            speed,
            log: LogTail::open(log)?,
            job_tracker,
            servers: None,
            accounts: Accounts::new(address),
        })
    }

    /// Reads the new lines of the log, and returns the starts and ends of transfers among them.
    fn read_log(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = Vec::new();
        while let Some(line) = self.log.next_line()? {
            announcements.extend(self.accounts.note_line(&line));
        }
        Ok(announcements)
    }

    async fn count_outputs(&mut self) -> Result<()> {
        let servers = match &mut self.servers {
            Some(servers) => servers,
            None => {
                let servers = Servers::connect(&self.job_tracker).await?;
                self.servers.insert(servers)
            }
        };
        self.accounts.count_outputs(servers).await
    }
}
