//! Turns a supervisor's recording into the rows of a run's tables, in emulated time.

use std::time::Duration;

use testbed_controller::{Hop, Placement};
use testbed_labfile::Lab;
use testbed_results::fidelity::intervals::Interval;
use testbed_results::tables::{
    self, ConnectionRow, DecisionRow, DiskRow, LinkRow, MachineRow, QueueRow, Tables, TaskRow,
    TransferRow,
};
use testbed_runtime::recording::{ConnectionSample, Recording};
use testbed_units::{Bytes, HostId, Rate};
use testbed_workloads::work_log::{Purpose, Span, Transfer};

use super::clock::{RunClock, rounded};
use super::path_names::PathNames;
use super::prediction::TransferOutcome;

/// `outcomes` has one entry for each transfer of the recording.
pub(super) fn tables(
    lab: &Lab,
    clock: RunClock,
    recording: &Recording,
    intervals: &[Interval],
    outcomes: &[TransferOutcome],
) -> Tables {
    let work_log = &recording.work_log;
    let placements = match &recording.history {
        Some(history) => history.placements.as_slice(),
        None => &[],
    };
    let rows = RowMaker::new(lab, clock);
    let mut tables = Tables::default();
    for span in &work_log.spans {
        tables.tasks.push(rows.task(span));
    }
    for (index, (transfer, outcome)) in work_log.transfers.iter().zip(outcomes).enumerate() {
        if transfer.purpose != Purpose::Probe {
            let path = outcome.path(recording, index);
            tables
                .transfers
                .push(rows.transfer(transfer, outcome, path));
        }
    }
    for placement in placements {
        tables.decisions.push(rows.decision(placement));
    }
    for sample in &recording.observations.connections {
        tables.connections.push(rows.connection(sample));
    }
    for interval in intervals {
        rows.add_interval(&mut tables, interval);
    }
    tables
}

struct RowMaker<'a> {
    lab: &'a Lab,
    clock: RunClock,
    names: PathNames<'a>,
}

impl<'a> RowMaker<'a> {
    fn new(lab: &'a Lab, clock: RunClock) -> Self {
        let names = PathNames::of(lab);
        Self { lab, clock, names }
    }

    fn task(&self, span: &Span) -> TaskRow {
        let lateness = span.late.compute + span.late.disk;
        TaskRow {
            job: span.task.job + 1,
            kind: span.task.kind,
            index: span.task.index,
            host: self.lab.hosts[span.host.0].name.clone(),
            phase: span.phase,
            start_seconds: self.clock.seconds(span.started),
            end_seconds: self.clock.seconds(span.ended),
            bytes: span.bytes,
            late_seconds: self.clock.seconds(self.clock.started + lateness),
            attempt: span.attempt,
            wasted: span.is_wasted,
        }
    }

    fn transfer(
        &self,
        transfer: &Transfer,
        outcome: &TransferOutcome,
        path: Option<&[Hop]>,
    ) -> TransferRow {
        TransferRow {
            job: transfer.task.job + 1,
            purpose: transfer.purpose,
            source: self.lab.hosts[transfer.source.0].name.clone(),
            source_port: transfer.source_port,
            destination: self.lab.hosts[transfer.destination.0].name.clone(),
            destination_port: transfer.destination_port,
            start_seconds: self.clock.seconds(transfer.started),
            end_seconds: self.clock.seconds(transfer.ended),
            bytes: transfer.bytes,
            retries: transfer.retries,
            path: path.map(|path| self.names.switches(path).join(" ")),
            links: path.map(|path| self.link_numbers(Some(transfer.source), path)),
            detected_seconds: outcome.detected.map(|moment| self.clock.seconds(moment)),
            rerouted_seconds: outcome.rerouted.map(|moment| self.clock.seconds(moment)),
        }
    }

    fn connection(&self, sample: &ConnectionSample) -> ConnectionRow {
        let ConnectionSample {
            flow, congestion, ..
        } = sample;
        ConnectionRow {
            seconds: self.clock.seconds(sample.at),
            source: self.lab.hosts[sample.host.0].name.clone(),
            source_port: flow.source_port.unwrap_or_default(),
            destination: self.names.host_name(flow.destination),
            destination_port: flow.destination_port.unwrap_or_default(),
            window_packets: congestion.window,
            threshold_packets: congestion.slow_start_threshold,
            rtt_seconds: self
                .clock
                .seconds(self.clock.started + congestion.round_trip),
            bytes: sample.sent,
            retransmissions: congestion.retransmissions,
            marked_packets: congestion.marked,
        }
    }

    fn decision(&self, placement: &Placement) -> DecisionRow {
        let flow = placement.flow;
        let source = self.names.host_with(flow.source);
        DecisionRow {
            decided_seconds: self.clock.seconds(placement.decided),
            source: self.names.host_name(flow.source),
            source_port: flow.source_port,
            destination: self.names.host_name(flow.destination),
            destination_port: flow.destination_port,
            path: self.names.switches(&placement.path).join(" "),
            links: Some(self.link_numbers(source, &placement.path)),
            is_detour: placement.is_detour,
            reason: tables::inert(&placement.reason),
            latency_real_seconds: rounded(placement.latency.as_secs_f64()),
            effective_seconds: placement.effective.map(|moment| self.clock.seconds(moment)),
            withdrawn_seconds: placement.withdrawn.map(|moment| self.clock.seconds(moment)),
            queue: placement.queue,
        }
    }

    /// Adds a row for each wire, each busy queue and each disk, and a row for the machine.
    fn add_interval(&self, tables: &mut Tables, interval: &Interval) {
        let start_seconds = self.clock.seconds(interval.from);
        let end_seconds = self.clock.seconds(interval.from + interval.length);
        for (index, wire) in interval.wires.iter().enumerate() {
            let [from, to] = self.lab.wire_ends(index);
            // A link has two wires, and the tables count links from 1.
            let link = index / 2 + 1;
            for used in &wire.queues {
                tables.queues.push(QueueRow {
                    link,
                    from: self.lab.name_of(from).into(),
                    to: self.lab.name_of(to).into(),
                    queue: used.queue,
                    start_seconds,
                    end_seconds,
                    bytes: used.sent,
                    queued_bytes: used.queued,
                    drops: used.drops,
                });
            }
            let to_emulated = self.lab.speed.inverse();
            let mut limit = wire.limits.rate.map(|rate| to_emulated.real_rate(rate));
            let mut used = wire.used;
            if limit.is_none()
                && wire.limits.is_up
                && wire.limits.room.is_some()
                && let Some((capacity, time)) = self.capacity_by_trace(index, interval)
            {
                limit = Some(Rate::of(capacity, time));
                used = (capacity.0 > 0).then(|| (wire.sent.0 as f64 / capacity.0 as f64).min(1.0));
            }
            tables.links.push(LinkRow {
                link,
                from: self.lab.name_of(from).into(),
                to: self.lab.name_of(to).into(),
                start_seconds,
                end_seconds,
                bytes: wire.sent,
                utilisation: used.map(rounded),
                queued_bytes: wire.queued,
                drops: wire.drops,
                up: Some(wire.limits.is_up),
                limit_bits_per_second: limit.map(Rate::bits_per_second),
                queue_limit_bytes: wire.limits.room,
            });
        }
        for (disk, time) in self.lab.disks.iter().zip(&interval.disks) {
            let [bytes_read, bytes_written] = time.moved;
            tables.disks.push(DiskRow {
                disk: disk.name.clone(),
                start_seconds,
                end_seconds,
                bytes_read,
                bytes_written,
                utilisation: time.used.map(rounded),
            });
        }
        let busiest_thread = interval.threads.iter().copied().fold(0.0, f64::max);
        tables.machine.push(MachineRow {
            start_seconds,
            end_seconds,
            cpu_busy: rounded(interval.busy),
            cpu_stolen: rounded(interval.stolen),
            busiest_network_thread: rounded(busiest_thread),
            frames_lost: interval.frames_lost,
        });
    }

    /// What the trace of a wire allows in an interval, and that interval's emulated length.
    fn capacity_by_trace(&self, wire: usize, interval: &Interval) -> Option<(Bytes, Duration)> {
        let trace = &self.lab.traces[self.lab.links[wire / 2].shapes[wire % 2].trace?.0];
        let [from, until] = [interval.from, interval.from + interval.length].map(|moment| {
            self.lab
                .speed
                .emulated_time(moment.since(self.clock.started))
        });
        let capacity = trace.amount_by(until).saturating_sub(trace.amount_by(from));
        (until > from).then(|| (capacity, until - from))
    }

    /// The tables count links from 1.
    fn link_numbers(&self, source: Option<HostId>, path: &[Hop]) -> String {
        let links = self.names.links(source, path);
        let numbers: Vec<String> = links.iter().map(|link| (link.0 + 1).to_string()).collect();
        numbers.join(" ")
    }
}
