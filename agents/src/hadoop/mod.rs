//! Predicts MapReduce's transfers from what Hadoop shows anyone on the host.
//!
//! - The log says which maps are done, which outputs have been served and which blocks are
//!   arriving.
//! - The job tracker's HTTP API says where the reducers run.
//! - The shuffle server's own headers say how large each reducer's partition of an output is.

mod log_line;
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{Announcement, Bytes, Flow, Speed};

use crate::agent::Application;
use crate::log_tail::{self, LogTail};
pub use log_line::LogLine;
use servers::{SHUFFLE_PORT, Servers};

/// How often to ask where reducers run, while some have not started. No log here tells of that.
const TRACKER_POLL_PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Job {
    /// The attempts that have finished on this host.
    finished_maps: Vec<String>,
    /// Where each reducer runs, once it has been started.
    reducer_hosts: Vec<Option<Ipv4Addr>>,
    /// For each reducer, how many of `finished_maps` have been added to its host's [`Volume`].
    counted_maps: BTreeMap<usize, usize>,
}

impl Job {
    fn has_unstarted_reducers(&self) -> bool {
        self.reducer_hosts.contains(&None)
    }
}

/// The map output that this host has for the reducers of one other host.
#[derive(Default)]
struct Volume {
    produced: Bytes,
    served: Bytes,
}

pub struct Hadoop {
    address: Ipv4Addr,
    speed: Speed,
    log: LogTail,
    job_tracker: PathBuf,
    /// The connections are made when the first map is done.
    servers: Option<Servers>,
    jobs: BTreeMap<usize, Job>,
    /// The jobs that have map outputs which are not in the volumes yet.
    uncounted_jobs: BTreeSet<usize>,
    volumes: BTreeMap<Ipv4Addr, Volume>,
    /// The hosts whose volume has changed since it was last announced.
    changed_hosts: BTreeSet<Ipv4Addr>,
}

impl Application for Hadoop {
    async fn look(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = self.read_log().context("read the task tracker's log")?;
        for job in std::mem::take(&mut self.uncounted_jobs) {
            self.count_partitions(job)
                .await
                .context("ask for the sizes of map outputs")?;
        }
        for host in std::mem::take(&mut self.changed_hosts) {
            announcements.push(self.expected_by(host));
        }
        Ok(announcements)
    }

    fn wait_for_change(&mut self, mut timeout: Duration) -> Result<()> {
        if !self.uncounted_jobs.is_empty() {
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
            address,
            speed,
            log: LogTail::open(log)?,
            job_tracker,
            servers: None,
            jobs: BTreeMap::new(),
            uncounted_jobs: BTreeSet::new(),
            volumes: BTreeMap::new(),
            changed_hosts: BTreeSet::new(),
        })
    }

    /// Reads the new lines of the log, and returns the starts and ends of transfers among them.
    fn read_log(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = Vec::new();
        while let Some(line) = self.log.next_line()? {
            match LogLine::parse(line) {
                Some(LogLine::MapDone { job, attempt }) => {
                    let finished_maps = &mut self.jobs.entry(job).or_default().finished_maps;
                    finished_maps.push(attempt.into());
                    self.uncounted_jobs.insert(job);
                }
                Some(LogLine::Served(flow, bytes)) => {
                    self.volumes.entry(flow.destination).or_default().served += bytes;
                    self.changed_hosts.insert(flow.destination);
                    announcements.push(Announcement::Ended(flow));
                }
                Some(LogLine::Receiving(flow)) => announcements.push(Announcement::Started(flow)),
                Some(LogLine::Received(flow)) => announcements.push(Announcement::Ended(flow)),
                None => {}
            }
        }
        Ok(announcements)
    }

    /// Adds a job's new map outputs to the volumes of the hosts where its reducers run.
    async fn count_partitions(&mut self, job_number: usize) -> Result<()> {
        let servers = match &mut self.servers {
            Some(servers) => servers,
            None => {
                let servers = Servers::connect(&self.job_tracker).await?;
                self.servers.insert(servers)
            }
        };
        let job = self.jobs.entry(job_number).or_default();
        if job.reducer_hosts.is_empty() || job.has_unstarted_reducers() {
            job.reducer_hosts = servers.reducer_hosts(job_number).await?;
        }
        if job.has_unstarted_reducers() {
            self.uncounted_jobs.insert(job_number);
        }
        for (reducer, &host) in job.reducer_hosts.iter().enumerate() {
            let Some(host) = host else {
                continue;
            };
            if host == self.address {
                continue;
            }
            let counted = job.counted_maps.entry(reducer).or_default();
            let new_maps = &job.finished_maps[*counted..];
            *counted = job.finished_maps.len();
            for map in new_maps {
                let size = servers.partition_size(map, reducer).await?;
                self.volumes.entry(host).or_default().produced += size;
                self.changed_hosts.insert(host);
            }
        }
        Ok(())
    }

    /// What this host's shuffle server has for `host`, whichever port the reducers call from.
    fn expected_by(&self, host: Ipv4Addr) -> Announcement {
        let volume = &self.volumes[&host];
        Announcement::Expected {
            flow: Flow::tcp((self.address, SHUFFLE_PORT), (host, 0)).with_any_destination_port(),
            total: volume.produced,
            outstanding: volume.produced.saturating_sub(volume.served),
        }
    }
}
