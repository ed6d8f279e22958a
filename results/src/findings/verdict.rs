//! How far an experiment's runs can be believed, in one sentence.

use std::collections::{BTreeMap, BTreeSet};

use crate::RunResult;
use crate::analysis::Analysis;
use crate::manifest::RunId;

impl Analysis<'_> {
    /// How far the runs can be believed, in one sentence.
    pub fn verdict(&self) -> String {
        let runs = self.runs;
        let all = runs.len();
        let untrusted = runs.iter().filter(|run| !run.fidelity.is_trusted()).count();
        let faulty = runs.iter().filter(|run| run.fault.is_some()).count();
        let failed = self.failed_runs.len();

        let mut parts = Vec::new();
        if untrusted > 0 {
            parts.push(format!(
                "{untrusted} of {all} untrusted and left out of the means"
            ));
        }
        if faulty > 0 {
            parts.push(format!("{faulty} with a wrong output"));
        }
        if parts.is_empty() {
            parts.push(format!("{all} of {all} trusted"));
        }
        let repeated = runs.iter().filter(|run| !run.discarded.is_empty()).count();
        if repeated > 0 {
            parts.push(format!("{repeated} made again at a lower speed"));
        }
        if failed > 0 {
            parts.push(format!("{failed} failed or damaged"));
        }
        parts.extend(self.runs_not_made());
        if mechanisms_differ_at_some_point(runs) {
            parts.push("not all made with the same datapath, disks and delay".into());
        }
        if speeds_differ_where_they_matter(runs) {
            parts.push("not all made at one speed, though their programs compute".into());
        }
        parts.extend(mixed_releases(runs));
        format!("Runs: {}.", parts.join("; "))
    }

    /// A phrase such as `4 not made yet (shards 2, 3 of 4)`, if any run has not been tried.
    pub(crate) fn runs_not_made(&self) -> Option<String> {
        let mut tried: BTreeSet<RunId> = self.runs.iter().map(RunId::of).collect();
        tried.extend(self.failed_runs.iter().cloned());
        let missing = self.missing_runs().saturating_sub(self.failed_runs.len());
        if missing == 0 {
            return None;
        }
        let mut phrase = format!("{missing} not made yet");
        if let Some(total) = self.manifest.shards {
            let shards = self.manifest.shards_with(|run| !tried.contains(run));
            let noun = if shards.len() == 1 { "shard" } else { "shards" };
            let numbers: Vec<String> = shards.iter().map(usize::to_string).collect();
            phrase += &format!(" ({noun} {} of {total})", numbers.join(", "));
        }
        Some(phrase)
    }
}

/// A phrase that names the releases that made the runs, if there are several.
fn mixed_releases(runs: &[RunResult]) -> Option<String> {
    let releases: BTreeSet<&str> = runs
        .iter()
        .map(|run| run.machine.testbed.as_str())
        .collect();
    let count = releases.len();
    if count < 2 {
        return None;
    }
    let list = Vec::from_iter(releases).join(", ");
    Some(format!("made by {count} releases of testbed ({list})"))
}

/// Whether two runs of one point differ in their datapath, or in how disks or delay were emulated.
fn mechanisms_differ_at_some_point(runs: &[RunResult]) -> bool {
    let mut first_of_point = BTreeMap::new();
    for run in runs {
        let own = &run.mechanisms;
        let first = first_of_point.entry(run.point).or_insert(own);
        if own.datapath != first.datapath || own.disks != first.disks || own.delay != first.delay {
            return true;
        }
    }
    false
}

/// Whether a run that depends on its speed is compared with one of another speed, as can happen
/// between shards.
fn speeds_differ_where_they_matter(runs: &[RunResult]) -> bool {
    let mut first_of_point = BTreeMap::new();
    for run in runs.iter().filter(|run| run.counts()) {
        let first = first_of_point.entry(run.point).or_insert(run);
        if run.speed != first.speed && run.depends_on_speed() {
            return true;
        }
    }
    false
}
