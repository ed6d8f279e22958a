//! The result of one run, as it is saved in `run.json`. Every field name here is a key or a column
//! that `docs/results.md` describes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use testbed_labfile::mechanisms::Mechanisms;
use testbed_labfile::metric::Metric;
use testbed_units::{Bytes, Seed, Speed};
use testbed_workloads::map_costs::MapCosts;

use crate::fidelity::Fidelity;
use crate::statistics::{Estimate, percentile};

/// The version of the layout of a folder of results, and of all files in it.
pub const FORMAT: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const MICROSECONDS_PER_SECOND: f64 = 1e6;
/// A lower speed has been seen to add a quarter to a program's CPU time. If that is under this
/// share of a run, the run changes by less than its noise.
const NEGLIGIBLE_CPU_SHARE: f64 = 0.1;

/// What one run measured, in emulated time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    pub format: u32,
    pub lab: String,
    /// The run's place in the sweep, from 1, and the swept values there.
    pub point: usize,
    pub values: BTreeMap<String, String>,
    pub routing: String,
    pub seed: Seed,
    pub speed: Speed,
    /// The time until the last job has ended.
    pub job_seconds: f64,
    /// These two are of the jobs' times from arrival to end. See [`Self::with_derived_figures`].
    pub mean_job_seconds: Option<f64>,
    pub p95_job_seconds: Option<f64>,
    /// The time until the last map has ended.
    pub map_stage_seconds: Option<f64>,
    /// The time from the start of the first shuffle transfer to the end of the last.
    pub shuffle_seconds: Option<f64>,
    /// The throughput of all flows or streams of a pattern together.
    pub bits_per_second: Option<f64>,
    /// The packets that TCP has sent again, on all hosts together.
    pub retransmitted_packets: Option<u64>,
    /// The CPU time of the user's own programs, on all hosts together.
    pub program_cpu_seconds: Option<f64>,
    /// Each metric that the run has, by its name.
    #[serde(default)]
    pub metrics: BTreeMap<String, f64>,
    pub jobs: Vec<JobTimes>,
    /// Only real records can be sorted. Of sized data, the amounts are checked.
    pub sorted: Option<bool>,
    pub bytes_checked: Option<bool>,
    /// Whether a command's `check` has succeeded, if it has one.
    pub check_passed: Option<bool>,
    /// What is wrong with the output.
    pub fault: Option<String>,
    /// The checksum of the input, in hexadecimal.
    pub checksum: Option<String>,
    pub fidelity: Fidelity,
    /// `None` for a routing that places no flows.
    pub prediction: Option<Prediction>,
    pub map_costs: Option<MapCosts>,
    pub mechanisms: Mechanisms,
    pub machine: Machine,
    pub notes: Vec<String>,
    /// The earlier attempts at this run, at higher speeds.
    #[serde(default)]
    pub discarded: Vec<DiscardedAttempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscardedAttempt {
    pub speed: Speed,
    pub job_seconds: f64,
    pub fidelity: Fidelity,
}

impl RunResult {
    /// Whether the run belongs in a mean.
    pub fn counts(&self) -> bool {
        self.fidelity.is_trusted() && self.fault.is_none()
    }

    /// Whether the run may only be compared with others of its own speed. The longer a program is
    /// paused for its quota, the more of its data leaves the processor's caches, and the more CPU
    /// time the same work takes.
    pub fn depends_on_speed(&self) -> bool {
        let cpu_seconds = self.program_cpu_seconds.unwrap_or_default();
        cpu_seconds > NEGLIGIBLE_CPU_SHARE * self.job_seconds
    }

    /// Takes the place of an earlier attempt at the same run.
    pub fn replace(&mut self, earlier: Self) {
        self.discarded = earlier.discarded;
        self.discarded.push(DiscardedAttempt {
            speed: earlier.speed,
            job_seconds: earlier.job_seconds,
            fidelity: earlier.fidelity,
        });
    }

    /// `None` if the run has not measured it.
    pub fn figure(&self, metric: Metric) -> Option<f64> {
        let mut with_keys = self.metrics_with_own_keys().into_iter();
        match with_keys.find(|(known, _)| known.name == metric.name) {
            Some((_, figure)) => figure,
            None => self.metrics.get(metric.name).copied(),
        }
    }

    /// These are saved beside `metrics` too, and older results have only that form.
    fn metrics_with_own_keys(&self) -> [(Metric<'static>, Option<f64>); 5] {
        let retransmitted = self.retransmitted_packets.map(|count| count as f64);
        [
            (Metric::JOB_TIME, Some(self.job_seconds)),
            (Metric::MEAN_JOB_TIME, self.mean_job_seconds),
            (Metric::P95_JOB_TIME, self.p95_job_seconds),
            (Metric::THROUGHPUT, self.bits_per_second),
            (Metric::RETRANSMITTED, retransmitted),
        ]
    }

    /// Works out the mean and the 95th percentile from `jobs`, and completes `metrics`.
    #[must_use]
    pub fn with_derived_figures(mut self) -> Self {
        let measures = JobMeasures::of(&self.jobs);
        self.mean_job_seconds = measures.map(|measures| measures.mean_seconds);
        self.p95_job_seconds = measures.map(|measures| measures.p95_seconds);
        for (metric, figure) in self.metrics_with_own_keys() {
            self.metrics
                .extend(figure.map(|it| (metric.name.into(), it)));
        }
        self
    }
}

/// Figures over the jobs' times from arrival to end.
#[derive(Clone, Copy, Debug)]
pub struct JobMeasures {
    pub mean_seconds: f64,
    pub p95_seconds: f64,
}

impl JobMeasures {
    /// `None` if there are no jobs.
    pub fn of(jobs: &[JobTimes]) -> Option<Self> {
        let times = sorted_seconds(jobs);
        Some(Self {
            mean_seconds: rounded(Estimate::of(times.iter().copied())?.mean),
            p95_seconds: percentile(&times, 95)?,
        })
    }
}

/// Each job's time from arrival to end, the shortest first.
pub(crate) fn sorted_seconds(jobs: &[JobTimes]) -> Vec<f64> {
    let mut times: Vec<f64> = jobs.iter().map(JobTimes::seconds).collect();
    times.sort_by(f64::total_cmp);
    times
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobTimes {
    pub arrival_seconds: f64,
    pub end_seconds: f64,
}

impl JobTimes {
    /// The time from arrival to end. A job with nothing to do may end a rounding error early.
    pub fn seconds(&self) -> f64 {
        rounded(self.end_seconds - self.arrival_seconds).max(0.0)
    }
}

/// Rounds seconds to the six decimals that the other times of a run have.
fn rounded(seconds: f64) -> f64 {
    (seconds * MICROSECONDS_PER_SECOND).round() / MICROSECONDS_PER_SECOND
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub testbed: String,
    pub kernel: String,
    pub cores: usize,
    /// When the run ended.
    pub date: String,
}

/// What a routing that places flows knew and did. Shares are of the shuffle's transfers between
/// racks, and are `None` if there were none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// The shares that an agent had announced before they started, and before they ended.
    pub detected_before_start: Option<f64>,
    pub detected_before_end: Option<f64>,
    /// The same for transfers of replicas, which nothing announces before they start.
    pub replicas_detected_before_end: Option<f64>,
    /// The share that was put on another path than the default routing's.
    pub rerouted: Option<f64>,
    /// The share of the bytes whose transfer had a confirmed path before it connected.
    pub share_placed_in_advance: Option<f64>,
    pub cross_rack_bytes: Bytes,
    /// All that the agents announced between different hosts, while the clock ran. This and the
    /// next two are `None` if the routing hears no sizes.
    pub announced_bytes: Option<Bytes>,
    /// The share of those bytes that were announced before they were sent.
    pub share_announced_before_sent: Option<f64>,
    /// The time from a transfer's announcement to its start. It is negative if that came first.
    pub median_lead_seconds: Option<f64>,
    /// What the switches counted on the rules for announced flows, with headers. This is a check
    /// on the figures above.
    pub bytes_counted_by_rules: Bytes,
    pub decisions: usize,
    /// The policy's own real time for one decision.
    pub median_decision_seconds: Option<f64>,
    pub p99_decision_seconds: Option<f64>,
    pub most_rules: usize,
    /// How often a flow went to a queue that is served sooner, which can reorder its packets.
    #[serde(default)]
    pub promotions: usize,
    pub cores_used_by_agents: f64,
}
