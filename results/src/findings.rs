//! Puts an [`Analysis`] into words and into a table, for the terminal and for the report.

use std::collections::{BTreeMap, BTreeSet};

use crate::RunResult;
use crate::analysis::{Analysis, Cell, Change, Measure};

/// Stands in a table for a figure that there is none of.
pub(crate) const NO_FIGURE: &str = "-";

/// A cell with its mean of the experiment's measure.
#[derive(Clone, Copy)]
struct RankedCell<'a> {
    cell: &'a Cell,
    mean: f64,
}

impl Analysis<'_> {
    /// The finding, in one sentence.
    pub fn answer(&self) -> String {
        let lab = &self.manifest.name;
        let ranked = self.ranked();
        let Some((best, others)) = ranked.split_first() else {
            return format!(
                "There is no answer for {lab}, because it has no trusted run with the right output."
            );
        };
        let measure = self.measure_name();

        let finding = if self.manifest.points.len() == 1 {
            self.compare_routings_at_one_point(&ranked, *best)
        } else if self.manifest.routings.len() > 1 {
            self.compare_routings_over_sweep()
        } else {
            let worst = others.last().unwrap_or(best);
            format!(
                "the {measure} goes from {} at {} to {} at {}",
                self.measure.text(worst.mean),
                self.manifest.label(worst.cell.point),
                self.measure.text(best.mean),
                self.manifest.label(best.cell.point)
            )
        };
        let mut parts = vec![finding];
        for routing in &self.manifest.routings {
            parts.extend(self.remark_on_fallback(routing));
        }
        format!("On {lab}, {}.", parts.join("; "))
    }

    /// A phrase that says where a routing decided nothing, if it did so anywhere.
    fn remark_on_fallback(&self, routing: &str) -> Option<String> {
        let fallback_points = self
            .cells
            .iter()
            .filter(|cell| cell.routing == routing && self.left_traffic_to_fallback(cell))
            .count();
        if fallback_points == 0 {
            return None;
        }
        let mut remark = format!("{routing} decided nothing and ran as its fallback");
        let points = self.manifest.points.len();
        if fallback_points < points {
            remark += &format!(" at {fallback_points} of {points} points");
        }
        Some(remark)
    }

    /// If no routing can win, the phrase only gives the figure of `best_mean`.
    fn compare_routings_at_one_point(
        &self,
        ranked: &[RankedCell],
        best_mean: RankedCell,
    ) -> String {
        let mut comparisons = Vec::new();
        let winner = self.winner(ranked);
        if let Some(winner) = winner {
            for other in ranked {
                let is_rival = !other.cell.decided_nothing || self.leads(winner.cell, other.cell);
                if is_rival && other.cell.routing != winner.cell.routing {
                    comparisons.push(self.compare_cells(winner.cell, other.cell));
                }
            }
        }
        let named = winner.unwrap_or(best_mean);
        let routing = &named.cell.routing;
        let measure = self.measure_name();
        let mean = self.measure.text(named.mean);
        if comparisons.is_empty() {
            return format!("the {measure} under {routing} routing is {mean}");
        }
        let comparisons = join_with_and(&comparisons);
        let mut finding = format!("{routing} has the best {measure}, {mean}: {comparisons}");
        if let Some(remark) = self.remark_on_last_end(named.cell) {
            finding += &format!("; {remark}");
        }
        finding
    }

    /// A phrase that says when the last job ended, if the routings are ranked by something else.
    fn remark_on_last_end(&self, cell: &Cell) -> Option<String> {
        if !self.measure.is_over_jobs() {
            return None;
        }
        let end = Measure::JobTime.text(cell.job_seconds?.mean);
        let mut remark = format!("its last job ends at {end}");
        if let Some(change) = cell.job_seconds_change {
            remark += &format!(", {}", change_in_words(change, self.manifest.baseline()));
        }
        Some(remark)
    }

    /// The cell that leads seed by seed, of those that can win. The best mean is only the first
    /// candidate, because one long seed, or one that was left out, can reverse two means.
    fn winner<'c>(&self, ranked: &[RankedCell<'c>]) -> Option<RankedCell<'c>> {
        let mut candidates = ranked.iter().filter(|each| !each.cell.decided_nothing);
        let mut winner = candidates.next()?;
        for candidate in candidates {
            if self.leads(candidate.cell, winner.cell) {
                winner = candidate;
            }
        }
        Some(*winner)
    }

    /// Whether a cell does better than another of its point, on the seeds that they share.
    fn leads(&self, cell: &Cell, other: &Cell) -> bool {
        let change = self.change(
            self.measure,
            cell.point,
            &cell.routing,
            &other.routing,
            Measure::cost,
        );
        change.is_some_and(|change| change.share < 0.0)
    }

    /// The cells that have a mean, the best first.
    fn ranked(&self) -> Vec<RankedCell<'_>> {
        let mut ranked = Vec::new();
        for cell in &self.cells {
            if let Some(estimate) = self.estimate(cell) {
                let mean = estimate.mean;
                ranked.push(RankedCell { cell, mean });
            }
        }
        if self.measure.is_time() {
            ranked.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        } else {
            ranked.sort_by(|a, b| b.mean.total_cmp(&a.mean));
        }
        ranked
    }

    /// A phrase such as `36% below ecmp`, for two cells of one point.
    fn compare_cells(&self, best: &Cell, other: &Cell) -> String {
        let name = &other.routing;
        let Some(change) = self.change(
            self.measure,
            best.point,
            &best.routing,
            name,
            Measure::positive,
        ) else {
            return format!("with no seed in common with {name}");
        };
        change_in_words(change, name)
    }

    fn compare_routings_over_sweep(&self) -> String {
        let baseline = self.manifest.baseline();
        let mut phrases = Vec::new();
        for routing in &self.manifest.routings {
            if routing != baseline {
                phrases.push(self.wins_and_losses(routing, baseline));
            }
        }
        let phrases = phrases.join("; ");
        if self.has_several_jobs || self.measure.is_over_jobs() {
            return format!("by {}, {phrases}", self.measure_name());
        }
        phrases
    }

    /// A phrase such as `ecmp beats default at 2 of 3 points, by up to 36%`.
    fn wins_and_losses(&self, routing: &str, baseline: &str) -> String {
        let mut changes = Vec::new();
        for cell in self.cells.iter().filter(|cell| cell.routing == routing) {
            if let Some(change) = cell.change {
                changes.push((cell, change));
            }
        }
        if changes.is_empty() {
            return format!("{routing} could not be compared with {baseline}");
        }
        // A point with a single pair of runs counts only if no point has more.
        let has_single_seeds = changes.iter().all(|(_, change)| change.interval.is_none());
        let mut gains = Vec::new();
        for (cell, change) in &changes {
            let gain = self.gain(change);
            let is_gain_of_fallback = cell.decided_nothing && gain > 0.0;
            if change.beyond_noise.unwrap_or(has_single_seeds) && !is_gain_of_fallback {
                gains.push(gain);
            }
        }
        let points = changes.len();
        let wins = gains.iter().filter(|&&gain| gain > 0.0).count();
        let losses = gains.iter().filter(|&&gain| gain < 0.0).count();

        let mut phrase = if wins == 0 {
            format!("{routing} beats {baseline} at none of {points} points")
        } else {
            let most = gains.iter().copied().fold(0.0, f64::max) * 100.0;
            format!("{routing} beats {baseline} at {wins} of {points} points, by up to {most:.0}%")
        };
        if losses > 0 {
            phrase += &format!(", and loses at {losses}");
        }
        if has_single_seeds {
            phrase += " (on single seeds)";
        }
        phrase
    }

    /// The share of a change, signed so that an improvement is positive.
    fn gain(&self, change: &Change) -> f64 {
        if self.measure.is_time() {
            -change.share
        } else {
            change.share
        }
    }

    /// How far the runs can be believed, in one sentence.
    pub fn verdict(&self) -> String {
        let runs = self.runs;
        let all = runs.len();
        let untrusted = runs.iter().filter(|run| !run.fidelity.is_trusted()).count();
        let faulty = runs.iter().filter(|run| run.fault.is_some()).count();
        let failed = self.failed_runs;
        let missing = self.missing_runs().saturating_sub(failed);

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
        if failed > 0 {
            parts.push(format!("{failed} failed or damaged"));
        }
        if missing > 0 {
            parts.push(format!("{missing} not made yet"));
        }
        if mechanisms_differ_at_some_point(runs) {
            parts.push("not all made with the same datapath, disks and delay".into());
        }
        parts.extend(mixed_releases(runs));
        format!("Runs: {}.", parts.join("; "))
    }

    /// The headings, and a row for each cell that has runs. The heading of a column of numbers
    /// starts with `>`.
    pub fn table(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let rows = self
            .cells
            .iter()
            .filter(|cell| cell.runs > 0)
            .map(|cell| self.table_row(cell))
            .collect();
        (self.table_headings(), rows)
    }

    /// The headings of the columns that say which cell a row is about.
    pub(crate) fn cell_headings(&self) -> Vec<String> {
        let mut headings = Vec::new();
        for axis in 0..self.manifest.axes.len() {
            let name = self.manifest.short_name(axis);
            headings.push(name.trim_start_matches('>').to_owned());
        }
        headings.push("routing".into());
        headings
    }

    fn table_headings(&self) -> Vec<String> {
        let mut headings = self.cell_headings();
        headings.push(format!(">{}", self.measure_name()));
        headings.push(">95% interval".into());
        headings.push(">counted".into());
        if self.manifest.routings.len() > 1 {
            headings.push(format!("against {}", self.manifest.baseline()));
        }
        headings
    }

    /// What a cell has under [`Self::cell_headings`].
    pub(crate) fn cell_labels(&self, cell: &Cell) -> Vec<String> {
        let mut row = self.manifest.points[cell.point - 1].values.clone();
        if self.left_traffic_to_fallback(cell) {
            row.push(format!("{} (decided nothing)", cell.routing));
        } else {
            row.push(cell.routing.clone());
        }
        row
    }

    fn table_row(&self, cell: &Cell) -> Vec<String> {
        let estimate = self.estimate(cell);
        let mut row = self.cell_labels(cell);
        row.push(match estimate {
            Some(estimate) => self.measure.text(estimate.mean),
            None => NO_FIGURE.into(),
        });
        row.push(match estimate.and_then(|estimate| estimate.margin) {
            Some(margin) => format!("±{}", self.measure.text(margin)),
            None => NO_FIGURE.into(),
        });
        row.push(format!("{}/{}", cell.counted_runs, cell.runs));
        if self.manifest.routings.len() > 1 {
            row.push(match cell.change {
                Some(change) => change.to_string(),
                None => NO_FIGURE.into(),
            });
        }
        row
    }
}

/// `other` is the routing that the change is against.
fn change_in_words(change: Change, other: &str) -> String {
    let percent = change.share.abs() * 100.0;
    let direction = if change.share < 0.0 { "below" } else { "above" };
    match change.beyond_noise {
        Some(true) => format!("{percent:.0}% {direction} {other}"),
        Some(false) => format!("inside the noise of {other}"),
        None => format!("{percent:.0}% {direction} {other} on a single seed"),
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

/// Joins phrases as in `a, b, and c`.
fn join_with_and(phrases: &[String]) -> String {
    match phrases {
        [] => String::new(),
        [only] => only.clone(),
        [earlier @ .., last] => format!("{}, and {last}", earlier.join(", ")),
    }
}
