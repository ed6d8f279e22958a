//! A workload that is a command line of the user's.

use anyhow::{Context, Result, ensure};
use testbed_units::{Bytes, HostId, Moment};
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::tracker::Progress;
use testbed_workloads::work_log::{Lateness, Phase, Span, WorkLog};
use tokio::sync::mpsc::unbounded_channel;

use crate::supervisor::emulation::Emulation;

/// Starts `line` on all of `hosts` at once, and waits for them. The first that fails ends the run.
pub async fn run(
    emulation: &Emulation,
    hosts: &[HostId],
    line: &str,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<WorkLog> {
    on_progress(Progress::Running(0))?;
    let mut work_log = WorkLog {
        started: Moment::now(),
        ..WorkLog::default()
    };

    let (exit_sender, mut exits) = unbounded_channel();
    for (index, &host) in hosts.iter().enumerate() {
        let started = Moment::now();
        let exit_sender = exit_sender.clone();
        let process = emulation.hosts.spawn_shell(host, line, move |end| {
            let span = Span {
                task: Task {
                    job: 0,
                    kind: TaskKind::Command,
                    index,
                },
                host,
                phase: Phase::Run,
                started,
                ended: Moment::now(),
                bytes: Bytes(0),
                late: Lateness::default(),
            };
            let _ = exit_sender.send((end.code, span));
        })?;
        emulation.hosts.note_stops(host, process);
    }

    while work_log.spans.len() < hosts.len() {
        let (code, span) = exits.recv().await.context("no command is left")?;
        let name = &emulation.lab.hosts[span.host.0].name;
        ensure!(
            code == 0,
            "the command on {name} ended with code {code}; --logs DIR keeps what it printed"
        );
        work_log.spans.push(span);
        let percent = work_log.spans.len() * 100 / hosts.len();
        on_progress(Progress::Running(percent as u8))?;
    }
    work_log.ended = Moment::now();
    on_progress(Progress::Verifying)?;
    Ok(work_log)
}
