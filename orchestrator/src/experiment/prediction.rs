//! Sets what the controller heard and did against what the workload really sent.

use std::collections::BTreeMap;

use testbed_controller::{History, Placement};
use testbed_labfile::{Lab, tiers};
use testbed_results::Prediction;
use testbed_runtime::recording::Recording;
use testbed_units::{Bytes, Flow, Moment};
use testbed_workloads::journal::{Purpose, Transfer};

/// What became of one transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Fate {
    /// When an agent had announced it.
    pub detected: Option<Moment>,
    /// When it was put on another path than the default one.
    pub rerouted: Option<Moment>,
    pub was_placed_in_advance: bool,
    /// The last of the history's placements that held it.
    pub placement: Option<usize>,
}

/// One for each transfer. An agent announces totals, so a transfer counts as announced once the total covers it
/// and all of its flow that started before it.
pub(super) fn fates(lab: &Lab, transfers: &[Transfer], history: &History) -> Vec<Fate> {
    let mut placements: BTreeMap<Flow, Vec<&Placement>> = BTreeMap::new();
    let mut totals: BTreeMap<Flow, Vec<(Moment, Bytes)>> = BTreeMap::new();
    for placement in history
        .placements
        .iter()
        .filter(|placement| placement.effective.is_some())
    {
        placements
            .entry(placement.flow)
            .or_default()
            .push(placement);
    }
    history
        .announcements
        .iter()
        .for_each(|&(when, flow, total)| totals.entry(flow).or_default().push((when, total)));
    let mut order: Vec<_> = (0..transfers.len()).collect();
    order.sort_by_key(|&index| transfers[index].started);
    let (mut sent, mut fates) = (
        BTreeMap::<Flow, Bytes>::new(),
        vec![Fate::default(); transfers.len()],
    );
    for index in order {
        let Transfer {
            source,
            source_port,
            destination,
            destination_port,
            started,
            ended,
            bytes,
            ..
        } = transfers[index];
        let own = Flow::tcp(
            (lab.hosts[source.0].ip(), source_port),
            (lab.hosts[destination.0].ip(), destination_port),
        );
        let announced_as = if transfers[index].purpose == Purpose::Shuffle {
            own.with_any_destination_port()
        } else {
            own
        };
        let needed = *sent
            .entry(announced_as)
            .and_modify(|sent| *sent += bytes)
            .or_insert(bytes);
        let totals = totals.get(&announced_as).map_or(&[][..], Vec::as_slice);
        // A connection's own rule wins over its service's.
        let during = |flow| {
            let spells = placements.get(&flow).map_or(&[][..], Vec::as_slice);
            let over = spells.partition_point(|spell| {
                spell
                    .withdrawn
                    .is_some_and(|withdrawn| withdrawn <= started)
            });
            &spells[over..spells
                .partition_point(|spell| spell.effective < Some(ended))
                .max(over)]
        };
        let spells = Some(during(own))
            .filter(|spells| !spells.is_empty())
            .unwrap_or_else(|| during(own.with_any_destination_port()));
        fates[index] = Fate {
            detected: totals
                .get(totals.partition_point(|&(_, total)| total < needed))
                .map(|&(when, _)| when),
            rerouted: spells
                .last()
                .filter(|last| last.is_detour)
                .and_then(|last| last.effective),
            placement: spells
                .last()
                .and_then(|&last| history.placements.element_offset(last)),
            was_placed_in_advance: spells
                .first()
                .is_some_and(|first| first.effective <= Some(started)),
        };
    }
    fates
}

pub(super) fn summarise(
    lab: &Lab,
    recording: &Recording,
    history: &History,
    fates: &[Fate],
) -> Prediction {
    let (racks, journal) = (tiers::cluster(lab).racks, &recording.journal);
    let crossing = |purpose| {
        let crosses = |transfer: &Transfer| {
            transfer.purpose == purpose && racks[transfer.source.0] != racks[transfer.destination.0]
        };
        journal
            .transfers
            .iter()
            .zip(fates)
            .filter(|(transfer, _)| crosses(transfer))
            .collect::<Vec<_>>()
    };
    let share = |of: &[(&Transfer, &Fate)], holds: fn(&Transfer, &Fate) -> bool| {
        (!of.is_empty()).then(|| {
            of.iter()
                .filter(|(transfer, fate)| holds(transfer, fate))
                .count() as f64
                / of.len() as f64
        })
    };
    let before_end: fn(&Transfer, &Fate) -> bool =
        |transfer, fate| fate.detected.is_some_and(|when| when <= transfer.ended);
    let shuffle = crossing(Purpose::Shuffle);
    let cross_rack_bytes: Bytes = shuffle.iter().map(|(transfer, _)| transfer.bytes).sum();
    let in_advance: Bytes = shuffle
        .iter()
        .filter(|(_, fate)| fate.was_placed_in_advance)
        .map(|(transfer, _)| transfer.bytes)
        .sum();
    let mut latencies: Vec<_> = history
        .placements
        .iter()
        .map(|placement| placement.latency)
        .collect();
    latencies.sort();
    let percentile = |rank: usize| {
        latencies
            .get(latencies.len() * rank / 100)
            .map(|latency| latency.as_secs_f64())
    };
    Prediction {
        detected_before_start: share(&shuffle, |transfer, fate| {
            fate.detected.is_some_and(|when| when <= transfer.started)
        }),
        detected_before_end: share(&shuffle, before_end),
        replicas_detected_before_end: share(&crossing(Purpose::Replica), before_end),
        rerouted: share(&shuffle, |_, fate| fate.rerouted.is_some()),
        share_placed_in_advance: (cross_rack_bytes.0 > 0)
            .then(|| in_advance.0 as f64 / cross_rack_bytes.0 as f64),
        cross_rack_bytes,
        bytes_counted_by_rules: history.counted_by_rules,
        decisions: latencies.len(),
        median_decision_seconds: percentile(50),
        p99_decision_seconds: percentile(99),
        most_rules: history.most_rules,
        cores_used_by_agents: recording.observations.cost_of_agents.as_secs_f64()
            / journal.ended.since(journal.started).as_secs_f64().max(1e-6),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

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
        let (switches, reason, decided, latency) = Default::default();
        let placement = Placement {
            flow,
            switches,
            is_detour: true,
            reason,
            decided,
            latency,
            effective: Some(at(10)),
            withdrawn: Some(at(20)),
        };
        let announcements = vec![(at(8), flow, Bytes(20)), (at(13), flow, Bytes(30))];
        let history = History {
            placements: vec![placement],
            announcements,
            ..History::default()
        };
        let fate =
            |detected: Option<u64>, rerouted: Option<u64>, was_placed_in_advance, placement| Fate {
                placement,
                detected: detected.map(at),
                rerouted: rerouted.map(at),
                was_placed_in_advance,
            };
        assert_eq!(
            fates(&lab, &[12, 1, 9, 21].map(transfer), &history),
            [
                fate(Some(13), Some(10), true, Some(0)),
                fate(Some(8), None, false, None),
                fate(Some(8), Some(10), false, Some(0)),
                fate(None, None, false, None)
            ]
        );
    }
}
