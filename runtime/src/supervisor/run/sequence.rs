//! The steps of a run: check for room, start the processes, time the workload, gather the record.

use std::sync::Arc;

use anyhow::{Context, Result};
use nix::unistd::Pid;
use testbed_controller::History;
use testbed_controller::Path;
use testbed_labfile::incident::{Incident, JournalEntry};
use testbed_labfile::{BadInput, tiers};

use testbed_workloads::Workload;
use testbed_workloads::tracker::Progress;
use testbed_workloads::work_log::{Transfer, WorkLog};

use super::command::Commands;
use super::current::CurrentRun;
use super::flow_player::FlowPlayer;
use super::monitor::Monitor;
use super::reports::{self, Report};
use super::timeline::Timeline;
use super::workers::{self, Workers};
use super::{diagnosis, flows, seen_transfers};
use crate::protocol::Channel;
use crate::recording::{Observations, Recording, Strain, StrainKind};
use crate::supervisor::agents::TransferRecord;
use crate::supervisor::alarm::Alarm;
use crate::supervisor::disks::Regime;
use crate::supervisor::emulation::Emulation;
use crate::supervisor::probes::routes::{self, Removals};

/// Sends progress to `caller` on the way.
pub fn run_workload(
    emulation: &Arc<Emulation>,
    current: &CurrentRun,
    caller: &Channel,
) -> Result<Recording> {
    let workload = emulation
        .lab
        .workload
        .as_ref()
        .context("the lab has no workload")?;
    check_room(emulation, workload)?;
    // The first request for the controller's history starts it.
    emulation.control_plane.history()?;
    let record = TransferRecord::of(&emulation.folder);
    record.create()?;

    let (alarm, mut alarms) = Alarm::new();
    let mut background = None;
    if let Some(flows) = &emulation.lab.background {
        background = Some(FlowPlayer::start(emulation, &flows.to, &alarm)?);
    }
    let mut stopwatch = Stopwatch {
        emulation,
        current,
        caller,
        alarm,
        timed_regime: if workload.is_built_in() {
            Regime::Backstop
        } else {
            Regime::Binding
        },
        workers: Vec::new(),
        flow_thread: background.as_ref().map(|player| player.thread_id),
        background,
        agents: emulation.socket_agents.clone(),
        state: State::NotStarted,
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            done = carry_out(workload, &mut stopwatch) => done,
            Some(why) = alarms.recv() => Err(why),
            why = emulation.services.wait_for_failure() => Err(why),
        }
    });
    let (mut work_log, reports) =
        outcome.map_err(|why| diagnosis::explain_failure(emulation, why))?;
    let has_fault = work_log.check.as_ref().is_some_and(|it| it.fault.is_some());
    let notes = match reports::finish(emulation, reports, &mut work_log) {
        Ok(note) => Vec::from_iter(note),
        // The run does not count anyway, and its check says more.
        Err(_) if has_fault => Vec::new(),
        Err(why) => return Err(why),
    };
    diagnosis::check_flows_moved(emulation, &work_log)?;
    let State::Stopped(mut observations, beside_workload) = stopwatch.state else {
        anyhow::bail!("no samples")
    };

    if emulation.lab.has_socket_agents() && !workload.is_built_in() {
        work_log.transfers =
            seen_transfers::of_timed_part(record.read()?, &emulation.lab, &work_log);
    }
    work_log.transfers.extend(beside_workload);

    let mut history = emulation.control_plane.history()?;
    if !workload.is_built_in()
        && let Some(history) = &mut history
    {
        drop_untimed_placements(history, &work_log);
    }
    for stretch in history.iter().flat_map(|history| &history.behind) {
        observations.strains.push(Strain {
            kind: StrainKind::SlowPolicy,
            from: stretch.start,
            until: stretch.end,
            share: 1.0,
        });
    }
    note_changed_rules(emulation, history.as_ref())?;
    let incidents = emulation.journal.entries();
    let paths = paths_taken(emulation, &work_log, &incidents)?;
    Ok(Recording {
        work_log,
        observations: *observations,
        history,
        paths,
        incidents,
        notes,
        files: emulation.file_use()?,
    })
}

/// Replicas fall where the seed says, so this could not be settled when the file was read.
fn check_room(emulation: &Emulation, workload: &Workload) -> Result<()> {
    let layout = workload.layout(tiers::cluster(&emulation.lab), emulation.options.seed);
    let footprints = layout.footprints();
    emulation
        .lab
        .check_room_for(&footprints)
        .map_err(BadInput)?;
    emulation.memory.check_room_for(&footprints)
}

async fn carry_out(
    workload: &Workload,
    stopwatch: &mut Stopwatch<'_>,
) -> Result<(WorkLog, Vec<Report>)> {
    let emulation = stopwatch.emulation;
    match workload {
        Workload::MapReduce { .. }
        | Workload::Coflows(_)
        | Workload::Traffic(_)
        | Workload::Streams(_) => {
            let workers = Workers::start(
                emulation,
                workload,
                stopwatch.current.board(),
                &stopwatch.alarm,
            )?;
            stopwatch.workers = workers.processes;
            stopwatch.agents = workers::start_agents(emulation)?;
            let tracker = workers.tracker;
            let work_log = tracker.run(|progress| stopwatch.follow(progress)).await?;
            let reports = reports::take_from_hosts(emulation, "a command", &[], &work_log)?;
            Ok((work_log, reports))
        }
        Workload::Flows(settings) => {
            let player = FlowPlayer::start(emulation, &settings.to, &stopwatch.alarm)?;
            stopwatch.flow_thread = Some(player.thread_id);
            let on_progress = |progress| stopwatch.follow(progress);
            let work_log = flows::run(emulation, settings, player, on_progress).await?;
            let reports = reports::take_from_hosts(emulation, "a command", &[], &work_log)?;
            Ok((work_log, reports))
        }
        Workload::Command {
            hosts,
            setup,
            line,
            check,
            timeout,
        } => {
            let commands = Commands {
                emulation,
                hosts,
                setup: setup.as_deref(),
                line,
                check: check.as_deref(),
                timeout: *timeout,
            };
            commands.run(|progress| stopwatch.follow(progress)).await
        }
    }
}

/// A command's `setup` and `check` may send too.
fn drop_untimed_placements(history: &mut History, work_log: &WorkLog) {
    history.placements.retain(|placement| {
        let was_over = placement.withdrawn.is_some_and(|at| at < work_log.started);
        !was_over && placement.decided <= work_log.ended
    });
}

/// The controller and the switches keep these incidents themselves, on their own threads.
fn note_changed_rules(emulation: &Emulation, history: Option<&History>) -> Result<()> {
    for refusal in history.iter().flat_map(|history| &history.refusals) {
        let incident = Incident::RuleRefused {
            switch: refusal.switch,
            error: refusal.error.clone(),
        };
        emulation.journal.note_at(incident, refusal.at, None);
    }
    // Any other controller may well use several connections.
    if emulation.control_plane.is_built_in() {
        for (switch, at) in emulation.network.switches.changes_by_second_connections()? {
            emulation
                .journal
                .note_at(Incident::RulesChanged(switch), at, None);
        }
    }
    Ok(())
}

/// Paths are looked up after the job, so they are known only where the rules that give them are
/// those that the transfers met. After a change of links, or of rules by hand, none is.
fn paths_taken(
    emulation: &Emulation,
    work_log: &WorkLog,
    incidents: &[JournalEntry],
) -> Result<Vec<Option<Path>>> {
    let mut events = emulation.lab.events.iter();
    let has_link_event = events.any(|event| !event.action.link_changes(&emulation.lab).is_empty());
    let was_changed = incidents.iter().any(|entry| {
        matches!(
            entry.incident,
            Incident::LinkChanged(_)
                | Incident::FailedByHand(_)
                | Incident::LinkCut(_)
                | Incident::RulesChanged(_)
        )
    });
    if was_changed || has_link_event {
        return Ok(Vec::new());
    }
    let removals = if emulation.control_plane.is_built_in() {
        Removals::AreRecorded
    } else {
        Removals::AreUnknown
    };
    routes::paths_of(
        &emulation.network,
        &emulation.lab,
        &work_log.transfers,
        removals,
    )
}

/// Follows a workload's progress, and starts and stops all that belongs to its timed part.
struct Stopwatch<'a> {
    emulation: &'a Arc<Emulation>,
    current: &'a CurrentRun,
    caller: &'a Channel,
    alarm: Alarm,
    /// What the disks' limits are for while the clock runs.
    timed_regime: Regime,
    workers: Vec<Pid>,
    agents: Vec<Pid>,
    flow_thread: Option<Pid>,
    /// This waits here for the clock to start.
    background: Option<FlowPlayer>,
    state: State,
}

enum State {
    NotStarted,
    Running(Box<Monitor>, Timeline),
    /// The transfers are those beside the workload.
    Stopped(Box<Observations>, Vec<Transfer>),
}

impl Stopwatch<'_> {
    fn follow(&mut self, progress: Progress) -> Result<()> {
        // A caller that has gone away ends the lab through its lifeline.
        let _ = self.caller.send_progress(progress);
        match progress {
            Progress::WritingInput => self.prepare_untimed_step(),
            Progress::Running(_) if matches!(self.state, State::NotStarted) => self.start(),
            Progress::Running(_) => Ok(()),
            Progress::Verifying => {
                self.stop()?;
                self.prepare_untimed_step()
            }
        }
    }

    fn prepare_untimed_step(&self) -> Result<()> {
        let Emulation {
            pace,
            network,
            disks,
            ..
        } = &**self.emulation;
        disks.set_regime(Regime::Lifted)?;
        pace.hurry(network, disks)
    }

    fn start(&mut self) -> Result<()> {
        tracing::info!("the clock starts");
        let emulation = self.emulation;
        emulation.disks.set_regime(self.timed_regime)?;
        let pace = &emulation.pace;
        pace.start_timed_part(&emulation.lab, &emulation.network, &emulation.hosts)?;
        let mut network_threads = self.workers.clone();
        network_threads.extend(self.flow_thread);
        let monitor = Monitor::start(emulation, &network_threads, &self.agents)?;
        self.current.note_start(&self.workers);
        let timeline = Timeline::start(emulation, &self.alarm, self.background.take())?;
        self.state = State::Running(Box::new(monitor), timeline);
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        if let State::Running(monitor, timeline) =
            std::mem::replace(&mut self.state, State::NotStarted)
        {
            let observations = Box::new(monitor.stop()?);
            self.state = State::Stopped(observations, timeline.stop()?);
            let emulation = self.emulation;
            let started = self.current.started().unwrap_or_default();
            for host in emulation.hosts.killed_for_memory() {
                let incident = Incident::KilledForMemory(host);
                emulation.journal.note_at(incident, started, None);
            }
            emulation
                .pace
                .end_timed_part(&emulation.lab, &emulation.hosts)?;
            tracing::info!("the clock has stopped");
        }
        Ok(())
    }
}
