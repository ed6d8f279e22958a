//! Joins the map outputs of this host with the fetches of all hosts. Each pair of the two that fit
//! is something that this host will have to send.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use testbed_units::{Bytes, Fetch, Flow, JobId, ShuffleNews};

use super::framework::MapOutput;
use crate::volumes::{Demand, Forecast};

/// Past either limit, the jobs that were heard of longest ago are forgotten.
const MOST_JOBS: usize = 1000;
/// This counts the partitions of all outputs, and the fetches that wait for later maps.
const MOST_ENTRIES: usize = 20_000_000;

#[derive(Default)]
struct Job {
    /// The outputs are kept by the path of their index.
    outputs: BTreeMap<PathBuf, MapOutput>,
    /// Those of attempts that have not been chosen, and may never be.
    unchosen: BTreeMap<PathBuf, MapOutput>,
    /// The fetches that also take the maps which are yet to end, by their first partition. A
    /// reducer that is tried again takes the place of its earlier attempt.
    waiting: BTreeMap<u32, Fetch>,
    /// The flows of the demands that have not been withdrawn.
    demanded: BTreeSet<Flow>,
    entry_count: usize,
    /// The value of [`Outputs::news_count`] when the job was last heard of.
    last_news: u64,
}

impl Job {
    fn note_demands(&mut self, demands: Vec<Demand>, forecasts: &mut Vec<Forecast>) {
        for demand in demands {
            self.demanded.insert(demand.flow);
            forecasts.push(Forecast::Demand(demand));
        }
    }

    /// Lets the waiting fetches, and all later ones, take from `output` of the host at `address`.
    fn offer(
        &mut self,
        index: PathBuf,
        output: MapOutput,
        address: Ipv4Addr,
        forecasts: &mut Vec<Forecast>,
    ) {
        let fetches = self.waiting.values();
        let demands = fetches.filter_map(|fetch| demand(address, &output, fetch));
        self.note_demands(demands.collect(), forecasts);
        self.outputs.insert(index, output);
    }

    /// Withdraws the demands for one host, or else all.
    fn withdraw(&mut self, job: JobId, host: Option<Ipv4Addr>, forecasts: &mut Vec<Forecast>) {
        let is_meant = |flow: &Flow| host.is_none_or(|host| flow.destination == host);
        for flow in self.demanded.extract_if(.., is_meant) {
            forecasts.push(Forecast::Withdrawal { job, flow });
        }
    }
}

pub struct Outputs {
    address: Ipv4Addr,
    jobs: BTreeMap<JobId, Job>,
    news_count: u64,
    forecasts: Vec<Forecast>,
}

impl Outputs {
    /// For the host that has `address`.
    pub fn new(address: Ipv4Addr) -> Self {
        Self {
            address,
            jobs: BTreeMap::new(),
            news_count: 0,
            forecasts: Vec::new(),
        }
    }

    /// An index that has been added before adds nothing.
    pub fn add_output(&mut self, index: &Path, output: MapOutput) {
        self.make_room();
        let job = self.jobs.entry(output.job).or_default();
        job.last_news = self.news_count;
        if job.outputs.contains_key(index) || job.unchosen.contains_key(index) {
            return;
        }
        job.entry_count += output.sizes.len();
        if output.attempt.is_some() {
            job.unchosen.insert(index.into(), output);
        } else {
            job.offer(index.into(), output, self.address, &mut self.forecasts);
        }
    }

    pub fn hear(&mut self, news: ShuffleNews) {
        match news {
            ShuffleNews::Fetch(fetch) => self.add_fetch(fetch),
            ShuffleNews::FetchesEnded { job, host } => self.end_fetches(job, host),
            ShuffleNews::AttemptChosen { job, map, attempt } => self.choose(job, map, attempt),
            ShuffleNews::Replica(flow) => {
                if flow.source == self.address && flow.destination != self.address {
                    self.forecasts.push(Forecast::Replica(flow));
                }
            }
        }
    }

    fn add_fetch(&mut self, fetch: Fetch) {
        self.make_room();
        let job = self.jobs.entry(fetch.job).or_default();
        job.last_news = self.news_count;
        let outputs = job.outputs.values();
        let demands = outputs.filter_map(|output| demand(self.address, output, &fetch));
        job.note_demands(demands.collect(), &mut self.forecasts);
        if fetch.maps.is_none() && job.waiting.insert(fetch.partitions.start, fetch).is_none() {
            job.entry_count += 1;
        }
    }

    fn end_fetches(&mut self, id: JobId, host: Ipv4Addr) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return;
        };
        let ended = job.waiting.extract_if(.., |_, fetch| fetch.host == host);
        job.entry_count -= ended.count();
        job.withdraw(id, Some(host), &mut self.forecasts);
    }

    /// Any earlier choice for the map has been lost, and is fetched no more.
    fn choose(&mut self, id: JobId, map: u32, attempt: u32) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return;
        };
        let is_lost =
            |_: &PathBuf, it: &mut MapOutput| it.map == Some(map) && it.attempt != Some(attempt);
        for (_, lost) in job.outputs.extract_if(.., is_lost) {
            job.entry_count -= lost.sizes.len();
        }
        let is_chosen =
            |_: &PathBuf, it: &mut MapOutput| it.map == Some(map) && it.attempt == Some(attempt);
        let chosen = job.unchosen.extract_if(.., is_chosen).next();
        if let Some((index, output)) = chosen {
            job.offer(index, output, self.address, &mut self.forecasts);
        }
    }

    /// For outputs that are so old that the news of their choice has been missed.
    pub fn choose_all(&mut self) {
        for job in self.jobs.values_mut() {
            job.outputs.append(&mut job.unchosen);
        }
    }

    /// The index has been deleted. Once all of a job's are, it has nothing more to send.
    pub fn remove_output(&mut self, index: &Path) {
        for (&id, job) in &mut self.jobs {
            if let Some(output) = job.unchosen.remove(index) {
                job.entry_count -= output.sizes.len();
            }
            if let Some(output) = job.outputs.remove(index) {
                job.entry_count -= output.sizes.len();
                if job.outputs.is_empty() {
                    job.withdraw(id, None, &mut self.forecasts);
                }
            }
        }
    }

    /// All that has followed from the calls since the last one of this.
    pub fn take_forecasts(&mut self) -> Vec<Forecast> {
        std::mem::take(&mut self.forecasts)
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.values().all(|job| job.outputs.is_empty())
    }

    /// Counts one more piece of news, and forgets old jobs if there is no room for it.
    fn make_room(&mut self) {
        self.news_count += 1;
        while self.is_full() {
            let oldest = self.jobs.iter_mut().min_by_key(|(_, job)| job.last_news);
            let Some((&id, job)) = oldest else { break };
            job.withdraw(id, None, &mut self.forecasts);
            self.jobs.remove(&id);
        }
    }

    fn is_full(&self) -> bool {
        let entry_count: usize = self.jobs.values().map(|job| job.entry_count).sum();
        self.jobs.len() > MOST_JOBS || entry_count > MOST_ENTRIES
    }
}

/// What `fetch` takes of `output`, if that has to leave the host at `address`.
fn demand(address: Ipv4Addr, output: &MapOutput, fetch: &Fetch) -> Option<Demand> {
    if fetch.host == address {
        return None;
    }
    if let Some(wanted) = &fetch.maps
        && let Some(map) = output.map
        && !wanted.contains(&map)
    {
        return None;
    }
    let partitions = fetch.partitions.start as usize..fetch.partitions.end as usize;
    let sizes = output.sizes.get(partitions)?.iter();
    let bytes = sizes.fold(0, |sum: u64, size| sum.saturating_add(size.0));
    if bytes == 0 {
        return None;
    }
    Some(Demand {
        job: output.job,
        flow: Flow::tcp((address, output.port), (fetch.host, 0)).with_any_destination_port(),
        bytes: Bytes(bytes),
    })
}
