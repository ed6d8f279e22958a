//! Turns a supervisor's recording into the result of a run, in emulated time.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use testbed_controller::History;
use testbed_labfile::metric::FAIRNESS;
use testbed_labfile::{AgentKind, Lab};
use testbed_results::fidelity::intervals::{Interval, add_strain};
use testbed_results::fidelity::{self, Cause, CpuUse, RunFacts};
use testbed_results::tables::Tables;
use testbed_results::{FORMAT, JobTimes, Machine, RunResult, VERSION};
use testbed_runtime::linux::kernel;
use testbed_runtime::protocol::Description;
use testbed_runtime::recording::{Observations, Recording, StrainKind};
use testbed_units::{Bytes, Share};
use testbed_workloads::Workload;
use testbed_workloads::job::TaskKind;
use testbed_workloads::map_costs::MapCosts;
use testbed_workloads::work_log::{Purpose, WorkLog};

use super::announced::Announced;
use super::clock::{RunClock, SHORTEST_RUN_SECONDS, rounded};
use super::flow_times::FlowTimes;
use super::shares::Shares;
use super::{announced, intervals, prediction, rows};

/// A run has a note if what its agents announced is further than this from what was sent.
const LARGEST_UNREMARKED_ERROR: Share = Share(0.1);

pub(super) fn measure(
    lab: &Lab,
    description: Description,
    recording: &Recording,
) -> Result<(RunResult, Tables)> {
    let work_log = &recording.work_log;
    let observations = &recording.observations;
    let history = recording.history.as_ref();
    let clock = RunClock {
        started: work_log.started,
        speed: lab.speed,
    };
    let mut intervals = intervals_of(lab, observations);
    let no_history = History::default();
    let outcomes = prediction::outcomes(lab, work_log, history.unwrap_or(&no_history));
    let job_seconds = clock.seconds(work_log.ended);

    let flow_times = FlowTimes::of(lab, clock, recording, &outcomes);
    let shares = Shares::of(lab, description.options.seed, clock, recording);
    let mut metrics = work_log.metrics.clone();
    metrics.extend(flow_times.metrics);
    metrics.extend(shares.fairness().map(|index| (FAIRNESS.into(), index)));
    if flow_times.latency_share > 0.0 {
        let whole_run = work_log.started..work_log.ended;
        add_strain(
            &mut intervals,
            Cause::Latency,
            whole_run,
            flow_times.latency_share,
        );
    }

    let check = work_log.check.as_ref();
    let checksum = check.and_then(|check| check.checksum);
    let is_right = check.map(|check| check.fault.is_none());
    let is_built_in = lab.workload.as_ref().is_some_and(Workload::is_built_in);
    let facts = RunFacts {
        work: work_log,
        incidents: &recording.incidents,
        intervals: &intervals,
        cpu: cpu_use(observations),
        resent_packets: &observations.resent_packets,
    };
    let (fidelity, incident_notes) = fidelity::judge_run(lab, &facts);
    let mut notes = description.notes;
    for note in incident_notes
        .into_iter()
        .chain(recording.notes.iter().cloned())
        .chain(routing_note(lab, recording))
        .chain(agents_note(lab, recording))
    {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    let result = RunResult {
        format: FORMAT,
        lab: lab.name.clone(),
        point: 1,
        values: BTreeMap::new(),
        routing: lab.routing.clone(),
        seed: description.options.seed,
        speed: lab.speed,
        job_seconds,
        // These two follow from `jobs`, below.
        mean_job_seconds: None,
        p95_job_seconds: None,
        map_stage_seconds: map_stage_seconds(work_log, clock),
        shuffle_seconds: shuffle_seconds(work_log, clock),
        bits_per_second: bits_per_second(lab, work_log, job_seconds),
        retransmitted_packets: retransmitted_packets(observations),
        program_cpu_seconds: observations.time_of_programs.map(|it| it.as_secs_f64()),
        metrics,
        jobs: job_times(lab, work_log, clock),
        // Only real records have a checksum, and only they can be in order.
        sorted: if checksum.is_some() { is_right } else { None },
        bytes_checked: is_right.filter(|_| is_built_in),
        check_passed: is_right.filter(|_| !is_built_in),
        fault: check.and_then(|check| check.fault.clone()),
        checksum: checksum.map(|checksum| format!("{checksum:x}")),
        fidelity,
        prediction: history
            .map(|history| prediction::summarise(lab, recording, history, &outcomes)),
        map_costs: MapCosts::measured(&work_log.spans, lab.speed),
        mechanisms: description.mechanisms,
        machine: machine(observations)?,
        notes,
        discarded: Vec::new(),
    };
    let mut tables = rows::tables(lab, clock, recording, &intervals, &outcomes);
    tables.flows = flow_times.rows;
    tables.shares = shares.rows(lab);
    Ok((result.with_derived_figures(), tables))
}

/// Says so if a routing that places flows has placed none, though there was traffic to place.
fn routing_note(lab: &Lab, recording: &Recording) -> Option<String> {
    let has_decided = !recording.history.as_ref()?.placements.is_empty();
    let mut transfers = recording.work_log.transfers.iter();
    let is_own_command = !lab.workload.as_ref()?.is_built_in();
    let had_traffic = is_own_command || transfers.any(|it| it.source != it.destination);
    if has_decided || !had_traffic {
        return None;
    }
    Some(format!(
        "the routing {} decided nothing, so all traffic followed its standing rules",
        lab.routing
    ))
}

/// Says so if agents that watch the sockets have seen no transfer, or have foreseen another amount
/// than they saw.
fn agents_note(lab: &Lab, recording: &Recording) -> Option<String> {
    let (traffic, causes) = match lab.agents()? {
        AgentKind::BuiltInEngine => return None,
        AgentKind::Framework(_) => (
            "shuffle",
            "the framework may be of a version that they do not know, log too little, or keep its \
             logs and its shuffle's files outside $TESTBED_DISK",
        ),
        AgentKind::Script(_) => (
            "transfer",
            "their script may not flush its lines, or may name other hosts or ports",
        ),
    };
    let work_log = &recording.work_log;
    // Replicas are announced without a size.
    let transfers = work_log.transfers.iter();
    let sized = transfers.filter(|it| it.purpose == Purpose::Shuffle);
    let sent: Bytes = sized.map(|it| it.bytes).sum();
    if sent == Bytes(0) {
        return Some(format!(
            "the agents saw no {traffic} between hosts; if there was one, {causes}"
        ));
    }
    let history = recording.history.as_ref()?;
    if !announced::hears_sizes(lab, history) {
        return None;
    }
    let announced = Announced::during(work_log, history).bytes();
    if announced == Bytes(0) {
        return Some(format!(
            "the agents saw a {traffic}, but announced nothing; {causes}"
        ));
    }
    if Bytes(announced.0.abs_diff(sent.0)) <= sent.part(LARGEST_UNREMARKED_ERROR) {
        return None;
    }
    Some(format!(
        "the agents announced {} bytes, but the sockets sent {}, so the routing planned for other \
         traffic than there was",
        announced.0, sent.0
    ))
}

fn intervals_of(lab: &Lab, observations: &Observations) -> Vec<Interval> {
    let mut samples = observations.samples.clone();
    if lab.workload.as_ref().is_some_and(|it| it.is_built_in()) {
        intervals::spread_disk_requests(&mut samples);
    }
    let pairs = samples.array_windows();
    let mut found = Vec::from_iter(pairs.map(|[before, after]| intervals::between(before, after)));
    for strain in &observations.strains {
        let cause = match strain.kind {
            StrainKind::Cpu => Cause::Cpu,
            StrainKind::TcpTimeout => Cause::TcpTimeout,
            StrainKind::TcpGrowth => Cause::TcpGrowth,
            StrainKind::SlowPolicy => Cause::SlowPolicy,
        };
        add_strain(&mut found, cause, strain.from..strain.until, strain.share);
    }
    found
}

/// When the last map ended.
fn map_stage_seconds(work_log: &WorkLog, clock: RunClock) -> Option<f64> {
    let maps = work_log
        .spans
        .iter()
        .filter(|span| span.task.kind == TaskKind::Map);
    let last_end = maps.map(|span| span.ended).max()?;
    Some(clock.seconds(last_end))
}

/// The time from the start of the shuffle's first transfer to the end of its last.
fn shuffle_seconds(work_log: &WorkLog, clock: RunClock) -> Option<f64> {
    let shuffle = work_log
        .transfers
        .iter()
        .filter(|transfer| transfer.purpose == Purpose::Shuffle);
    let first_start = shuffle.clone().map(|transfer| transfer.started).min()?;
    let last_end = shuffle.map(|transfer| transfer.ended).max()?;
    Some(rounded(
        clock.seconds(last_end) - clock.seconds(first_start),
    ))
}

/// The throughput of a workload that is a pattern of traffic or of streams.
fn bits_per_second(lab: &Lab, work_log: &WorkLog, job_seconds: f64) -> Option<f64> {
    if !matches!(
        lab.workload,
        Some(Workload::Traffic(_) | Workload::Streams(_))
    ) {
        return None;
    }
    let moved: Bytes = work_log.spans.iter().map(|span| span.bytes).sum();
    let bits = moved.0 as f64 * 8.0;
    Some((bits / job_seconds.max(SHORTEST_RUN_SECONDS)).round())
}

fn job_times(lab: &Lab, work_log: &WorkLog, clock: RunClock) -> Vec<JobTimes> {
    let mut times = Vec::new();
    let arrivals = lab.workload.iter().flat_map(Workload::arrivals);
    for (arrival, &end) in arrivals.zip(&work_log.job_ends) {
        times.push(JobTimes {
            arrival_seconds: arrival.as_secs_f64(),
            end_seconds: clock.seconds(end),
        });
    }
    for job in &work_log.reported_jobs {
        times.push(JobTimes {
            arrival_seconds: rounded(job.arrival.as_secs_f64()),
            end_seconds: rounded(job.end.as_secs_f64()),
        });
    }
    times
}

/// Only the hosts of a built-in workload are asked for their counts.
fn retransmitted_packets(observations: &Observations) -> Option<u64> {
    if observations.resent_packets.is_empty() {
        return None;
    }
    Some(observations.resent_packets.iter().sum())
}

fn cpu_use(observations: &Observations) -> CpuUse {
    let samples = &observations.samples;
    let Some(first) = samples.first() else {
        return CpuUse::default();
    };
    let last = samples.last().unwrap_or(first);
    let user_time = last.cores.user.saturating_sub(first.cores.user);
    CpuUse {
        cores: last.cores.count,
        of_other_programs: user_time.saturating_sub(observations.user_time),
        of_monitor: observations.cost,
        busiest_program: observations.busiest_program.clone(),
    }
}

fn machine(observations: &Observations) -> Result<Machine> {
    let first_sample = observations.samples.first();
    Ok(Machine {
        testbed: VERSION.into(),
        kernel: kernel::release()?,
        cores: first_sample.map_or(0, |sample| sample.cores.count),
        date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
    })
}
