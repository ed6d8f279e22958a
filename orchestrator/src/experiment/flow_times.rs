//! Each counted flow's time and slowdown, and the metrics that follow from them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use testbed_labfile::metric::{
    CARRIED_LOAD, FAIRNESS, MEAN_FLOW_SECONDS, MEAN_SLOWDOWN, P99_FLOW_SECONDS, P99_SLOWDOWN,
    P99_SMALL_FLOW_SECONDS,
};
use testbed_labfile::{BestPaths, Lab, LinkId, Precision};
use testbed_results::statistics::{Estimate, fairness, percentile};
use testbed_results::tables::FlowRow;
use testbed_runtime::recording::{Recording, Sample};
use testbed_units::{Bytes, HostId, Moment};
use testbed_workloads::flows::alone::time_alone;
use testbed_workloads::flows::{Flows, SMALL_FLOW};
use testbed_workloads::work_log::{Purpose, Transfer};

use super::clock::{RunClock, rounded};
use super::path_names::PathNames;
use super::prediction::TransferOutcome;

#[derive(Default)]
pub(super) struct FlowTimes {
    /// In the order of arrival.
    pub rows: Vec<FlowRow>,
    pub metrics: BTreeMap<String, f64>,
    /// The mean share of a flow's time that the emulation itself may have added.
    pub latency_share: f64,
}

impl FlowTimes {
    /// `outcomes` has one entry for each transfer of the recording.
    pub fn of(
        lab: &Lab,
        clock: RunClock,
        recording: &Recording,
        outcomes: &[TransferOutcome],
    ) -> Self {
        let Some(flows) = lab.flows() else {
            return Self::default();
        };
        let transfers = &recording.work_log.transfers;
        let mut in_order = Vec::from_iter(0..transfers.len());
        in_order.sort_by_key(|&index| transfers[index].task.index);

        let mut paths = Paths::new(lab, flows);
        let has_floor = bursts_can_run_ahead(lab);
        let mut times = Self::default();
        let mut excesses = Vec::new();
        for index in in_order {
            let transfer = &transfers[index];
            let taken = outcomes[index].path(recording, index);
            let taken = taken.filter(|_| !outcomes[index].was_moved);
            let links = taken.map(|path| paths.names.links(Some(transfer.source), path));
            let alone = paths.time_alone(transfer, links);
            let measured = lab
                .speed
                .emulated_time(transfer.ended.since(transfer.started));
            if transfer.purpose == Purpose::Probe {
                excesses.push(measured.saturating_sub(alone));
            } else if transfer.purpose == Purpose::Traffic {
                let time = if has_floor {
                    measured.max(alone)
                } else {
                    measured
                };
                times.rows.push(FlowRow {
                    flow: times.rows.len() + 1,
                    source: lab.hosts[transfer.source.0].name.clone(),
                    destination: lab.hosts[transfer.destination.0].name.clone(),
                    bytes: transfer.bytes,
                    start_seconds: clock.seconds(transfer.started),
                    seconds: rounded(time.as_secs_f64()),
                    alone_seconds: rounded(alone.as_secs_f64()),
                    slowdown: (!alone.is_zero()).then(|| rounded(time.div_duration_f64(alone))),
                });
            }
        }
        times.weigh_latency(excesses);
        times.add_metrics(flows);
        let carried = carried_load(lab, flows, recording);
        times
            .metrics
            .extend(carried.map(|it| (CARRIED_LOAD.into(), rounded(it))));
        times
    }

    /// `excesses` are the times by which the probes were slower than their paths.
    fn weigh_latency(&mut self, mut excesses: Vec<Duration>) {
        excesses.sort();
        let latency = excesses
            .get(excesses.len() / 2)
            .copied()
            .unwrap_or_default();
        let share_of = |row: &FlowRow| (latency.as_secs_f64() / row.seconds).min(1.0);
        self.latency_share = mean(self.rows.iter().map(share_of)).unwrap_or_default();
    }

    fn add_metrics(&mut self, flows: &Flows) {
        let seconds = || self.rows.iter().map(|row| row.seconds);
        let slowdowns = || self.rows.iter().filter_map(|row| row.slowdown);
        let small = SMALL_FLOW.part(flows.size_scale);
        let small_flows = self.rows.iter().filter(|row| row.bytes <= small);
        let shares_of_path = Vec::from_iter(slowdowns().map(f64::recip));
        for (name, figure) in [
            (MEAN_FLOW_SECONDS, mean(seconds())),
            (P99_FLOW_SECONDS, p99(seconds())),
            (
                P99_SMALL_FLOW_SECONDS,
                p99(small_flows.map(|row| row.seconds)),
            ),
            (MEAN_SLOWDOWN, mean(slowdowns())),
            (P99_SLOWDOWN, p99(slowdowns())),
            (FAIRNESS, fairness(&shares_of_path)),
        ] {
            self.metrics
                .extend(figure.map(|it| (name.into(), rounded(it))));
        }
    }
}

/// A token bucket that has been idle lets a burst pass at once, which no real link does. Where the
/// links never change, the time alone is then the better figure.
fn bursts_can_run_ahead(lab: &Lab) -> bool {
    let mut events = lab.events.iter();
    let links_change = events.any(|event| !event.action.link_changes(lab).is_empty());
    let has_jitter = lab
        .links
        .iter()
        .flat_map(|it| it.shapes)
        .any(|it| !it.jitter.is_zero());
    lab.precision == Precision::Burst && !links_change && !has_jitter && lab.traces.is_empty()
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    Estimate::of(values).map(|estimate| estimate.mean)
}

fn p99(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    percentile(&values, 99)
}

struct Paths<'a> {
    lab: &'a Lab,
    names: PathNames<'a>,
    best: HashMap<HostId, BestPaths>,
    payload: Bytes,
}

impl<'a> Paths<'a> {
    fn new(lab: &'a Lab, flows: &Flows) -> Self {
        Self {
            lab,
            names: PathNames::of(lab),
            best: HashMap::new(),
            payload: lab.receivers_of(flows).payload,
        }
    }

    /// A flow that has had no one known path is set against the best.
    fn time_alone(&mut self, transfer: &Transfer, taken: Option<Vec<LinkId>>) -> Duration {
        let source = transfer.source;
        let links = taken.filter(|links| !links.is_empty()).unwrap_or_else(|| {
            let best = self.best.entry(source);
            let best = best.or_insert_with(|| BestPaths::from_host(self.lab, source));
            best.to(transfer.destination)
        });
        time_alone(
            &self.lab.wires_along(source, &links),
            transfer.bytes,
            self.payload,
        )
    }
}

/// What the receivers' links have counted while the counted flows arrived, as a share of their
/// rates.
fn carried_load(lab: &Lab, flows: &Flows, recording: &Recording) -> Option<f64> {
    let transfers = recording.work_log.transfers.iter();
    let counted = transfers.filter(|it| it.purpose == Purpose::Traffic);
    let first = counted.clone().map(|it| it.started).min()?;
    let last = counted.map(|it| it.started).max()?;

    let wires = flows.to.iter().filter_map(|&host| lab.wire_into(host));
    let wires = Vec::from_iter(wires.map(|(link, end)| 2 * link.0 + end));
    let sent_in = |sample: &Sample| wires.iter().map(|&it| sample.wires[it].sent).sum::<Bytes>();
    let samples = &recording.observations.samples;
    let up_to = |moment: Moment| samples.partition_point(|sample| sample.at <= moment);
    let before = samples.get(up_to(first).saturating_sub(1))?;
    let after = samples.get(up_to(last)).or(samples.last())?;

    let time = lab.speed.emulated_time(after.at.since(before.at));
    let sent = sent_in(after).saturating_sub(sent_in(before));
    let capacity = lab.receivers_of(flows).capacity();
    (!time.is_zero()).then(|| capacity.time_for(sent).div_duration_f64(time))
}
