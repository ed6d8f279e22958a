//! What each flow of the workload `traffic` got over time, and how fair that was.

use std::collections::HashMap;

use testbed_labfile::{Lab, tiers};
use testbed_results::statistics::fairness;
use testbed_results::tables::ShareRow;
use testbed_runtime::recording::Recording;
use testbed_units::{HostId, Seed};
use testbed_workloads::Workload;
use testbed_workloads::patterns::LongFlow;
use testbed_workloads::work_log::Purpose;

use super::clock::{RunClock, SHORTEST_RUN_SECONDS, rounded};

/// The table cuts a run into about this many stretches, unless that would give too many rows.
const STRETCHES: usize = 60;
const MOST_ROWS: usize = 200_000;
/// Acknowledgements come in lumps, so a shorter stretch would show only those.
const SHORTEST_STRETCH_SECONDS: f64 = 0.2;

/// How a flow's bytes grew.
struct Course {
    flow: LongFlow,
    /// Seconds and bytes, from the flow's start to its end.
    points: Vec<(f64, f64)>,
}

impl Course {
    fn start(&self) -> f64 {
        self.flow.start.as_secs_f64()
    }

    fn end(&self) -> f64 {
        self.points.last().map_or(0.0, |&(seconds, _)| seconds)
    }

    fn bytes_by(&self, seconds: f64) -> f64 {
        let later = self.points.partition_point(|&(at, _)| at <= seconds);
        let (from, before) = self.points[later.saturating_sub(1)];
        match self.points.get(later) {
            Some(&(until, after)) if later > 0 => {
                before + (after - before) * (seconds - from) / (until - from)
            }
            _ => before,
        }
    }

    /// The throughput in the part of a stretch in which the flow runs, if there is one.
    fn bits_per_second(&self, [from, until]: [f64; 2]) -> Option<f64> {
        let from = from.max(self.start());
        let until = until.min(self.end());
        let bytes = self.bytes_by(until) - self.bytes_by(from);
        (until - from > SHORTEST_RUN_SECONDS).then(|| bytes * 8.0 / (until - from))
    }
}

#[derive(Default)]
pub(super) struct Shares {
    courses: Vec<Course>,
}

impl Shares {
    pub fn of(lab: &Lab, seed: Seed, clock: RunClock, recording: &Recording) -> Self {
        let Some(traffic) = lab.workload.as_ref().and_then(Workload::traffic) else {
            return Self::default();
        };
        let mut sampled: HashMap<(HostId, _, _), Vec<(f64, f64)>> = HashMap::new();
        for sample in &recording.observations.connections {
            let key = (
                sample.host,
                sample.flow.destination,
                sample.flow.destination_port,
            );
            let point = (clock.seconds(sample.at), sample.sent.0 as f64);
            sampled.entry(key).or_default().push(point);
        }
        let mut transfers = HashMap::new();
        for transfer in &recording.work_log.transfers {
            if transfer.purpose == Purpose::Traffic {
                transfers.insert(transfer.task.index, transfer);
            }
        }

        let mut courses = Vec::new();
        for (index, flow) in traffic
            .flows(&tiers::cluster(lab), seed)
            .into_iter()
            .enumerate()
        {
            let start = flow.start.as_secs_f64();
            let transfer = transfers.get(&index);
            let end = match (flow.amount.time(), transfer) {
                (Some(time), _) => start + time.as_secs_f64(),
                (None, Some(transfer)) => clock.seconds(transfer.ended),
                (None, None) => start,
            };
            let bytes = transfer.map_or(0.0, |it| it.bytes.0 as f64);
            let port = transfer.map(|it| it.destination_port);
            let seen = sampled.remove(&(flow.from, lab.hosts[flow.to.0].ip(), port));
            let mut points = vec![(start, 0.0)];
            for (seconds, sent) in seen.unwrap_or_default() {
                if start < seconds && seconds < end {
                    points.push((seconds, sent.min(bytes)));
                }
            }
            points.push((end, bytes));
            courses.push(Course { flow, points });
        }
        Self { courses }
    }

    /// The run, cut wherever the lab's file starts or ends a flow.
    fn periods(&self) -> Vec<[f64; 2]> {
        let mut cuts = vec![self.courses.iter().map(Course::end).fold(0.0, f64::max)];
        for course in &self.courses {
            cuts.push(course.start());
            cuts.extend(course.flow.amount.time().map(|_| course.end()));
        }
        cuts.sort_by(f64::total_cmp);
        cuts.dedup();
        cuts.array_windows().copied().collect()
    }

    /// Each flow that runs in the stretch, by its position, with its throughput.
    fn rates_in(&self, stretch: [f64; 2]) -> (Vec<usize>, Vec<f64>) {
        let courses = self.courses.iter().enumerate();
        courses
            .filter_map(|(index, it)| Some((index, it.bits_per_second(stretch)?)))
            .unzip()
    }

    /// The mean of Jain's index over the periods in which flows run together, by their lengths.
    pub fn fairness(&self) -> Option<f64> {
        let mut sum = 0.0;
        let mut seconds = 0.0;
        let mut of_lone_flows = None;
        for [from, until] in self.periods() {
            let (_, rates) = self.rates_in([from, until]);
            match fairness(&rates) {
                Some(index) if rates.len() > 1 => {
                    sum += index * (until - from);
                    seconds += until - from;
                }
                index => of_lone_flows = of_lone_flows.or(index),
            }
        }
        (seconds > 0.0)
            .then(|| rounded(sum / seconds))
            .or(of_lone_flows)
    }

    pub fn rows(&self, lab: &Lab) -> Vec<ShareRow> {
        let periods = self.periods();
        let end = periods.last().map_or(0.0, |&[_, until]| until);
        let count = (MOST_ROWS / self.courses.len().max(1)).clamp(1, STRETCHES);
        let length = (end / count as f64).max(SHORTEST_STRETCH_SECONDS);
        let mut rows = Vec::new();
        for [from, until] in periods {
            let parts = ((until - from) / length).round().max(1.0);
            let cut = |part: usize| from + (until - from) * part as f64 / parts;
            for part in 0..parts as usize {
                self.add_rows(&mut rows, lab, [cut(part), cut(part + 1)]);
            }
        }
        rows
    }

    fn add_rows(&self, rows: &mut Vec<ShareRow>, lab: &Lab, stretch: [f64; 2]) {
        let (positions, rates) = self.rates_in(stretch);
        let total: f64 = rates.iter().sum();
        let fairness = fairness(&rates).map(rounded);
        for (position, rate) in positions.into_iter().zip(rates) {
            let flow = self.courses[position].flow;
            rows.push(ShareRow {
                flow: position + 1,
                source: lab.hosts[flow.from.0].name.clone(),
                destination: lab.hosts[flow.to.0].name.clone(),
                start_seconds: rounded(stretch[0]),
                end_seconds: rounded(stretch[1]),
                bits_per_second: rate.round(),
                share: (total > 0.0).then(|| rounded(rate / total)),
                fairness,
            });
        }
    }
}
