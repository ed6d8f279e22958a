//! Picks one typical run of each routing, and makes the figures that show those runs in detail.

use super::Report;
use super::connections;
use super::distributions::{self, Series};
use super::figure::{Details, Figure};
use super::job_timeline::job_timeline;
use super::load::{loaded_topology, use_over_time};
use super::timeline::timeline;
use crate::folder::Saved;
use crate::manifest::RunId;
use crate::run::sorted_seconds;
use crate::tables::Tables;
use crate::{Failure, FailureKind, RunResult};

struct TypicalRun<'a> {
    /// The position of its routing in the experiment, which sets its colour.
    routing_index: usize,
    run: &'a RunResult,
}

impl Report<'_> {
    /// A run whose tables cannot be read gets no figures, and is added to `damaged`.
    pub(super) fn details(&self, saved: &Saved, damaged: &mut Vec<Failure>) -> Details {
        let typical_runs = self.typical_runs();
        let job_times = typical_runs.iter().map(|each| each.run.job_seconds);
        let longest_seconds = job_times.fold(0.0, f64::max);

        let mut details = Details::default();
        self.add_job_figures(&mut details, &typical_runs, longest_seconds);
        let mut transfers = Vec::new();
        let mut reroutes = Vec::new();
        for TypicalRun { routing_index, run } in typical_runs {
            let id = RunId::of(run);
            let (_, folder) = &saved.runs[&id];
            let tables = match folder.tables() {
                Ok(tables) => tables,
                Err(why) => {
                    let cause = folder.with_remedy(&why);
                    damaged.push(Failure::new(&id, FailureKind::DamagedTable, cause));
                    continue;
                }
            };
            self.add_figures_of_run(&mut details, run, &tables, longest_seconds);

            let series = |values| Series {
                routing_index,
                routing: &run.routing,
                values,
            };
            transfers.push(series(distributions::transfer_times(&tables)));
            reroutes.push(series(distributions::reroute_times(&tables)));
        }

        let which = format!("in each routing's median run{}", self.at_shown_point());
        if transfers.iter().any(|series| !series.values.is_empty()) {
            let caption = format!(
                "Cumulative distribution of the times of transfers between hosts, {which}."
            );
            let chart = distributions::transfer_chart(&transfers);
            details
                .transfers
                .push(Figure::of_chart("transfers", caption, chart));
        }
        if reroutes.iter().any(|series| !series.values.is_empty()) {
            let caption = format!("When shuffle transfers left the default path, {which}.");
            let chart = distributions::reroute_chart(&reroutes);
            details
                .reroutes
                .push(Figure::of_chart("reroutes", caption, chart));
        }
        details
    }

    /// Each routing's median run: among its runs that count, or among all if none counts.
    fn typical_runs(&self) -> Vec<TypicalRun<'_>> {
        let analysis = &self.analysis;
        let measure = analysis.measure;
        let mut typical_runs = Vec::new();
        for (routing_index, routing) in analysis.manifest.routings.iter().enumerate() {
            let mut runs: Vec<_> = analysis.counted(self.shown_point, routing).collect();
            if runs.is_empty() {
                runs = analysis.runs_of(self.shown_point, routing).to_vec();
            }
            runs.sort_by(|a, b| measure.of(a).total_cmp(&measure.of(b)));
            if let Some(&run) = runs.get(runs.len() / 2) {
                typical_runs.push(TypicalRun { routing_index, run });
            }
        }
        typical_runs
    }

    fn name_in_caption(&self, run: &RunResult) -> String {
        let mut name = self.name_of(run);
        if !run.counts() {
            name += " (left out of the means)";
        }
        name
    }

    /// Adds a timeline for each run that has several jobs, and one plot of all their job times.
    fn add_job_figures(&self, details: &mut Details, runs: &[TypicalRun], end_seconds: f64) {
        let mut all_series = Vec::new();
        for &TypicalRun { routing_index, run } in runs {
            if run.jobs.len() < 2 {
                continue;
            }
            details.job_timelines.push(Figure::of_chart(
                &format!("jobs-{}", run.routing),
                format!(
                    "Each job from its arrival to its end: {}.",
                    self.name_in_caption(run)
                ),
                job_timeline(&run.jobs, &run.routing, routing_index, end_seconds),
            ));
            all_series.push(Series {
                routing_index,
                routing: &run.routing,
                values: sorted_seconds(&run.jobs),
            });
        }
        if all_series.is_empty() {
            return;
        }
        let caption = format!(
            "Cumulative distribution of the jobs' times from arrival to end, in each routing's \
             median run{}.",
            self.at_shown_point()
        );
        let chart = distributions::job_chart(&all_series);
        details
            .job_times
            .push(Figure::of_chart("job-times", caption, chart));
    }

    /// Time axes end at `end_seconds`, so that the figures of different runs can be compared.
    fn add_figures_of_run(
        &self,
        details: &mut Details,
        run: &RunResult,
        tables: &Tables,
        end_seconds: f64,
    ) {
        let lab = &self.experiment.labs[self.shown_point - 1];
        let routing = &run.routing;
        let which = self.name_in_caption(run);

        if tables.links.iter().any(|row| row.bytes.0 > 0) {
            details.loads.push(Figure {
                file_stem: format!("load-{routing}"),
                caption: format!("Mean use of each link's busier direction: {which}."),
                svg: loaded_topology(lab, run, tables),
            });
        }
        details.use_over_time.push(Figure::of_chart(
            &format!("use-{routing}"),
            format!("Use of the busiest links and disks, as a share of their rates: {which}."),
            use_over_time(tables, end_seconds),
        ));
        details.tasks.push(Figure::of_chart(
            &format!("tasks-{routing}"),
            format!("Tasks by phase: {which}."),
            timeline(lab, tables, end_seconds),
        ));
        details
            .connections
            .extend(connections::figures(tables, routing, &which, end_seconds));
    }
}
