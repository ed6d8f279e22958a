//! Makes one run of an experiment and saves it. While the machine falls behind, it makes the run
//! again at a lower speed, which then holds for the later runs of the same point, and for the
//! earlier ones that depend on it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use testbed_labfile::BadInput;
use testbed_results::folder::{Claim, Writer};
use testbed_results::inputs::Snapshot;
use testbed_results::manifest::{Experiment, RunId};
use testbed_results::{Failure, FailureKind, RunResult};
use testbed_runtime::linux::{self, signals};
use testbed_runtime::outputs::Outputs;
use testbed_runtime::protocol::Options;
use testbed_units::Speed;
use testbed_workloads::tracker::Progress;

use super::run::{self, Made};

/// How often a run that another process is making is asked for again.
const CLAIM_PERIOD: Duration = Duration::from_millis(100);

/// Is told how a campaign goes. A run's `name` is for people.
pub trait Observer {
    /// `saved` runs are in the folder already, and `to_make` will follow.
    fn planned(&mut self, saved: &[RunResult], to_make: usize);
    fn started(&mut self, name: &str);
    /// A run that had finished is started again.
    fn reopened(&mut self, name: &str);
    /// Another process is making the run, in the same folder.
    fn waiting(&mut self);
    fn progressed(&mut self, progress: Progress);
    /// The run is made again at this speed. The machine fell behind in `attempt`, or else in
    /// another run of its point.
    fn slowing_down(&mut self, attempt: &RunResult, speed: Speed);
    /// The run could not be made again, so its earlier attempt stays.
    fn cannot_repeat(&mut self, why: &anyhow::Error);
    /// The logs of the run that has just failed are in this folder.
    fn saved_logs(&mut self, folder: &Path);
    fn finished(&mut self, result: &RunResult);
    /// The run has failed, and the campaign goes on without it.
    fn failed(&mut self, why: &anyhow::Error);
}

/// What came of one run. An error that ends the whole campaign is not among these.
pub(super) enum Attempt {
    Made(Box<RunResult>),
    Failed(anyhow::Error),
}

pub(super) struct Attempts<'a> {
    pub experiment: &'a Experiment,
    /// What all runs share.
    pub options: Options,
    pub has_several_runs: bool,
    pub retries: u32,
    pub writer: Option<Writer>,
    pub inputs: Snapshot,
    /// The present speed of each point.
    pub speeds: Vec<Speed>,
}

impl Attempts<'_> {
    /// The result of a run that is saved and will not be made again. The point goes on at the speed
    /// of a saved run, if that is lower.
    pub fn final_saved_result(&mut self, id: &RunId) -> Result<Option<RunResult>> {
        let saved = self.saved_result(id)?;
        Ok(saved.filter(|saved| self.lower_speed_for(saved).is_none()))
    }

    fn saved_result(&mut self, id: &RunId) -> Result<Option<RunResult>> {
        let Some(writer) = &self.writer else {
            return Ok(None);
        };
        let saved = writer.saved_result(id)?;
        if let Some(saved) = saved.as_ref().filter(|_| self.retries > 0) {
            self.speeds[id.point - 1] = lower(self.speeds[id.point - 1], saved.speed);
        }
        Ok(saved)
    }

    /// Whether the run counts, but cannot be compared with the slower runs of its point.
    pub fn is_too_quick(&self, run: &RunResult) -> bool {
        let is_quicker = self.speeds[run.point - 1].factor() < run.speed.factor();
        self.retries > 0 && is_quicker && run.counts() && run.depends_on_speed()
    }

    /// The speed at which to make a run again, if that is to be done.
    fn lower_speed_for(&self, run: &RunResult) -> Option<Speed> {
        let present = self.speeds[run.point - 1];
        if self.is_too_quick(run) {
            return Some(present);
        }
        let suggested = run.fidelity.suggested_speed.filter(|_| self.retries > 0)?;
        // Another run may have found a speed that is low enough.
        if present.factor() < run.speed.factor() {
            return Some(present);
        }
        Some(suggested)
    }

    /// Makes one run, unless another process does, and saves its result or its failure. It
    /// goes on from the `earlier` attempt, if none is saved.
    pub fn make(
        &mut self,
        id: &RunId,
        earlier: Option<RunResult>,
        observer: &mut dyn Observer,
    ) -> Result<Attempt> {
        let claim = match &self.writer {
            Some(writer) => Some(wait_for_claim(writer, id, observer)?),
            None => None,
        };
        let claim = claim.as_ref();
        let mut latest = match self.saved_result(id)?.or(earlier) {
            Some(earlier) => earlier,
            None => match self.make_once(id, self.speeds[id.point - 1], None, claim, observer)? {
                Attempt::Made(first) => *first,
                failed @ Attempt::Failed(_) => return Ok(failed),
            },
        };

        for _ in 0..self.retries {
            let Some(speed) = self.lower_speed_for(&latest) else {
                break;
            };
            observer.slowing_down(&latest, speed);
            match self.make_once(id, speed, Some(&latest), claim, observer)? {
                Attempt::Made(again) => latest = *again,
                Attempt::Failed(why) => {
                    observer.cannot_repeat(&why);
                    break;
                }
            }
            self.speeds[id.point - 1] = speed;
        }
        Ok(Attempt::Made(Box::new(latest)))
    }

    fn make_once(
        &mut self,
        id: &RunId,
        speed: Speed,
        earlier: Option<&RunResult>,
        claim: Option<&Claim>,
        observer: &mut dyn Observer,
    ) -> Result<Attempt> {
        let mut lab = self.experiment.labs[id.point - 1].clone();
        lab.routing = id.routing.clone();
        lab.speed = speed;
        let started = SystemTime::now();
        let mut outputs = Outputs::new();
        let mut on_progress = |progress| observer.progressed(progress);
        let made = run::run(&lab, self.options_of(id), &mut on_progress, &mut outputs);
        let Made {
            mut result,
            tables,
            files,
        } = match made {
            Ok(made) => made,
            Err(why) if signals::was_interrupted() => return Err(why),
            Err(why) => {
                self.save_failure(id, &why, &outputs, observer)?;
                return Ok(Attempt::Failed(why));
            }
        };

        result.point = id.point;
        result.values = self.experiment.manifest.values_at(id.point);
        for path in self.inputs.add_run(&files, started)? {
            result.notes.push(format!(
                "the run read {path} and changed it, so later runs may find another"
            ));
        }
        if let Some(earlier) = earlier {
            result.replace(earlier.clone());
        }
        if let Some((writer, claim)) = self.writer.as_ref().zip(claim) {
            writer.save(claim, &lab, &result, &tables, &self.inputs)?;
        }
        Ok(Attempt::Made(Box::new(result)))
    }

    fn options_of(&self, id: &RunId) -> Options {
        let mut options = Options {
            seed: id.seed,
            sweep_point: self.experiment.manifest.label(id.point),
            ..self.options.clone()
        };
        if let Some(folder) = &mut options.logs
            && self.has_several_runs
        {
            folder.push(id.folder_name());
        }
        options
    }

    fn save_failure(
        &self,
        id: &RunId,
        why: &anyhow::Error,
        outputs: &Outputs,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let Some((writer, failure)) = self.writer.as_ref().zip(failure_of(id, why)) else {
            return Ok(());
        };
        match writer.save_failure(&failure, outputs) {
            Ok(Some(folder)) => observer.saved_logs(&folder),
            Ok(None) => {}
            Err(unsaved) => return Err(unsaved.context(failure.cause)),
        }
        Ok(())
    }
}

fn lower(one: Speed, other: Speed) -> Speed {
    if other.factor() < one.factor() {
        other
    } else {
        one
    }
}

fn wait_for_claim(writer: &Writer, id: &RunId, observer: &mut dyn Observer) -> Result<Claim> {
    loop {
        if let Some(claim) = writer.claim(id) {
            return Ok(claim);
        }
        observer.waiting();
        std::thread::sleep(CLAIM_PERIOD);
        ensure!(!signals::was_interrupted(), "interrupted");
    }
}

/// Returns `None` for bad input, since a run that was refused has not been tried.
pub(super) fn failure_of(id: &RunId, why: &anyhow::Error) -> Option<Failure> {
    if why.is::<BadInput>() {
        return None;
    }
    Some(Failure::new(id, FailureKind::Failed, linux::explain(why)))
}
