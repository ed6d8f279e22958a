//! Picks one typical run of each routing, and makes the figures that show those runs in detail.

use super::Report;
use super::connections;
use super::distributions::{self, Series};
use super::figure::{Details, Figure};
use super::job_timeline::job_timeline;
use super::load::{self, loaded_topology, use_over_time};
use super::timeline::timeline;
use crate::drawing::Heading;
use crate::folder::Saved;
use crate::manifest::RunId;
use crate::run::sorted_seconds;
use crate::tables::Tables;
use crate::{Failure, FailureKind, RunResult};

const MEDIAN_RUNS: &str = "the median run of each routing";

struct TypicalRun<'a> {
    /// The number of its routing's colour.
    style: usize,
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
        for TypicalRun { style, run } in typical_runs {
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
                style,
                routing: &run.routing,
                values,
            };
            transfers.push(series(distributions::transfer_times(&tables)));
            reroutes.push(series(distributions::reroute_times(&tables)));
        }

        if transfers.iter().any(|series| !series.values.is_empty()) {
            let heading = self.heading("How long transfers between hosts took", MEDIAN_RUNS);
            let chart = distributions::transfer_chart(&transfers);
            details
                .transfers
                .push(Figure::of_chart("transfers", &heading, chart));
        }
        if reroutes.iter().any(|series| !series.values.is_empty()) {
            let heading = self.heading("When shuffle transfers left the default path", MEDIAN_RUNS);
            let chart = distributions::reroute_chart(&reroutes);
            details
                .reroutes
                .push(Figure::of_chart("reroutes", &heading, chart));
        }
        details
    }

    /// Each routing's median run: among its runs that count, or among all if none counts.
    fn typical_runs(&self) -> Vec<TypicalRun<'_>> {
        let analysis = &self.analysis;
        let measure = analysis.measure;
        let mut typical_runs = Vec::new();
        for routing in &analysis.manifest.routings {
            let mut runs: Vec<_> = analysis.counted(self.shown_point, routing).collect();
            if runs.is_empty() {
                runs = analysis.runs_of(self.shown_point, routing).to_vec();
            }
            runs.sort_by(|a, b| measure.of(a).total_cmp(&measure.of(b)));
            if let Some(&run) = runs.get(runs.len() / 2) {
                let style = self.style_of(routing);
                typical_runs.push(TypicalRun { style, run });
            }
        }
        typical_runs
    }

    fn heading_of_run(&self, title: &str, run: &RunResult) -> Heading {
        let mut which = format!("{} routing, seed {}", run.routing, run.seed);
        if !run.counts() {
            which += " (left out of the means)";
        }
        self.heading(title, &which)
    }

    /// Adds a timeline for each run that has several jobs, and one plot of all their job times.
    fn add_job_figures(&self, details: &mut Details, runs: &[TypicalRun], end_seconds: f64) {
        let mut all_series = Vec::new();
        for &TypicalRun { style, run } in runs {
            if run.jobs.len() < 2 {
                continue;
            }
            details.job_timelines.push(Figure::of_chart(
                &format!("jobs-{}", run.routing),
                &self.heading_of_run("Each job from its arrival to its end", run),
                job_timeline(&run.jobs, &run.routing, style, end_seconds),
            ));
            all_series.push(Series {
                style,
                routing: &run.routing,
                values: sorted_seconds(&run.jobs),
            });
        }
        if all_series.is_empty() {
            return;
        }
        let heading = self.heading("How long the jobs took", MEDIAN_RUNS);
        let chart = distributions::job_chart(&all_series);
        details
            .job_times
            .push(Figure::of_chart("job-times", &heading, chart));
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
        let heading = |title: &str| self.heading_of_run(title, run);
        let unit = load::unit(tables);

        if tables.links.iter().any(|row| row.bytes.0 > 0) {
            let title = format!("Mean use of each link's busier direction ({unit})");
            details.loads.push(Figure {
                file_stem: format!("load-{routing}"),
                svg: loaded_topology(lab, run, tables, &heading(&title)),
            });
        }
        details.use_over_time.push(Figure::of_chart(
            &format!("use-{routing}"),
            &heading(&format!("Use of each busy link and disk ({unit})")),
            use_over_time(tables, end_seconds),
        ));
        details.tasks.push(Figure::of_chart(
            &format!("tasks-{routing}"),
            &heading("The phases of each task"),
            timeline(lab, tables, end_seconds),
        ));
        let subject = heading("").subject;
        details
            .connections
            .extend(connections::figures(tables, routing, &subject, end_seconds));
    }
}
