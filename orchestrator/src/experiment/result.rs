//! What one run measured. The field names are the keys of `--json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use testbed_controller::Placement;
use testbed_controller::prediction::Flow;
use testbed_units::{Bytes, Seed};
use testbed_workloads::Transfer;
use testbed_workloads::tracker::Outcome;
use testbed_workloads::worker::SHUFFLE_PORT;

use crate::lab::protocol::{Description, Mechanisms};
use crate::topology::{Lab, Node};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunResult {
    pub lab: String,
    pub routing: String,
    pub seed: Seed,
    /// From the first map's start until the last replica is on disk.
    pub job_seconds: f64,
    /// From the start of the first transfer to the end of the last.
    pub shuffle_seconds: Option<f64>,
    pub sorted: bool,
    /// Why the output is not sorted.
    pub fault: Option<String>,
    /// Of the input, in hexadecimal.
    pub checksum: String,
    /// `None` for a routing without agents.
    pub prediction: Option<Prediction>,
    /// Frames that the emulation itself had no room for.
    pub frames_lost: u64,
    pub mechanisms: Mechanisms,
    pub notes: Vec<String>,
}

/// How much of the shuffle was routed on an agent's word. Hosts on one switch are a rack.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub cross_rack_bytes: Bytes,
    /// Of transfers whose whole path was confirmed before they connected, and stayed in place.
    pub bytes_placed_in_advance: Bytes,
    pub share_placed_in_advance: Option<f64>,
    /// What the first switches of those paths counted, with headers: a check on the above.
    pub bytes_counted_by_rules: Bytes,
}

impl RunResult {
    pub fn new(
        description: Description,
        outcome: &Outcome,
        placements: Option<&[Placement]>,
        frames_lost: u64,
    ) -> Self {
        let Description { lab, options, mechanisms, notes, .. } = description;
        let (starts, ends) = (
            outcome.transfers.iter().map(|t| t.started),
            outcome.transfers.iter().map(|t| t.ended),
        );
        Self {
            seed: options.seed,
            job_seconds: outcome.ended.since(outcome.started).as_secs_f64(),
            shuffle_seconds: starts
                .min()
                .zip(ends.max())
                .map(|(first, last)| last.since(first).as_secs_f64()),
            sorted: outcome.fault.is_none(),
            fault: outcome.fault.clone(),
            checksum: format!("{:x}", outcome.checksum),
            prediction: placements
                .map(|placements| Prediction::join(&lab, &outcome.transfers, placements)),
            frames_lost,
            mechanisms,
            notes,
            routing: lab.routing,
            lab: lab.name,
        }
    }
}

impl Prediction {
    /// Sets the workload's own record of its transfers against the controller's of its paths.
    fn join(lab: &Lab, transfers: &[Transfer], placements: &[Placement]) -> Self {
        let rack = |host| lab.links.iter().find_map(|link| link.far_end_from(Node::Host(host)));
        let racks: Vec<_> = lab.host_ids().map(rack).collect();
        let mut by_flow: BTreeMap<Flow, Vec<&Placement>> = BTreeMap::new();
        placements
            .iter()
            .for_each(|placement| by_flow.entry(placement.flow).or_default().push(placement));
        let was_placed = |transfer: &&Transfer| {
            let [source, destination] =
                [transfer.source, transfer.destination].map(|host| lab.hosts[host.0].ip());
            by_flow
                .get(&Flow { source, source_port: SHUFFLE_PORT, destination })
                .into_iter()
                .flatten()
                .any(|placement| {
                    placement.effective.is_some_and(|effective| effective <= transfer.started)
                        && placement.withdrawn.is_none_or(|withdrawn| withdrawn >= transfer.ended)
                })
        };
        let cross_rack = transfers.iter().filter(|t| racks[t.source.0] != racks[t.destination.0]);
        let cross_rack_bytes: Bytes = cross_rack.clone().map(|transfer| transfer.bytes).sum();
        let placed: Bytes = cross_rack.filter(was_placed).map(|transfer| transfer.bytes).sum();
        Self {
            cross_rack_bytes,
            bytes_placed_in_advance: placed,
            share_placed_in_advance: (cross_rack_bytes.0 > 0)
                .then(|| placed.0 as f64 / cross_rack_bytes.0 as f64),
            bytes_counted_by_rules: placements
                .iter()
                .filter_map(|placement| placement.forwarded)
                .sum(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use testbed_units::Moment;
    use testbed_workloads::job::{HostId, MapId, ReduceId};

    use super::*;

    #[test]
    fn only_transfers_inside_a_confirmed_placement_count() {
        let lab = crate::topology::load("dumbbell", &[]).unwrap();
        let at = |seconds| Moment::ORIGIN + Duration::from_secs(seconds);
        let transfer = |destination, started, bytes| Transfer {
            map: MapId(0),
            reduce: ReduceId(0),
            source: HostId(0),
            destination: HostId(destination),
            destination_port: 1,
            bytes: Bytes(bytes),
            started: at(started),
            ended: at(started + 2),
        };
        let flow = Flow {
            source: lab.hosts[0].ip(),
            source_port: SHUFFLE_PORT,
            destination: lab.hosts[2].ip(),
        };
        let placement = Placement {
            flow,
            switches: vec![],
            effective: Some(at(10)),
            withdrawn: Some(at(20)),
            forwarded: None,
        };
        // Same rack; too early; inside; outlasting it; another flow.
        let transfers = [
            transfer(1, 11, 1),
            transfer(2, 9, 2),
            transfer(2, 11, 4),
            transfer(2, 19, 8),
            transfer(3, 11, 16),
        ];
        let joined = Prediction::join(&lab, &transfers, &[placement]);
        assert_eq!(
            (joined.cross_rack_bytes, joined.bytes_placed_in_advance),
            (Bytes(30), Bytes(4))
        );
    }
}
