//! A workload of the user's own command lines: an untimed setup, the timed one, and an untimed
//! check.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use testbed_units::{Bytes, HostId, Moment, quoted};
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::tracker::Progress;
use testbed_workloads::work_log::{Check, Lateness, Phase, Span, WorkLog};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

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
        let on_end = |span| {
            work_log.spans.push(span);
            let percent = work_log.spans.len() * 100 / self.hosts.len();
            on_progress(Progress::Running(percent as u8))
        };
        if let Some(failure) = self.run_everywhere("command", self.line, on_end).await? {
            bail!(failure.with_log("command"));
        }
        work_log.ended = Moment::now();
        ensure!(
            work_log.spans.iter().any(|span| !span.is_wasted),
            "every host of the command crashed, so the run has no end to time"
        );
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
        let survivors = work_log.spans.iter().filter(|span| !span.is_wasted);
        let mut hosts = self.hosts_that_are_up();
        hosts.retain(|&host| survivors.clone().any(|span| span.host == host));
        reports::take_from_hosts(self.emulation, program, &hosts, work_log)
    }

    fn hosts_that_are_up(&self) -> Vec<HostId> {
        let mut hosts = self.hosts.to_vec();
        hosts.retain(|&host| !self.emulation.hosts.is_down(host));
        hosts
    }

    /// Starts `line` on all hosts that are up, and waits until it has failed on one, or has ended
    /// on each. It is no failure if a host crashes under it.
    async fn run_everywhere(
        &self,
        step: &str,
        line: &str,
        mut on_end: impl FnMut(Span) -> Result<()>,
    ) -> Result<Option<Failure>> {
        let hosts = self.hosts_that_are_up();
        ensure!(!hosts.is_empty(), "all hosts of the {step} are down");
        let mut exits = JoinSet::new();
        for (index, &host) in hosts.iter().enumerate() {
            let started = Moment::now();
            let (exit_sender, exit) = oneshot::channel();
            let process = self.emulation.hosts.spawn_shell(host, line, move |end| {
                let _ = exit_sender.send(end);
            })?;
            self.emulation.hosts.note_stops(host, process);
            exits.spawn(async move { (exit.await.ok(), span_until_now(index, host, started)) });
        }

        let mut deadline = pin!(tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)));
        let mut running = BTreeSet::from_iter(&hosts);
        for _ in &hosts {
            let (end, mut span) = tokio::select! {
                exit = exits.join_next() => exit.context("no command is left")??,
                () = &mut deadline => bail!(self.complaint_of_timeout(step, &running)),
            };
            running.remove(&span.host);
            span.is_wasted = end.is_none();
            if let Some(end) = end.filter(|end| end.code != 0) {
                let host_name = self.emulation.lab.hosts[span.host.0].name.clone();
                return Ok(Some(Failure { host_name, end }));
            }
            on_end(span)?;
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
        attempt: 0,
        is_wasted: false,
        host,
        phase: Phase::Run,
        started,
        ended: Moment::now(),
        bytes: Bytes(0),
        late: Lateness::default(),
    }
}
