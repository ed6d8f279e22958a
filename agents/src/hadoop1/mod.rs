//! Predicts the built-in engine's transfers from what it shows anyone on the host, as Hadoop 1
//! does.
//!
//! - The log says which maps are done, which outputs have been served, which blocks are
//!   arriving, and which attempts have failed.
//! - The job tracker's HTTP API says where the reducers run.
//! - The shuffle server's own headers say how large each reducer's partition of an output is.
//! - The request that a reducer sends to the shuffle server says which job its connection is for.

mod accounts;
mod log_line;
mod log_watch;
mod servers;

use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{AnnounceMode, Announcement, Speed};

use crate::agent::Application;
use crate::announcer::Announcer;
use crate::log_tail::LogTail;
use crate::request_tap::RequestTap;
use accounts::SHUFFLE_PORT;
pub use accounts::{Accounts, Api, Fetcher, JobStatus};
pub use log_line::{LogLine, job_of_request};
use log_watch::LogWatch;
use servers::Servers;

/// How often to ask where reducers run, while some have not started. No log here tells of that.
const TRACKER_POLL_PERIOD: Duration = Duration::from_millis(100);

/// How often to look for requests while a server is being asked.
const REQUEST_POLL_PERIOD: Duration = Duration::from_millis(5);

pub struct Hadoop {
    speed: Speed,
    announcing: AnnounceMode,
    log: LogTail,
    log_watch: LogWatch,
    /// Requests are watched only for a routing that asks for jobs.
    requests: Option<RequestTap>,
    job_tracker: PathBuf,
    /// The connections are made when the first map is done.
    servers: Option<Servers>,
    accounts: Accounts,
}

impl Application for Hadoop {
    async fn look(&mut self, announcer: &mut Announcer) -> Result<()> {
        // The log is read first, so that the request of each transfer that it ends has been seen.
        let from_log = self.read_log().context("read the task tracker's log")?;
        let mut announcements = read_requests(&mut self.requests)?;
        announcements.extend(from_log);
        if self.has_sizes_to_ask_for() {
            announcer.announce(std::mem::take(&mut announcements))?;
            self.count_outputs(announcer)
                .await
                .context("ask for the sizes of map outputs")?;
        }
        announcements.extend(self.accounts.take_changed_volumes());
        announcements.extend(self.accounts.take_changed_volumes_of_jobs());
        announcer.announce(announcements)
    }

    fn wait_for_change(&mut self, _: &Announcer, mut timeout: Duration) -> Result<()> {
        if self.announcing == AnnounceMode::EachSecond {
            std::thread::sleep(self.speed.real_time(Duration::from_secs(1)));
            return Ok(());
        }
        if self.has_sizes_to_ask_for() {
            let tracker_period = self.speed.real_time(TRACKER_POLL_PERIOD);
            timeout = timeout.min(tracker_period.max(log_watch::POLL_PERIOD));
        }
        let requests = self.requests.as_ref().map(AsFd::as_fd);
        self.log_watch.wait(requests, timeout)
    }
}

impl Hadoop {
    /// Watches the host that has `address`, from inside its network namespace.
    pub fn new(
        address: Ipv4Addr,
        speed: Speed,
        announcing: AnnounceMode,
        log: &Path,
        job_tracker: PathBuf,
    ) -> Result<Self> {
        let mut requests = None;
        if announcing.tells_jobs() {
            requests = Some(RequestTap::open(SHUFFLE_PORT).context("watch the shuffle's port")?);
        }
        Ok(Self {
            speed,
            announcing,
            requests,
            log: LogTail::of(log),
            log_watch: LogWatch::of(log),
            job_tracker,
            servers: None,
            accounts: Accounts::new(address),
        })
    }

    fn has_sizes_to_ask_for(&self) -> bool {
        self.announcing.tells_sizes() && self.accounts.has_uncounted_outputs()
    }

    /// Reads the new lines of the log, and returns the starts and ends of transfers among them.
    fn read_log(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = Vec::new();
        let note_line = |line: &str| announcements.extend(self.accounts.note_line(line));
        self.log.read_new_lines(note_line)?;
        Ok(announcements)
    }

    /// A busy server may take long to answer, so requests are announced meanwhile.
    async fn count_outputs(&mut self, announcer: &mut Announcer) -> Result<()> {
        let servers = match &mut self.servers {
            Some(servers) => servers,
            None => {
                let servers = Servers::connect(&self.job_tracker).await?;
                self.servers.insert(servers)
            }
        };
        let mut counting = pin!(self.accounts.count_outputs(servers));
        if self.requests.is_none() {
            return counting.await;
        }
        loop {
            match tokio::time::timeout(REQUEST_POLL_PERIOD, &mut counting).await {
                Ok(outcome) => return outcome,
                Err(_) => announcer.announce(read_requests(&mut self.requests)?)?,
            }
        }
    }
}

/// Tells the job of each connection that has asked for a map's output since the last call.
fn read_requests(tap: &mut Option<RequestTap>) -> Result<Vec<Announcement>> {
    let Some(tap) = tap else {
        return Ok(Vec::new());
    };
    let mut announcements = Vec::new();
    for request in tap.take_requests().context("read the shuffle's requests")? {
        if let Some(job) = job_of_request(&request.target) {
            let flow = request.answer;
            announcements.push(Announcement::Serving { job, flow });
        }
    }
    Ok(announcements)
}
