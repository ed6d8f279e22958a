//! Sets what the controller heard and did against what the workload really sent.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_controller::{History, Hop, Placement};
use testbed_labfile::{Lab, tiers};
use testbed_results::Prediction;
use testbed_runtime::recording::Recording;
use testbed_units::{Bytes, Flow, Moment, Share};
use testbed_workloads::work_log::{Purpose, Transfer, WorkLog};

use super::announced::{self, Announced, connection_of};
use super::clock::{SHORTEST_RUN_SECONDS, rounded};

/// Of what a real framework sends from its shuffle port, at least this is taken to be maps' output.
const LEAST_SHARE_OF_DATA: Share = Share(0.95);

/// What became of one transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TransferOutcome {
    /// When an agent had announced it.
    pub detected: Option<Moment>,
    /// When it was put on another path than the default one.
    pub rerouted: Option<Moment>,
    pub was_placed_in_advance: bool,
    /// The position of the last of the history's placements that held it.
    pub placement: Option<usize>,
    /// Whether it has had several.
    pub was_moved: bool,
}

impl TransferOutcome {
    /// The last path of the transfer at `index`. One that no placement held took that of the
    /// standing rules.
    pub fn path<'a>(&self, recording: &'a Recording, index: usize) -> Option<&'a [Hop]> {
        match self.placement {
            Some(placement) => Some(&recording.history.as_ref()?.placements[placement].path),
            None => recording.paths.get(index)?.as_deref(),
        }
    }

    fn was_detected_by(&self, deadline: Moment) -> bool {
        self.detected.is_some_and(|detected| detected <= deadline)
    }
}

/// The controller's placements, grouped by flow. Each list keeps the history's order.
#[derive(Default)]
struct HistoryByFlow<'a> {
    /// Only the placements that took effect are here.
    placements: BTreeMap<Flow, Vec<&'a Placement>>,
}

impl<'a> HistoryByFlow<'a> {
    fn of(history: &'a History) -> Self {
        let mut grouped = Self::default();
        for placement in &history.placements {
            if placement.effective.is_some() {
                let of_flow = grouped.placements.entry(placement.flow).or_default();
                of_flow.push(placement);
            }
        }
        grouped
    }

    /// The placements of `flow` that were in effect at some time during `transfer`.
    fn placements_during(&self, flow: Flow, transfer: &Transfer) -> &[&'a Placement] {
        let Some(placements) = self.placements.get(&flow) else {
            return &[];
        };
        let start = placements.partition_point(|placement| {
            placement
                .withdrawn
                .is_some_and(|withdrawn| withdrawn <= transfer.started)
        });
        let end =
            placements.partition_point(|placement| placement.effective < Some(transfer.ended));
        &placements[start..end.max(start)]
    }
}

/// The outcome of each transfer. An agent announces totals, so a transfer counts as announced once
/// the total covers it and all of its flow that started before it.
pub(super) fn outcomes(lab: &Lab, work_log: &WorkLog, history: &History) -> Vec<TransferOutcome> {
    let transfers = &work_log.transfers;
    let announced = Announced::during(work_log, history);
    let by_flow = HistoryByFlow::of(history);
    let mut start_order: Vec<usize> = (0..transfers.len()).collect();
    start_order.sort_by_key(|&index| transfers[index].started);

    let mut sent: BTreeMap<Flow, Bytes> = BTreeMap::new();
    let mut outcomes = vec![TransferOutcome::default(); transfers.len()];
    for index in start_order {
        let transfer = &transfers[index];
        let connection = connection_of(transfer, lab);
        let service = announced.service_of(connection);
        let announced_as = if transfer.purpose == Purpose::Shuffle {
            service
        } else {
            connection
        };
        let sent_so_far = sent.entry(announced_as).or_default();
        *sent_so_far += transfer.bytes;

        let outcome = &mut outcomes[index];
        outcome.detected = announced.when_reached(announced_as, without_headers(*sent_so_far, lab));

        // A connection's own rule wins over its service's.
        let mut placements = by_flow.placements_during(connection, transfer);
        if placements.is_empty() {
            placements = by_flow.placements_during(service, transfer);
        }
        outcome.was_moved = placements.len() > 1;
        if let Some(first) = placements.first() {
            outcome.was_placed_in_advance = first.effective <= Some(transfer.started);
        }
        if let Some(&last) = placements.last() {
            outcome.placement = history.placements.element_offset(last);
            if last.is_detour {
                outcome.rerouted = last.effective;
            }
        }
    }
    outcomes
}

/// Other applications' transfers are counted at their sockets, so they include their own headers.
fn without_headers(sent: Bytes, lab: &Lab) -> Bytes {
    if lab.has_socket_agents() {
        sent.part(LEAST_SHARE_OF_DATA)
    } else {
        sent
    }
}

/// Counts of the transfers of one purpose that went from one rack to another.
#[derive(Default)]
struct CrossRackTally {
    transfers: usize,
    detected_before_start: usize,
    detected_before_end: usize,
    rerouted: usize,
    bytes: Bytes,
    bytes_placed_in_advance: Bytes,
    /// For each announced transfer, the real seconds from its announcement to its start.
    leads: Vec<f64>,
}

impl CrossRackTally {
    fn add(&mut self, transfer: &Transfer, outcome: &TransferOutcome) {
        self.transfers += 1;
        self.bytes += transfer.bytes;
        if outcome.was_detected_by(transfer.started) {
            self.detected_before_start += 1;
        }
        if outcome.was_detected_by(transfer.ended) {
            self.detected_before_end += 1;
        }
        if let Some(detected) = outcome.detected {
            let early = transfer.started.since(detected).as_secs_f64();
            let late = detected.since(transfer.started).as_secs_f64();
            self.leads.push(early - late);
        }
        if outcome.rerouted.is_some() {
            self.rerouted += 1;
        }
        if outcome.was_placed_in_advance {
            self.bytes_placed_in_advance += transfer.bytes;
        }
    }

    fn share_of_transfers(&self, count: usize) -> Option<f64> {
        if self.transfers == 0 {
            return None;
        }
        Some(count as f64 / self.transfers as f64)
    }

    fn share_of_bytes(&self, bytes: Bytes) -> Option<f64> {
        if self.bytes.0 == 0 {
            return None;
        }
        Some(bytes.0 as f64 / self.bytes.0 as f64)
    }
}

pub(super) fn summarise(
    lab: &Lab,
    recording: &Recording,
    history: &History,
    outcomes: &[TransferOutcome],
) -> Prediction {
    let work_log = &recording.work_log;
    let racks = tiers::cluster(lab).racks;
    let mut shuffle = CrossRackTally::default();
    let mut replicas = CrossRackTally::default();
    for (transfer, outcome) in work_log.transfers.iter().zip(outcomes) {
        if racks[transfer.source.0] == racks[transfer.destination.0] {
            continue;
        }
        match transfer.purpose {
            Purpose::Shuffle => shuffle.add(transfer, outcome),
            Purpose::Replica => replicas.add(transfer, outcome),
            _ => {}
        }
    }

    let mut latencies: Vec<Duration> = history
        .placements
        .iter()
        .map(|placement| placement.latency)
        .collect();
    latencies.sort();
    let real_seconds = work_log.ended.since(work_log.started).as_secs_f64();
    let agent_seconds = recording.observations.cost_of_agents.as_secs_f64();
    shuffle.leads.sort_by(f64::total_cmp);
    let median_lead = shuffle.leads.get(shuffle.leads.len() / 2);
    let announced = Announced::during(work_log, history);
    Prediction {
        announced_bytes: announced::hears_sizes(lab, history).then(|| announced.bytes()),
        share_announced_before_sent: announced.share_in_time(&work_log.transfers, lab),
        median_lead_seconds: median_lead.map(|lead| rounded(lead * lab.speed.factor())),
        detected_before_start: shuffle.share_of_transfers(shuffle.detected_before_start),
        detected_before_end: shuffle.share_of_transfers(shuffle.detected_before_end),
        replicas_detected_before_end: replicas.share_of_transfers(replicas.detected_before_end),
        rerouted: shuffle.share_of_transfers(shuffle.rerouted),
        share_placed_in_advance: shuffle.share_of_bytes(shuffle.bytes_placed_in_advance),
        cross_rack_bytes: shuffle.bytes,
        bytes_counted_by_rules: history.counted_by_rules,
        decisions: latencies.len(),
        median_decision_seconds: percentile_seconds(&latencies, 50),
        p99_decision_seconds: percentile_seconds(&latencies, 99),
        most_rules: history.most_rules,
        promotions: history.promotions,
        cores_used_by_agents: agent_seconds / real_seconds.max(SHORTEST_RUN_SECONDS),
    }
}

fn percentile_seconds(sorted: &[Duration], percent: usize) -> Option<f64> {
    sorted
        .get(sorted.len() * percent / 100)
        .map(Duration::as_secs_f64)
}

#[cfg(test)]
mod tests {
    use testbed_controller::Heard;
    use testbed_units::HostId;
    use testbed_workloads::job::Task;

    use super::*;

    #[test]
    fn a_transfer_is_credited_only_with_what_covered_it_in_time() {
        let lab = testbed_labfile::load("dumbbell", &[]).unwrap();
        let at = |seconds| Moment::ORIGIN + Duration::from_secs(seconds);
        let transfer = |started| Transfer {
            purpose: Purpose::Shuffle,
            task: Task::reduce(0, 0),
            source: HostId(0),
            source_port: 50060,
            destination: HostId(2),
            destination_port: started as u16,
            bytes: Bytes(10),
            started: at(started),
            ended: at(started + 2),
            retries: 0,
        };
        let flow = Flow::tcp((lab.hosts[0].ip(), 50060), (lab.hosts[2].ip(), 0))
            .with_any_destination_port();
        let placement = Placement {
            flow,
            path: Vec::new(),
            is_detour: true,
            reason: String::new(),
            queue: None,
            decided: Moment::ORIGIN,
            latency: Duration::ZERO,
            effective: Some(at(10)),
            withdrawn: Some(at(20)),
        };
        let history = History {
            placements: vec![placement],
            announcements: [(8, 20), (13, 30)]
                .map(|(second, total)| Heard {
                    at: at(second),
                    flow,
                    total: Bytes(total),
                    outstanding: Bytes(total),
                })
                .into(),
            ..History::default()
        };

        let after_placement = TransferOutcome {
            was_moved: false,
            detected: Some(at(13)),
            rerouted: Some(at(10)),
            was_placed_in_advance: true,
            placement: Some(0),
        };
        let before_placement = TransferOutcome {
            detected: Some(at(8)),
            ..TransferOutcome::default()
        };
        let across_placement = TransferOutcome {
            was_moved: false,
            detected: Some(at(8)),
            rerouted: Some(at(10)),
            was_placed_in_advance: false,
            placement: Some(0),
        };
        let after_withdrawal = TransferOutcome::default();
        let work_log = WorkLog {
            ended: at(30),
            transfers: [12, 1, 9, 21].map(transfer).into(),
            ..WorkLog::default()
        };
        assert_eq!(
            outcomes(&lab, &work_log, &history),
            [
                after_placement,
                before_placement,
                across_placement,
                after_withdrawal
            ]
        );
    }
}
