//! Keeps account of how much map output this host has for each other host, and of how much it has
//! served. The log's lines and the servers' answers are handed in.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use anyhow::Result;
use serde::Deserialize;
use testbed_units::{Announcement, Bytes, Flow, JobId};

use super::log_line::LogLine;

pub(super) const SHUFFLE_PORT: u16 = 50060;

/// An attempt at a reducer that is fetching.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Fetcher {
    pub reducer: usize,
    pub attempt: u32,
    pub host: Ipv4Addr,
}

/// What the job tracker says of a job.
#[derive(Clone, Default, Deserialize)]
pub struct JobStatus {
    pub fetchers: Vec<Fetcher>,
    pub former_fetchers: Vec<Fetcher>,
    /// How many reducers have had no attempt yet.
    pub unstarted: usize,
    pub is_done: bool,
}

/// What the log does not say, and Hadoop's servers have to be asked.
pub trait Api {
    fn job_status(&mut self, job: JobId) -> impl Future<Output = Result<JobStatus>>;

    /// How much of a map's output is for one reducer.
    fn partition_size(&mut self, map: &str, reducer: usize) -> impl Future<Output = Result<Bytes>>;
}

#[derive(Default)]
struct Job {
    /// The attempts that have finished on this host.
    finished_maps: Vec<String>,
    /// `None` until the tracker has been asked.
    status: Option<JobStatus>,
    /// Whether an attempt has failed, so that reducers may come and go.
    is_unsettled: bool,
    /// For each fetcher, its partitions of those of `finished_maps` that are in the volumes.
    counted: BTreeMap<Fetcher, Vec<Bytes>>,
    /// This job's part of the volume for each host.
    volumes: BTreeMap<Ipv4Addr, Volume>,
    /// Each map's part of that.
    volumes_of_maps: BTreeMap<String, BTreeMap<Ipv4Addr, Volume>>,
}

impl Job {
    fn may_get_other_fetchers(&self) -> bool {
        let status = self.status.as_ref();
        status.is_none_or(|status| status.unstarted > 0 || (self.is_unsettled && !status.is_done))
    }
}

/// The map output that this host has for the reducers of one other host.
#[derive(Clone, Copy, Default)]
struct Volume {
    produced: Bytes,
    served: Bytes,
    /// What will not be served after all.
    withdrawn: Bytes,
}

impl Volume {
    fn outstanding(&self) -> Bytes {
        let unserved = self.produced.saturating_sub(self.served);
        unserved.saturating_sub(self.withdrawn)
    }
}

/// A log may have any number in it.
fn add(total: &mut Bytes, more: Bytes) {
    *total = Bytes(total.0.saturating_add(more.0));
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
            LogLine::Served {
                job,
                attempt,
                flow,
                bytes,
            } => {
                self.serve(job, attempt, flow.destination, bytes);
                Some(Announcement::Ended(flow))
            }
            LogLine::Retried(job) => {
                self.unsettle(job);
                None
            }
            LogLine::Killed { job, attempt } => {
                self.unsettle(job);
                let volumes = self.jobs[&job].volumes_of_maps.get(attempt).cloned();
                for (host, volume) in volumes.unwrap_or_default() {
                    self.withdraw(job, attempt, host, volume.outstanding());
                }
                None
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

    fn unsettle(&mut self, job: JobId) {
        let account = self.jobs.entry(job).or_default();
        account.is_unsettled = true;
        account.status = None;
        self.uncounted_jobs.insert(job);
    }

    async fn count_partitions(&mut self, id: JobId, api: &mut impl Api) -> Result<()> {
        let job = self.jobs.entry(id).or_default();
        if job.may_get_other_fetchers() {
            job.status = Some(api.job_status(id).await?);
        }
        if job.may_get_other_fetchers() {
            self.uncounted_jobs.insert(id);
        }
        let status = job.status.clone().unwrap_or_default();
        let mut fetchers = status.fetchers;
        // In a job without failures, a reducer that no longer fetches has been served all.
        if !job.is_unsettled {
            fetchers.extend(status.former_fetchers);
        }
        fetchers.retain(|fetcher| fetcher.host != self.address);
        let maps = job.finished_maps.clone();

        let gone = job.counted.extract_if(.., |it, _| !fetchers.contains(it));
        for (fetcher, sizes) in Vec::from_iter(gone) {
            for (map, size) in maps.iter().zip(sizes) {
                self.withdraw(id, map, fetcher.host, size);
            }
        }
        for fetcher in fetchers {
            let job = self.jobs.entry(id).or_default();
            let mut sizes = job.counted.remove(&fetcher).unwrap_or_default();
            for map in &maps[sizes.len()..] {
                let size = api.partition_size(map, fetcher.reducer).await?;
                self.change(id, map, fetcher.host, |it| add(&mut it.produced, size));
                sizes.push(size);
            }
            let job = self.jobs.entry(id).or_default();
            job.counted.insert(fetcher, sizes);
        }
        Ok(())
    }

    fn volume_of_map(&mut self, job: JobId, map: &str, host: Ipv4Addr) -> &mut Volume {
        let maps = &mut self.jobs.entry(job).or_default().volumes_of_maps;
        maps.entry(map.into()).or_default().entry(host).or_default()
    }

    /// Makes the same change to a map's volume for `host`, to its job's, and to that of all jobs.
    fn change(&mut self, job: JobId, map: &str, host: Ipv4Addr, change: impl Fn(&mut Volume)) {
        change(self.volume_of_map(job, map, host));
        let parts = &mut self.jobs.entry(job).or_default().volumes;
        change(parts.entry(host).or_default());
        change(self.volumes.entry(host).or_default());
        self.changed_parts.insert((job, host));
        self.changed_hosts.insert(host);
    }

    /// The log does not say which of a host's reducers was served, so the wrong one's partition may
    /// have been withdrawn. That is put right here.
    fn serve(&mut self, job: JobId, map: &str, host: Ipv4Addr, bytes: Bytes) {
        let volume = *self.volume_of_map(job, map, host);
        let unexpected = bytes.saturating_sub(volume.outstanding());
        let wrongly_withdrawn = unexpected.min(volume.withdrawn);
        self.change(job, map, host, |volume| {
            add(&mut volume.served, bytes);
            volume.withdrawn = volume.withdrawn.saturating_sub(wrongly_withdrawn);
        });
    }

    /// Takes back a partition of this size, as far as it has not been served.
    fn withdraw(&mut self, job: JobId, map: &str, host: Ipv4Addr, size: Bytes) {
        let unserved = size.min(self.volume_of_map(job, map, host).outstanding());
        if unserved > Bytes(0) {
            self.change(job, map, host, |it| add(&mut it.withdrawn, unserved));
        }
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
