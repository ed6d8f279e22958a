//! Turns a supervisor's recording into results, in emulated time.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::SystemTime;

use anyhow::Result;
use testbed_controller::{History, Placement};
use testbed_labfile::Lab;
use testbed_results::fidelity::intervals::Interval;
use testbed_results::fidelity::{self, CpuUse};
use testbed_results::tables::{
    DecisionRow, DiskRow, LinkRow, MachineRow, Tables, TaskRow, TransferRow,
};
use testbed_results::{FORMAT, JobTimes, Machine, RunResult, VERSION};
use testbed_runtime::protocol::Description;
use testbed_runtime::recording::{Observations, Recording};
use testbed_units::{Bytes, Moment, SwitchId};
use testbed_workloads::Workload;
use testbed_workloads::job::TaskKind;
use testbed_workloads::journal::{Journal, Purpose, Span, Transfer};
use testbed_workloads::model::interference::MapCosts;

use super::prediction::{self, Fate};

/// Six decimals are more than any figure here has, and keep files short.
fn tidy(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

struct Clock<'a> {
    lab: &'a Lab,
    journal: &'a Journal,
    paths: &'a [Option<Vec<SwitchId>>],
}

impl Clock<'_> {
    fn at(&self, moment: Moment) -> f64 {
        tidy(
            self.lab
                .speed
                .emulated_time(moment.since(self.journal.started))
                .as_secs_f64(),
        )
    }

    fn task(&self, span: &Span) -> TaskRow {
        TaskRow {
            job: span.task.job + 1,
            kind: span.task.kind,
            index: span.task.index,
            host: self.lab.hosts[span.host.0].name.clone(),
            phase: span.phase,
            start_seconds: self.at(span.started),
            end_seconds: self.at(span.ended),
            bytes: span.bytes,
            late_seconds: self.at(self.journal.started + span.late.compute + span.late.disk),
        }
    }

    fn path(&self, switches: &[SwitchId]) -> String {
        Vec::from_iter(
            switches
                .iter()
                .map(|switch| &self.lab.switches[switch.0][..]),
        )
        .join(" ")
    }

    fn decision(&self, placement: &Placement, names: &BTreeMap<Ipv4Addr, &str>) -> DecisionRow {
        let flow = placement.flow;
        let [source, destination] = [flow.source, flow.destination]
            .map(|ip| names.get(&ip).map_or(ip.to_string(), |&name| name.into()));
        DecisionRow {
            decided_seconds: self.at(placement.decided),
            source,
            source_port: flow.source_port,
            destination,
            destination_port: flow.destination_port,
            path: self.path(&placement.switches),
            is_detour: placement.is_detour,
            reason: testbed_results::tables::inert(&placement.reason),
            latency_real_seconds: tidy(placement.latency.as_secs_f64()),
            effective_seconds: placement.effective.map(|moment| self.at(moment)),
            withdrawn_seconds: placement.withdrawn.map(|moment| self.at(moment)),
        }
    }

    fn transfer(
        &self,
        transfer: &Transfer,
        fate: &Fate,
        path: Option<&Vec<SwitchId>>,
    ) -> TransferRow {
        let Transfer {
            purpose,
            source_port,
            destination_port,
            bytes,
            retries,
            ..
        } = *transfer;
        let [source, destination] =
            [transfer.source, transfer.destination].map(|host| self.lab.hosts[host.0].name.clone());
        let [start_seconds, end_seconds] =
            [transfer.started, transfer.ended].map(|moment| self.at(moment));
        let job = transfer.task.job + 1;
        TransferRow {
            job,
            purpose,
            source,
            source_port,
            destination,
            destination_port,
            start_seconds,
            end_seconds,
            bytes,
            retries,
            path: path.map(|path| self.path(path)),
            detected_seconds: fate.detected.map(|moment| self.at(moment)),
            rerouted_seconds: fate.rerouted.map(|moment| self.at(moment)),
        }
    }

    fn tables(&self, intervals: &[Interval], placements: &[Placement], fates: &[Fate]) -> Tables {
        let names = self
            .lab
            .hosts
            .iter()
            .map(|host| (host.ip(), &host.name[..]))
            .collect();
        let mut tables = Tables {
            tasks: self
                .journal
                .spans
                .iter()
                .map(|span| self.task(span))
                .collect(),
            transfers: self
                .journal
                .transfers
                .iter()
                .zip(fates)
                .enumerate()
                .map(|(at, (transfer, fate))| {
                    let placed = fate
                        .placement
                        .map(|placement| &placements[placement].switches);
                    self.transfer(
                        transfer,
                        fate,
                        placed.or_else(|| self.paths.get(at)?.as_ref()),
                    )
                })
                .collect(),
            decisions: placements
                .iter()
                .map(|placement| self.decision(placement, &names))
                .collect(),
            ..Tables::default()
        };
        for interval in intervals {
            let [start_seconds, end_seconds] =
                [interval.from, interval.from + interval.length].map(|moment| self.at(moment));
            for (at, wire) in interval.wires.iter().enumerate() {
                let [from, to] = self
                    .lab
                    .wire_ends(at)
                    .map(|end| self.lab.name_of(end).to_owned());
                let (link, bytes, utilisation, queued_bytes) =
                    (at / 2 + 1, wire.sent, wire.used.map(tidy), wire.queued);
                tables.links.push(LinkRow {
                    link,
                    from,
                    to,
                    start_seconds,
                    end_seconds,
                    bytes,
                    utilisation,
                    queued_bytes,
                    drops: wire.drops,
                });
            }
            for (disk, time) in self.lab.disks.iter().zip(&interval.disks) {
                let (disk, [bytes_read, bytes_written], utilisation) =
                    (disk.name.clone(), time.moved, time.used.map(tidy));
                tables.disks.push(DiskRow {
                    disk,
                    start_seconds,
                    end_seconds,
                    bytes_read,
                    bytes_written,
                    utilisation,
                });
            }
            tables.machine.push(MachineRow {
                start_seconds,
                end_seconds,
                cpu_busy: tidy(interval.busy),
                cpu_stolen: tidy(interval.stolen),
                busiest_network_thread: tidy(interval.threads.iter().copied().fold(0.0, f64::max)),
                frames_lost: interval.frames_lost,
            });
        }
        tables
    }
}

fn cpu_use(observations: &Observations) -> CpuUse {
    let (Some(first), Some(last)) = (observations.samples.first(), observations.samples.last())
    else {
        return CpuUse::default();
    };
    let user_time = last.cores.user.saturating_sub(first.cores.user);
    CpuUse {
        cores: last.cores.count,
        of_other_programs: user_time.saturating_sub(observations.user_time),
        of_monitor: observations.cost,
    }
}

pub(super) fn measure(
    lab: &Lab,
    description: Description,
    recording: &Recording,
) -> Result<(RunResult, Tables)> {
    let Recording {
        journal,
        observations,
        history,
        paths,
        was_disturbed,
    } = recording;
    let disturbance =
        was_disturbed.then(|| "a link or disk was changed by hand during the run".into());
    let none = History::default();
    let fates = prediction::fates(lab, &journal.transfers, history.as_ref().unwrap_or(&none));
    let intervals: Vec<_> = observations
        .samples
        .array_windows()
        .map(super::intervals::between)
        .collect();
    let clock = Clock {
        lab,
        journal,
        paths,
    };
    let shuffle = || {
        journal
            .transfers
            .iter()
            .filter(|transfer| transfer.purpose == Purpose::Shuffle)
    };
    let shuffle_span = shuffle()
        .map(|transfer| transfer.started)
        .min()
        .zip(shuffle().map(|transfer| transfer.ended).max());
    let map_ends = journal
        .spans
        .iter()
        .filter(|span| span.task.kind == TaskKind::Map)
        .map(|span| span.ended);
    let is_pattern = matches!(
        lab.workload,
        Some(Workload::Traffic(_) | Workload::Streams(_))
    );
    let (job_seconds, moved) = (
        clock.at(journal.ended),
        journal.spans.iter().map(|span| span.bytes).sum::<Bytes>(),
    );
    let job = |(job, &end): (&testbed_workloads::job::Job, _)| JobTimes {
        arrival_seconds: job.arrival.as_secs_f64(),
        end_seconds: clock.at(end),
    };
    let (check, checksum) = (
        journal.check.as_ref(),
        journal.check.as_ref().and_then(|check| check.checksum),
    );
    let is_right = check.map(|check| check.fault.is_none());
    let result = RunResult {
        format: FORMAT,
        lab: lab.name.clone(),
        point: 1,
        values: Default::default(),
        routing: lab.routing.clone(),
        seed: description.options.seed,
        speed: lab.speed,
        job_seconds,
        map_stage_seconds: map_ends.max().map(|end| clock.at(end)),
        shuffle_seconds: shuffle_span.map(|(first, last)| tidy(clock.at(last) - clock.at(first))),
        bits_per_second: is_pattern.then(|| (moved.0 as f64 * 8.0 / job_seconds.max(1e-6)).round()),
        jobs: lab.jobs().iter().zip(&journal.job_ends).map(job).collect(),
        sorted: is_right.filter(|_| checksum.is_some()),
        bytes_checked: is_right,
        fault: check.and_then(|check| check.fault.clone()),
        checksum: checksum.map(|checksum| format!("{checksum:x}")),
        fidelity: fidelity::judge(lab, journal, &cpu_use(observations), &intervals),
        prediction: history
            .as_ref()
            .map(|history| prediction::summarise(lab, recording, history, &fates)),
        map_costs: MapCosts::measured(&journal.spans, lab.speed),
        mechanisms: description.mechanisms,
        machine: Machine {
            testbed: VERSION.into(),
            kernel: testbed_runtime::linux::kernel::release()?,
            cores: observations
                .samples
                .first()
                .map_or(0, |sample| sample.cores.count),
            date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        },
        notes: description.notes.into_iter().chain(disturbance).collect(),
    };
    Ok((
        result,
        clock.tables(
            &intervals,
            &history.as_ref().unwrap_or(&none).placements,
            &fates,
        ),
    ))
}
