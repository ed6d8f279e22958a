//! An analysis in words, and as a table.

use std::collections::BTreeMap;

use crate::RunResult;
use crate::analysis::{Analysis, Cell, Measure};

impl<'a> Analysis<'a> {
    /// The cells that have a mean, the best first.
    fn ranked<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>) -> Vec<(&'c Cell, f64)> {
        let mut ranked: Vec<_> = cells
            .into_iter()
            .filter_map(|cell| Some((cell, self.estimate(cell)?.mean)))
            .collect();
        ranked.sort_by(|a, b| {
            if self.measure == Measure::JobTime {
                a.1.total_cmp(&b.1)
            } else {
                b.1.total_cmp(&a.1)
            }
        });
        ranked
    }

    /// The finding, in one sentence.
    pub fn answer(&self) -> String {
        let (name, measure, ranked) = (&self.manifest.name, self.measure, self.ranked(&self.cells));
        let ([(best, top), ..], [.., (worst, bottom)]) = (&ranked[..], &ranked[..]) else {
            return format!(
                "There is no answer for {name}, because it has no trusted run with the right output."
            );
        };
        let (what, top) = (measure.name(), measure.text(*top));
        match (self.manifest.points.len(), ranked.len()) {
            (1, 1) => format!(
                "On {name}, the {what} under {} routing is {top}.",
                best.routing
            ),
            (1, _) => format!(
                "On {name}, {} has the best {what}, {top}: {}.",
                best.routing,
                self.against_the_rest(best, &ranked[1..])
            ),
            _ if self.manifest.routings.len() > 1 => {
                format!("On {name}, {}.", self.across_points())
            }
            _ => {
                let [at_best, at_worst] = [best, worst].map(|cell| self.manifest.label(cell.point));
                format!(
                    "On {name}, the {what} goes from {} at {at_worst} to {top} at {at_best}.",
                    measure.text(*bottom)
                )
            }
        }
    }

    fn against_the_rest(&self, best: &Cell, others: &[(&Cell, f64)]) -> String {
        let phrase = |(other, _): &(&Cell, f64)| {
            let (name, change) = (
                &other.routing,
                self.change(best.point, &best.routing, &other.routing, Measure::of),
            );
            let Some(change) = change else {
                return format!("with no seed in common with {name}");
            };
            let size = format!(
                "{:.0}% {} {name}",
                change.share.abs() * 100.0,
                if change.share < 0.0 { "below" } else { "above" }
            );
            match change.beyond_noise {
                Some(true) => size,
                Some(false) => format!("inside the noise of {name}"),
                None => format!("{size} on a single seed"),
            }
        };
        in_words(others.iter().map(phrase).collect())
    }

    fn across_points(&self) -> String {
        let baseline = self.manifest.baseline();
        let sign = if self.measure == Measure::JobTime {
            -1.0
        } else {
            1.0
        };
        let phrase = |routing: &String| {
            let changes = || {
                self.cells
                    .iter()
                    .filter(|cell| cell.routing == *routing)
                    .filter_map(|cell| cell.change)
            };
            let is_proven = changes().any(|change| change.interval.is_some());
            let clear = || {
                changes()
                    .filter(|change| change.beyond_noise.unwrap_or(!is_proven))
                    .map(|change| change.share * sign)
            };
            let (wins, losses) = (
                clear().filter(|gain| *gain > 0.0).count(),
                clear().filter(|gain| *gain < 0.0).count(),
            );
            let most = clear().fold(0.0, f64::max) * 100.0;
            let points = changes().count();
            let won = match wins {
                _ if points == 0 => {
                    return format!("{routing} could not be compared with {baseline}");
                }
                0 => format!("{routing} beats {baseline} at none of {points} points"),
                _ => format!(
                    "{routing} beats {baseline} at {wins} of {points} points, by up to {most:.0}%"
                ),
            };
            let lost = if losses > 0 {
                format!(", and loses at {losses}")
            } else {
                String::new()
            };
            won + &lost + if is_proven { "" } else { " (on single seeds)" }
        };
        self.manifest
            .routings
            .iter()
            .filter(|routing| *routing != baseline)
            .map(phrase)
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// How far the runs can be believed, in one sentence.
    pub fn verdict(&self) -> String {
        let count = |is: fn(&RunResult) -> bool| self.runs.iter().filter(|run| is(run)).count();
        let (all, untrusted, faulty) = (
            self.runs.len(),
            count(|run| !run.fidelity.is_trusted()),
            count(|run| run.fault.is_some()),
        );
        let mut parts = Vec::new();
        parts.extend(
            (untrusted > 0)
                .then(|| format!("{untrusted} of {all} untrusted and left out of the means")),
        );
        parts.extend((faulty > 0).then(|| format!("{faulty} with a wrong output")));
        if parts.is_empty() {
            parts.push(format!("{all} of {all} trusted"));
        }
        parts.extend(
            (self.missing_runs() > 0).then(|| format!("{} not made yet", self.missing_runs())),
        );
        let means = |run: &'a RunResult| {
            (
                run.point,
                (
                    run.mechanisms.datapath,
                    &run.mechanisms.disks,
                    &run.mechanisms.delay,
                ),
            )
        };
        let last_of_point: BTreeMap<_, _> = self.runs.iter().map(means).collect();
        let is_mixed = self
            .runs
            .iter()
            .map(means)
            .any(|(point, own)| last_of_point[&point] != own);
        parts.extend(
            is_mixed.then(|| "not all made with the same datapath, disks and delay".into()),
        );
        format!("Runs: {}.", parts.join("; "))
    }

    /// Headings, of which those of numbers start with `>`, and a row for each cell that has runs.
    pub fn table(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let (manifest, measure) = (self.manifest, self.measure);
        let mut headings: Vec<_> = (0..manifest.axes.len())
            .map(|axis| manifest.short_name(axis).trim_start_matches('>').to_owned())
            .collect();
        headings.extend([
            "routing".into(),
            format!(">{}", measure.name()),
            ">95% interval".into(),
            ">counted".into(),
        ]);
        headings.extend(
            (manifest.routings.len() > 1).then(|| format!("against {}", manifest.baseline())),
        );
        let row = |cell: &Cell| {
            let (estimate, or_dash) = (self.estimate(cell), |text: Option<String>| {
                text.unwrap_or("-".into())
            });
            let mut row = manifest.points[cell.point - 1].values.clone();
            row.extend([
                cell.routing.clone(),
                or_dash(estimate.map(|estimate| measure.text(estimate.mean))),
                or_dash(
                    estimate
                        .and_then(|estimate| Some(format!("±{}", measure.text(estimate.margin?)))),
                ),
                format!("{}/{}", cell.counted_runs, cell.runs),
            ]);
            row.extend(
                (manifest.routings.len() > 1)
                    .then(|| or_dash(cell.change.map(|change| change.to_string()))),
            );
            row
        };
        (
            headings,
            self.cells
                .iter()
                .filter(|cell| cell.runs > 0)
                .map(row)
                .collect(),
        )
    }
}

fn in_words(mut phrases: Vec<String>) -> String {
    let last = phrases.pop().unwrap_or_default();
    if phrases.is_empty() {
        last
    } else {
        format!("{}, and {last}", phrases.join(", "))
    }
}
