//! Strict priorities among jobs. They hold on wires and not on disks, so they are worked out on the
//! wires alone, and then give each flow a ceiling.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_units::{Bytes, JobProgress, QueueId};

use super::fluid::{Flow, Fluid, Usage};
use super::hardware::JobRanking;

/// A queue gets at least this share of a wire, as it does by its usual guarantee.
const LEAST_SPARE: f64 = 0.01;
/// The jobs are ranked anew at least this often, as often as the controller reads counters.
const REVIEW_SECONDS: f64 = 0.1;
/// Old jobs change places seldom, so their next review waits for this share of the youngest's age.
const REVIEW_SHARE_OF_AGE: f64 = 0.05;

/// The tag of a flow, with the job whose shuffle it is part of.
pub(super) struct Tagged<T> {
    pub tag: T,
    pub job: Option<usize>,
}

/// The bytes of one job's shuffle.
struct Account {
    /// When the first bytes were announced.
    opened_seconds: f64,
    announced: f64,
    /// The whole size of each flow that has started.
    started: f64,
}

/// What is left of one job's flows.
#[derive(Default)]
struct InFlight {
    bytes: f64,
    seconds_by_wire: BTreeMap<usize, f64>,
}

pub(super) struct Ceilings {
    /// For each flow, the most bytes a second that the queues leave it.
    pub rates: Vec<f64>,
    pub valid_seconds: f64,
}

pub(super) struct Priorities {
    wire_count: usize,
    accounts: BTreeMap<usize, Account>,
}

impl Priorities {
    pub fn new(wire_count: usize) -> Self {
        Self {
            wire_count,
            accounts: BTreeMap::new(),
        }
    }

    pub fn note_announced(&mut self, job: usize, bytes: Bytes, now_seconds: f64) {
        let account = self.accounts.entry(job).or_insert(Account {
            opened_seconds: now_seconds,
            announced: 0.0,
            started: 0.0,
        });
        account.announced += bytes.0 as f64;
    }

    pub fn note_started(&mut self, job: usize, bytes: f64) {
        if let Some(account) = self.accounts.get_mut(&job) {
            account.started += bytes;
        }
    }

    /// The flows of a job must have been announced.
    pub fn ceilings<T>(
        &self,
        flows: &[Flow<Tagged<T>>],
        ranking: &dyn JobRanking,
        now_seconds: f64,
    ) -> Ceilings {
        let sending = self.in_flight(flows);
        let mut progress = Vec::new();
        for (job, in_flight) in &sending {
            progress.push(self.accounts[job].progress(in_flight, now_seconds));
        }
        let queues: BTreeMap<usize, QueueId> =
            sending.into_keys().zip(ranking.queues(&progress)).collect();
        let queue_of = |flow: &Flow<Tagged<T>>| {
            let of_job = flow.tag.job.and_then(|job| queues.get(&job));
            of_job.copied().unwrap_or(QueueId::OF_OTHER_DATA)
        };

        let mut spare = vec![1.0; self.wire_count];
        let mut rates = vec![0.0; flows.len()];
        for queue in QueueId::all() {
            let is_in_queue = |&index: &usize| queue_of(&flows[index]) == queue;
            let members: Vec<usize> = (0..flows.len()).filter(is_in_queue).collect();
            self.serve_queue(flows, &members, &mut spare, &mut rates);
        }
        Ceilings {
            rates,
            valid_seconds: seconds_to_next_review(&progress),
        }
    }

    fn wires_of<T>(&self, flow: &Flow<T>) -> impl Iterator<Item = Usage> {
        let uses = flow.uses.iter().copied();
        uses.filter(|usage| usage.resource < self.wire_count)
    }

    fn in_flight<T>(&self, flows: &[Flow<Tagged<T>>]) -> BTreeMap<usize, InFlight> {
        let mut by_job: BTreeMap<usize, InFlight> = BTreeMap::new();
        for flow in flows {
            let Some(job) = flow.tag.job else {
                continue;
            };
            let in_flight = by_job.entry(job).or_default();
            in_flight.bytes += flow.bytes;
            for usage in self.wires_of(flow) {
                *in_flight.seconds_by_wire.entry(usage.resource).or_default() +=
                    flow.bytes * usage.cost;
            }
        }
        by_job
    }

    /// Shares the `spare` time of the wires fairly among the flows at the positions `members`.
    fn serve_queue<T>(
        &self,
        flows: &[Flow<T>],
        members: &[usize],
        spare: &mut [f64],
        rates: &mut [f64],
    ) {
        let mut queue = Fluid::new(vec![0.0; self.wire_count]);
        for &index in members {
            let flow = &flows[index];
            // A wire with half of its time left is like one that is half as quick.
            let uses = self.wires_of(flow).map(|usage| Usage {
                cost: usage.cost / spare[usage.resource].max(LEAST_SPARE),
                ..usage
            });
            queue.add(Flow {
                tag: (),
                bytes: flow.bytes,
                least_cost: flow.least_cost,
                uses: uses.collect(),
            });
        }
        for (&index, rate) in members.iter().zip(queue.rates()) {
            rates[index] = rate;
            for usage in self.wires_of(&flows[index]) {
                spare[usage.resource] -= usage.cost * rate;
            }
        }
    }
}

impl Account {
    /// The bytes that have not started are taken to load the wires as those in flight do.
    fn progress(&self, in_flight: &InFlight, now_seconds: f64) -> JobProgress {
        let sent = self.started - in_flight.bytes;
        let unsent = (self.announced - sent).max(in_flight.bytes);
        let busiest_wire = in_flight
            .seconds_by_wire
            .values()
            .copied()
            .fold(0.0, f64::max);
        JobProgress {
            age: Duration::from_secs_f64(now_seconds - self.opened_seconds),
            sent: Bytes(sent as u64),
            seconds_to_finish: busiest_wire * unsent / in_flight.bytes,
        }
    }
}

fn seconds_to_next_review(jobs: &[JobProgress]) -> f64 {
    match jobs.iter().map(|job| job.age).min() {
        Some(youngest) if jobs.len() > 1 => {
            REVIEW_SECONDS.max(youngest.as_secs_f64() * REVIEW_SHARE_OF_AGE)
        }
        _ => f64::MAX,
    }
}
