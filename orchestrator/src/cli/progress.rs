//! One bar on stderr for all the runs of a campaign.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use testbed_results::RunResult;
use testbed_results::folder::Folder;
use testbed_results::manifest::RunId;
use testbed_runtime::linux;
use testbed_units::Speed;
use testbed_workloads::tracker::Progress;

use super::findings;
use super::output::{complain, inform, note};
use super::words::counted;
use crate::experiment::campaign::{Campaign, Observer, Tally};

const TEMPLATE: &str = "{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}";
const REDRAW_PERIOD: Duration = Duration::from_millis(500);

/// Whether each run gets a line of its own when it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lines {
    ForEachRun,
    None,
}

/// A bar without a length yet, which leaves no trace when it is dropped.
pub(super) fn bar() -> Result<ProgressBar> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(TEMPLATE)?);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// Carries the campaign out, and shows how it goes.
pub(super) fn follow(campaign: &Campaign, lines: Lines) -> Result<Tally> {
    let bar = bar()?;
    let mut display = Display {
        campaign,
        lines,
        bar,
        current_run: None,
        runs_done: 0,
        notes_shown: BTreeSet::new(),
    };
    let results = campaign.carry_out(&mut display);
    match (results, display.current_run) {
        (Err(why), Some(name)) if lines == Lines::ForEachRun => Err(why.context(name)),
        (results, _) => results,
    }
}

struct Display<'a> {
    campaign: &'a Campaign,
    lines: Lines,
    /// Each run is 100 steps of it.
    bar: ProgressBar,
    current_run: Option<String>,
    runs_done: u64,
    notes_shown: BTreeSet<String>,
}

impl Display<'_> {
    fn about_current_run(&self, text: &str) -> String {
        let name = self.current_run.as_deref().unwrap_or_default();
        format!("{name}: {text}")
    }
}

impl Observer for Display<'_> {
    fn planned(&mut self, saved: &[RunResult], to_make: usize) {
        if let Some(out) = &self.campaign.out
            && !saved.is_empty()
        {
            let count = counted(saved.len(), "run");
            note(&format!(
                "{} already has {count}; {to_make} to go",
                out.display()
            ));
            if let Some(untrusted) = saved.iter().find(|run| !run.fidelity.is_trusted()) {
                let folder = Folder(out.clone()).run(&RunId::of(untrusted));
                note(&format!(
                    "an untrusted run stays; to make it again, delete its folder, such as {}",
                    folder.0.display()
                ));
            }
        }
        self.bar.set_length(to_make as u64 * 100);
        self.bar.enable_steady_tick(REDRAW_PERIOD);
    }

    fn started(&mut self, name: &str) {
        self.current_run = Some(name.into());
        self.bar
            .set_message(self.about_current_run("building the lab"));
    }

    fn reopened(&mut self, name: &str) {
        self.bar.inc_length(100);
        self.started(name);
    }

    fn waiting(&mut self) {
        let text = "another testbed is making the same runs in this folder; each is made once";
        if self.notes_shown.insert(text.into()) {
            self.bar.suspend(|| note(text));
        }
        self.bar.set_message(self.about_current_run("waiting"));
    }

    fn progressed(&mut self, progress: Progress) {
        let (percent, phase) = match progress {
            Progress::WritingInput => (0, "writing the input"),
            Progress::Running(percent) => (percent, "running"),
            Progress::Verifying => (99, "checking the output"),
        };
        self.bar
            .set_position(self.runs_done * 100 + u64::from(percent));
        self.bar.set_message(self.about_current_run(phase));
    }

    fn slowing_down(&mut self, attempt: &RunResult, speed: Speed) {
        let evidence = attempt.fidelity.evidence.first();
        let why = evidence.map_or("", |evidence| &evidence.text);
        let words = if attempt.fidelity.is_trusted() {
            format!("making it again at speed {speed}, so that it can be compared with the others")
        } else {
            format!(
                "untrusted at speed {}, since {why}; making it again at speed {speed}, and going \
                 on at that",
                attempt.speed
            )
        };
        let line = self.about_current_run(&words);
        self.bar.suspend(|| note(&line));
    }

    fn cannot_repeat(&mut self, why: &anyhow::Error) {
        let why = linux::explain(why);
        let line = self.about_current_run(&format!("it cannot be made again: {why}"));
        self.bar.suspend(|| note(&line));
    }

    fn saved_logs(&mut self, folder: &Path) {
        let line = format!("the logs of the failed run are in {}", folder.display());
        self.bar.suspend(|| note(&line));
    }

    fn finished(&mut self, result: &RunResult) {
        self.runs_done += 1;
        for text in &result.notes {
            if self.notes_shown.insert(text.clone()) {
                self.bar.suspend(|| note(text));
            }
        }
        if self.lines == Lines::ForEachRun {
            let lab = &self.campaign.experiment.labs[result.point - 1];
            let line = self.about_current_run(&findings::of_run(result, lab));
            self.bar.suspend(|| inform(&line));
        }
    }

    fn failed(&mut self, why: &anyhow::Error) {
        self.runs_done += 1;
        let line = self.about_current_run(&linux::explain(why));
        self.bar.suspend(|| complain(&line));
    }
}
