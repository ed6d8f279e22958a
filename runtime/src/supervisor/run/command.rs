//! A workload of the user's own command lines: an untimed setup, the timed one, and an untimed
//! check.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use testbed_units::{Bytes, HostId, Moment, quoted};
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::tracker::Progress;
use testbed_workloads::work_log::{Check, Lateness, Phase, Span, WorkLog};
use tokio::sync::mpsc::unbounded_channel;

use super::reports::{self, Report};
use crate::supervisor::emulation::Emulation;
use crate::supervisor::hosts::CommandEnd;

pub struct Commands<'a> {
    pub emulation: &'a Emulation,
    pub hosts: &'a [HostId],
    pub setup: Option<&'a str>,
    pub line: &'a str,
    pub check: Option<&'a str>,
    pub timeout: Option<Duration>,
}

/// A line that has ended with another code than 0.
struct Failure {
    host_name: String,
    end: CommandEnd,
}

impl Failure {
    /// `step` is what the line is for.
    fn in_words(&self, step: &str) -> String {
        let code = self.end.code;
        format!("the {step} on {} ended with code {code}", self.host_name)
    }

    fn with_log(&self, step: &str) -> String {
        let lines = &self.end.final_lines;
        format!(
            "{}; --logs DIR keeps what it printed{lines}",
            self.in_words(step)
        )
    }
}

impl Commands<'_> {
    pub async fn run(
        &self,
        mut on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<(WorkLog, Vec<Report>)> {
        if let Some(setup) = self.setup {
            on_progress(Progress::WritingInput)?;
            if let Some(failure) = self.run_everywhere("setup", setup, |_| Ok(())).await? {
                bail!(failure.with_log("setup"));
            }
        }

        on_progress(Progress::Running(0))?;
        let mut work_log = WorkLog {
            started: Moment::now(),
            ..WorkLog::default()
        };
        let on_success = |span| {
            work_log.spans.push(span);
            let percent = work_log.spans.len() * 100 / self.hosts.len();
            on_progress(Progress::Running(percent as u8))
        };
        if let Some(failure) = self
            .run_everywhere("command", self.line, on_success)
            .await?
        {
            bail!(failure.with_log("command"));
        }
        work_log.ended = Moment::now();
        on_progress(Progress::Verifying)?;
        let mut reports = self.take_reports("the command", &work_log)?;

        if let Some(check) = self.check {
            let failure = self.run_everywhere("check", check, |_| Ok(())).await?;
            work_log.check = Some(Check {
                checksum: None,
                fault: failure.map(fault_of_check),
            });
            reports.extend(self.take_reports("the check", &work_log)?);
        }
        Ok((work_log, reports))
    }

    fn take_reports(&self, program: &str, work_log: &WorkLog) -> Result<Vec<Report>> {
        reports::take_from_hosts(self.emulation, program, self.hosts, work_log)
    }

    /// Starts `line` on all hosts at once, and waits until it has succeeded on each or failed on
    /// one.
    async fn run_everywhere(
        &self,
        step: &str,
        line: &str,
        mut on_success: impl FnMut(Span) -> Result<()>,
    ) -> Result<Option<Failure>> {
        let (exit_sender, mut exits) = unbounded_channel();
        for (index, &host) in self.hosts.iter().enumerate() {
            let started = Moment::now();
            let exit_sender = exit_sender.clone();
            let process = self.emulation.hosts.spawn_shell(host, line, move |end| {
                let _ = exit_sender.send((end, span_until_now(index, host, started)));
            })?;
            self.emulation.hosts.note_stops(host, process);
        }

        let mut deadline = pin!(tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)));
        let mut running = BTreeSet::from_iter(self.hosts);
        for _ in self.hosts {
            let (end, span) = tokio::select! {
                exit = exits.recv() => exit.context("no command is left")?,
                () = &mut deadline => bail!(self.complaint_of_timeout(step, &running)),
            };
            running.remove(&span.host);
            if end.code != 0 {
                let host_name = self.emulation.lab.hosts[span.host.0].name.clone();
                return Ok(Some(Failure { host_name, end }));
            }
            on_success(span)?;
        }
        Ok(None)
    }

    fn complaint_of_timeout(&self, step: &str, running: &BTreeSet<&HostId>) -> String {
        let lab = &self.emulation.lab;
        let name = running.first().map_or("", |host| &lab.hosts[host.0].name);
        let timeout = lab.speed.emulated_time(self.timeout.unwrap_or_default());
        format!(
            "the {step} on {name} was still running after its timeout of {:.3} s",
            timeout.as_secs_f64()
        )
    }
}

/// A fault is one line, since it goes into tables.
fn fault_of_check(failure: Failure) -> String {
    let words = failure.in_words("check");
    match &failure.end.last_words {
        Some(line) if !failure.end.final_lines.is_empty() => {
            format!("{words} after saying {line}", line = quoted(line))
        }
        _ => words,
    }
}

fn span_until_now(index: usize, host: HostId, started: Moment) -> Span {
    Span {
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
    }
}
