//! Keeps account of how much map output this host has for each other host, and of how much it has
//! served. The log's lines and the servers' answers are handed in.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use anyhow::Result;
use testbed_units::{Announcement, Bytes, Flow, JobId};

use super::log_line::LogLine;

pub(super) const SHUFFLE_PORT: u16 = 50060;

/// What the log does not say, and Hadoop's servers have to be asked.
pub trait Api {
    /// The host of each of a job's reducers, or `None` for one that has not been started.
    fn reducer_hosts(&mut self, job: JobId) -> impl Future<Output = Result<Vec<Option<Ipv4Addr>>>>;

    /// How much of a map's output is for one reducer.
    fn partition_size(&mut self, map: &str, reducer: usize) -> impl Future<Output = Result<Bytes>>;
}

#[derive(Default)]
struct Job {
    /// The attempts that have finished on this host.
    finished_maps: Vec<String>,
    /// Where each reducer runs, once it has been started.
    reducer_hosts: Vec<Option<Ipv4Addr>>,
    /// For each reducer, how many of `finished_maps` have been added to its host's [`Volume`].
    counted_maps: BTreeMap<usize, usize>,
    /// This job's part of the volume for each host.
    volumes: BTreeMap<Ipv4Addr, Volume>,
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

impl Volume {
    fn produce(&mut self, bytes: Bytes) {
        self.produced = Bytes(self.produced.0.saturating_add(bytes.0));
    }

    fn serve(&mut self, bytes: Bytes) {
        self.served = Bytes(self.served.0.saturating_add(bytes.0));
    }

    fn outstanding(&self) -> Bytes {
        self.produced.saturating_sub(self.served)
    }
}

pub struct Accounts {
    address: Ipv4Addr,
    jobs: BTreeMap<JobId, Job>,
    /// The jobs that have map outputs which are not in the volumes yet.
    uncounted_jobs: BTreeSet<JobId>,
    volumes: BTreeMap<Ipv4Addr, Volume>,
    /// The hosts whose volume has changed since it was last announced.
    changed_hosts: BTreeSet<Ipv4Addr>,
    /// The same for each job's part.
    changed_parts: BTreeSet<(JobId, Ipv4Addr)>,
}

impl Accounts {
    /// The accounts of the host that has `address`.
    pub fn new(address: Ipv4Addr) -> Self {
        Self {
            address,
            jobs: BTreeMap::new(),
            uncounted_jobs: BTreeSet::new(),
            volumes: BTreeMap::new(),
            changed_hosts: BTreeSet::new(),
            changed_parts: BTreeSet::new(),
        }
    }

    /// Takes in a line of the log. If that tells of a transfer's start or end, this announces it.
    pub fn note_line(&mut self, line: &str) -> Option<Announcement> {
        match LogLine::parse(line)? {
            LogLine::MapDone { job, attempt } => {
                let finished_maps = &mut self.jobs.entry(job).or_default().finished_maps;
                finished_maps.push(attempt.into());
                self.uncounted_jobs.insert(job);
                None
            }
            LogLine::Served { job, flow, bytes } => {
                let host = flow.destination;
                self.volumes.entry(host).or_default().serve(bytes);
                self.changed_hosts.insert(host);
                let parts = &mut self.jobs.entry(job).or_default().volumes;
                parts.entry(host).or_default().serve(bytes);
                self.changed_parts.insert((job, host));
                Some(Announcement::Ended(flow))
            }
            LogLine::Receiving(flow) => Some(Announcement::Started(flow)),
            LogLine::Received(flow) => Some(Announcement::Ended(flow)),
        }
    }

    /// Whether [`Self::count_outputs`] has anything to ask.
    pub fn has_uncounted_outputs(&self) -> bool {
        !self.uncounted_jobs.is_empty()
    }

    /// Adds the new map outputs to the volumes of the hosts where their reducers run.
    pub async fn count_outputs(&mut self, api: &mut impl Api) -> Result<()> {
        for job in std::mem::take(&mut self.uncounted_jobs) {
            self.count_partitions(job, api).await?;
        }
        Ok(())
    }

    /// Announces each volume that has changed since the last call.
    pub fn take_changed_volumes(&mut self) -> Vec<Announcement> {
        let hosts = std::mem::take(&mut self.changed_hosts);
        hosts.iter().map(|&host| self.expected_by(host)).collect()
    }

    /// Announces each job's part of a volume that has changed since the last call.
    pub fn take_changed_volumes_of_jobs(&mut self) -> Vec<Announcement> {
        let mut announcements = Vec::new();
        for (job, host) in std::mem::take(&mut self.changed_parts) {
            announcements.push(Announcement::ExpectedOfJob {
                job,
                flow: self.service_for(host),
                outstanding: self.jobs[&job].volumes[&host].outstanding(),
            });
        }
        announcements
    }

    async fn count_partitions(&mut self, job_number: JobId, api: &mut impl Api) -> Result<()> {
        let job = self.jobs.entry(job_number).or_default();
        if job.reducer_hosts.is_empty() || job.has_unstarted_reducers() {
            job.reducer_hosts = api.reducer_hosts(job_number).await?;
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
                let size = api.partition_size(map, reducer).await?;
                self.volumes.entry(host).or_default().produce(size);
                job.volumes.entry(host).or_default().produce(size);
                self.changed_parts.insert((job_number, host));
                self.changed_hosts.insert(host);
            }
        }
        Ok(())
    }

    fn expected_by(&self, host: Ipv4Addr) -> Announcement {
        let volume = &self.volumes[&host];
        Announcement::Expected {
            flow: self.service_for(host),
            total: volume.produced,
            outstanding: volume.outstanding(),
        }
    }

    /// All that this host's shuffle server sends to `host`, whichever port the reducers call from.
    fn service_for(&self, host: Ipv4Addr) -> Flow {
        Flow::tcp((self.address, SHUFFLE_PORT), (host, 0)).with_any_destination_port()
    }
}
