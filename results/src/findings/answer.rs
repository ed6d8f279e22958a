//! What an experiment has found, in one sentence.

use std::collections::BTreeMap;

use testbed_labfile::metric::{Better, Metric, Scope};

use crate::analysis::{Analysis, Cell, Change};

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

        let finding = if self.contests() == 1 {
            self.compare_at_one_point(&ranked, *best)
        } else if self.contenders.len() > 1 {
            self.compare_over_sweep()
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
        parts.extend(self.routings_without_result());
        format!("On {lab}, {}.", parts.join("; "))
    }

    /// Phrases such as `ecmp has no run that counts at 2 of 3 points`.
    pub(crate) fn routings_without_result(&self) -> Vec<String> {
        let mut by_empty_points: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for routing in &self.manifest.routings {
            let cells = self.cells.iter().filter(|cell| cell.routing == *routing);
            let empty_points = cells.filter(|cell| cell.counted_runs == 0).count();
            if empty_points > 0 {
                by_empty_points
                    .entry(empty_points)
                    .or_default()
                    .push(routing.clone());
            }
        }
        let points = self.manifest.points.len();
        let mut phrases = Vec::new();
        for (empty_points, routings) in by_empty_points {
            let verb = if routings.len() == 1 { "has" } else { "have" };
            let mut phrase = format!("{} {verb} no run that counts", join_with_and(&routings));
            if empty_points < points {
                phrase += &format!(" at {empty_points} of {points} points");
            }
            phrases.push(phrase);
        }
        phrases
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

    /// If none can win, the phrase only gives the figure of `best_mean`.
    fn compare_at_one_point(&self, ranked: &[RankedCell], best_mean: RankedCell) -> String {
        let mut comparisons = Vec::new();
        let mut is_tied = false;
        let winner = self.winner(ranked);
        if let Some(winner) = winner {
            for other in ranked {
                let is_rival = self.can_win(other.cell) || self.leads(winner.cell, other.cell);
                if is_rival && other.cell.label != winner.cell.label {
                    comparisons.push(self.compare_cells(winner.cell, other.cell));
                    let change = self.change(self.measure, winner.cell, other.cell);
                    is_tied |= change.is_some_and(|it| it.beyond_noise == Some(false));
                }
            }
        }
        let named = winner.unwrap_or(best_mean);
        let Cell { routing, label, .. } = named.cell;
        let measure = self.measure_name();
        let mean = self.measure.text(named.mean);
        if comparisons.is_empty() && self.manifest.by.is_some() {
            return format!("the {measure} with {label} is {mean}");
        }
        if comparisons.is_empty() {
            return format!("the {measure} under {routing} routing is {mean}");
        }
        // This stays true if the lab's file has forgotten to say which end is better.
        let best = match (self.measure.scope, self.measure.better) {
            (Scope::Own, Better::Lower) => "lowest",
            (Scope::Own, Better::Higher) => "highest",
            _ => "best",
        };
        let comparisons = join_with_and(&comparisons);
        let mut finding = if is_tied {
            format!(
                "none has the {best} {measure} beyond the noise; {label} has {mean}: {comparisons}"
            )
        } else {
            format!("{label} has the {best} {measure}, {mean}: {comparisons}")
        };
        if let Some(remark) = self.remark_on_last_end(named.cell) {
            finding += &format!("; {remark}");
        }
        finding
    }

    /// A phrase that says when the last job ended, if the cells are ranked by something else.
    fn remark_on_last_end(&self, cell: &Cell) -> Option<String> {
        if !self.is_about_single_jobs() {
            return None;
        }
        let end = Metric::JOB_TIME.text(cell.job_seconds?.mean);
        let mut remark = format!("its last job ends at {end}");
        if let Some(change) = cell.job_seconds_change {
            remark += &format!(", {}", change_in_words(change, self.manifest.baseline()));
        }
        Some(remark)
    }

    /// The cell that leads seed by seed, of those that can win. The best mean is only the first
    /// candidate, because one long seed, or one that was left out, can reverse two means.
    fn winner<'c>(&self, ranked: &[RankedCell<'c>]) -> Option<RankedCell<'c>> {
        let mut candidates = ranked.iter().filter(|each| self.can_win(each.cell));
        let mut winner = candidates.next()?;
        for candidate in candidates {
            if self.leads(candidate.cell, winner.cell) {
                winner = candidate;
            }
        }
        Some(*winner)
    }

    /// A routing that has run as its fallback has no gain of its own.
    fn can_win(&self, cell: &Cell) -> bool {
        !cell.decided_nothing || self.manifest.by.is_some()
    }

    /// Whether a cell does better than another, on the seeds that they share.
    fn leads(&self, cell: &Cell, other: &Cell) -> bool {
        let change = self.change_in_cost(self.measure, cell, other);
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
        if self.measure.better == Better::Lower {
            ranked.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        } else {
            ranked.sort_by(|a, b| b.mean.total_cmp(&a.mean));
        }
        ranked
    }

    /// A phrase such as `36% below ecmp`.
    fn compare_cells(&self, best: &Cell, other: &Cell) -> String {
        let name = &other.label;
        if let Some(change) = self.change(self.measure, best, other) {
            return change_in_words(change, name);
        }
        match self.estimate(other) {
            Some(estimate) if !self.pairs(self.measure, best, other).is_empty() => {
                format!("against {} for {name}", self.measure.text(estimate.mean))
            }
            _ => format!("with no seed in common with {name}"),
        }
    }

    fn compare_over_sweep(&self) -> String {
        let baseline = self.manifest.baseline();
        let mut phrases = Vec::new();
        for label in &self.contenders {
            if label != baseline {
                phrases.push(self.wins_and_losses(label, baseline));
            }
        }
        let phrases = phrases.join("; ");
        if self.has_several_jobs || self.is_about_single_jobs() || self.measure.is_always_shown() {
            return format!("by {}, {phrases}", self.measure_name());
        }
        phrases
    }

    /// A phrase such as `ecmp beats default at 2 of 3 points, by up to 36%`.
    fn wins_and_losses(&self, label: &str, baseline: &str) -> String {
        let mut changes = Vec::new();
        for cell in self.cells.iter().filter(|cell| cell.label == label) {
            if let Some(change) = cell.change {
                changes.push((cell, change));
            }
        }
        if changes.is_empty() {
            return format!("{label} could not be compared with {baseline}");
        }
        // A point with a single pair of runs counts only if no point has more.
        let has_single_seeds = changes.iter().all(|(_, change)| change.interval.is_none());
        let mut gains = Vec::new();
        let mut in_noise = Vec::new();
        for (cell, change) in &changes {
            let gain = self.gain(change);
            let is_gain_of_fallback = !self.can_win(cell) && gain > 0.0;
            if change.beyond_noise.unwrap_or(has_single_seeds) && !is_gain_of_fallback {
                gains.push(gain);
            } else if change.beyond_noise == Some(false) {
                in_noise.push(change.share * 100.0);
            }
        }
        let points = self.contests();
        let wins = gains.iter().filter(|&&gain| gain > 0.0).count();
        let losses = gains.iter().filter(|&&gain| gain < 0.0).count();

        let mut parts = Vec::new();
        if wins > 0 {
            let most = gains.iter().copied().fold(0.0, f64::max) * 100.0;
            parts.push(format!(
                "beats {baseline} at {wins} of {points} points, by up to {most:.0}%"
            ));
        }
        if losses > 0 {
            parts.push(format!(
                "loses to {baseline} at {losses} of {points} points"
            ));
        }
        in_noise.sort_by(f64::total_cmp);
        if let Some((least, most)) = in_noise.first().zip(in_noise.last()) {
            let count = in_noise.len();
            parts.push(format!(
                "is inside the noise of {baseline} at {count} of {points} points, \
                 with changes of {least:+.0}% to {most:+.0}%"
            ));
        }
        if parts.is_empty() {
            parts.push(format!("shows no gain over {baseline}"));
        }
        let mut phrase = format!("{label} {}", join_with_and(&parts));
        if changes.len() < points {
            phrase += &format!(", and could not be compared at {}", points - changes.len());
        }
        if has_single_seeds {
            phrase += " (on single seeds)";
        }
        phrase
    }

    /// The share of a change, signed so that an improvement is positive.
    fn gain(&self, change: &Change) -> f64 {
        if self.measure.better == Better::Lower {
            -change.share
        } else {
            change.share
        }
    }
}

/// `other` is what the change is against.
fn change_in_words(change: Change, other: &str) -> String {
    let percent = change.share.abs() * 100.0;
    let direction = if change.share < 0.0 { "below" } else { "above" };
    match change.beyond_noise {
        Some(true) => format!("{percent:.0}% {direction} {other}"),
        Some(false) => format!("{percent:.0}% {direction} {other} but inside the noise"),
        None => format!("{percent:.0}% {direction} {other} on a single seed"),
    }
}

/// Joins phrases as in `a, b, and c`.
fn join_with_and(phrases: &[String]) -> String {
    match phrases {
        [] => String::new(),
        [only] => only.clone(),
        [earlier @ .., last] => format!("{}, and {last}", earlier.join(", ")),
    }
}
