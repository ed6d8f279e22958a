//! Picks one typical run of each cell that is shown, and makes the figures of those runs.

use super::chart::Chart;
use super::connections::Chosen;
use super::distributions::{self, Series};
use super::event_marks::EventMarks;
use super::figure::{Details, Figure};
use super::job_changes::{self, JobChanges};
use super::job_timeline::job_timeline;
use super::load::{self, loaded_topology, use_over_time};
use super::timeline::timeline;
use super::{Report, Shown, flows};
use crate::RunResult;
use crate::drawing::Heading;
use crate::folder::Saved;
use crate::manifest::RunId;
use crate::run::sorted_seconds;
use crate::tables::{ShareRow, Tables};

/// More runs would make the page too long, and their lines could not be told apart.
const MOST_RUNS: usize = 16;

struct TypicalRun<'a> {
    shown: Shown<'a>,
    run: &'a RunResult,
    events: EventMarks,
}

/// What is kept of a typical run's tables until all have been read.
struct Rival<'a> {
    typical: &'a TypicalRun<'a>,
    connections: Chosen,
    shares: Vec<ShareRow>,
}

impl TypicalRun<'_> {
    fn series(&self, values: Vec<f64>) -> Series<'_> {
        Series {
            style: self.shown.style,
            name: &self.shown.name,
            values,
        }
    }

    fn file_stem(&self, kind: &str) -> String {
        format!("{kind}-{}", self.shown.file_key)
    }
}

impl Report<'_> {
    /// A run whose tables cannot be read gets no figures.
    pub(super) fn details(&self, saved: &Saved) -> Details {
        let typical_runs = self.typical_runs();
        let job_times = typical_runs.iter().map(|each| each.run.job_seconds);
        let longest_seconds = job_times.fold(0.0, f64::max);

        let mut details = Details::default();
        self.add_job_figures(&mut details, &typical_runs, longest_seconds);
        let mut transfers = Vec::new();
        let mut reroutes = Vec::new();
        let mut slowdowns = Vec::new();
        let mut rivals = Vec::new();
        for typical in &typical_runs {
            let (_, folder) = &saved.runs[&RunId::of(typical.run)];
            let Ok(tables) = folder.tables() else {
                continue;
            };
            self.add_figures_of_run(&mut details, typical, &tables, longest_seconds);
            self.add_trace_figures(&mut details, typical, &tables, longest_seconds);
            let classes = flows::size_classes(&tables.flows);
            if !classes.is_empty() {
                slowdowns.push((typical.shown.name.as_str(), typical.shown.style, classes));
            }
            transfers.push(typical.series(distributions::transfer_times(&tables)));
            reroutes.push(typical.series(distributions::reroute_times(&tables)));
            rivals.push(Rival {
                typical,
                connections: Chosen::among(&tables.connections),
                shares: tables.shares,
            });
        }
        self.add_figures_of_rivals(&mut details, &rivals, longest_seconds);

        if !slowdowns.is_empty() {
            let means = flows::slowdown_chart(&slowdowns, "Mean slowdown", |class| class.mean);
            let heading = self.heading_of_all("Mean slowdown by the size of the flow");
            details
                .flows
                .push(Figure::of_chart("mean-slowdown", &heading, means));
            let tails = flows::slowdown_chart(&slowdowns, "p99 slowdown", |class| class.p99);
            let heading = self.heading_of_all("The 99th percentile of slowdown by size");
            details
                .flows
                .push(Figure::of_chart("p99-slowdown", &heading, tails));
        }
        if transfers.iter().any(|series| !series.values.is_empty()) {
            let heading = self.heading_of_all("How long transfers between hosts took");
            let chart = distributions::transfer_chart(&transfers);
            details
                .transfers
                .push(Figure::of_chart("transfers", &heading, chart));
        }
        if reroutes.iter().any(|series| !series.values.is_empty()) {
            let heading = self.heading_of_all("When shuffle transfers left the default path");
            let chart = distributions::reroute_chart(&reroutes);
            details
                .reroutes
                .push(Figure::of_chart("reroutes", &heading, chart));
        }
        details
    }

    /// Each cell's median run: among its runs that count, or among all if none counts.
    fn typical_runs(&self) -> Vec<TypicalRun<'_>> {
        let analysis = &self.analysis;
        let figure = |run: &RunResult| run.figure(analysis.measure).unwrap_or(f64::MAX);
        let mut typical_runs = Vec::new();
        for shown in self.shown_cells().into_iter().take(MOST_RUNS) {
            let cell = shown.cell;
            let mut runs: Vec<_> = analysis.counted(cell.point, &cell.routing).collect();
            if runs.is_empty() {
                runs = analysis.runs_of(cell.point, &cell.routing).to_vec();
            }
            runs.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
            if let Some(&run) = runs.get(runs.len() / 2) {
                let events = EventMarks::of(&self.experiment.labs[run.point - 1], run.job_seconds);
                typical_runs.push(TypicalRun { shown, run, events });
            }
        }
        typical_runs
    }

    fn heading_of_all(&self, title: &str) -> Heading {
        let mut which = format!("the median run of each {}", self.compared_key());
        if self.typical_runs().iter().any(|it| !it.run.counts()) {
            which += " (not all count)";
        }
        self.heading(title, &which)
    }

    fn heading_of_run(&self, title: &str, typical: &TypicalRun) -> Heading {
        let run = typical.run;
        let mut which = format!("{} routing, seed {}", run.routing, run.seed);
        if self.analysis.manifest.by.is_some() {
            which = format!("{}, {which}", typical.shown.cell.label);
        }
        if !run.counts() {
            which += " (left out of the means)";
        }
        self.heading(title, &which)
    }

    /// Adds a timeline for each run that has several jobs, and one plot of all their job times.
    fn add_job_figures(&self, details: &mut Details, runs: &[TypicalRun], end_seconds: f64) {
        let mut all_series = Vec::new();
        for typical in runs.iter().filter(|it| it.run.jobs.len() > 1) {
            let jobs = &typical.run.jobs;
            let chart = job_timeline(jobs, &typical.shown.name, typical.shown.style, end_seconds);
            details.job_timelines.push(Figure::of_chart(
                &typical.file_stem("jobs"),
                &self.heading_of_run("Each job from its arrival to its end", typical),
                typical.events.added_to(chart),
            ));
            all_series.push(typical.series(sorted_seconds(jobs)));
        }
        if all_series.is_empty() {
            return;
        }
        let heading = self.heading_of_all("How long the jobs took");
        let chart = distributions::job_chart(&all_series);
        details
            .job_times
            .push(Figure::of_chart("job-times", &heading, chart));
        details.job_times.extend(self.job_changes_figure(runs));
    }

    fn figure_over_time(
        &self,
        typical: &TypicalRun,
        kind: &str,
        title: &str,
        chart: Chart,
    ) -> Figure {
        let heading = self.heading_of_run(title, typical);
        Figure::of_chart(
            &typical.file_stem(kind),
            &heading,
            typical.events.added_to(chart),
        )
    }

    /// These figures have the same scales for all runs, so they wait until all have been read.
    fn add_figures_of_rivals(&self, details: &mut Details, rivals: &[Rival], end_seconds: f64) {
        let all_connections = Vec::from_iter(rivals.iter().map(|it| &it.connections));
        let all_shares = rivals.iter().flat_map(|it| &it.shares);
        let most = all_shares.map(|it| it.bits_per_second).fold(0.0, f64::max);
        for Rival {
            typical,
            connections,
            shares,
        } in rivals
        {
            if let Some([shares, fairness]) = flows::share_charts(shares, most, end_seconds) {
                details.flows.extend([
                    self.figure_over_time(typical, "shares", "What each flow got", shares),
                    self.figure_over_time(
                        typical,
                        "fairness",
                        "Fairness among the flows",
                        fairness,
                    ),
                ]);
            }
            details.connections.extend(connections.figures(
                &all_connections,
                &typical.shown.file_key,
                &self.heading_of_run("", typical).subject,
                &typical.events,
                end_seconds,
            ));
        }
    }

    /// Each job's time against that of the same job, with the same seed, under the baseline.
    fn job_changes_figure(&self, runs: &[TypicalRun]) -> Option<Figure> {
        let (baseline, others) = runs.split_first()?;
        let cell = baseline.shown.cell;
        let mut all_series = Vec::new();
        for typical in others {
            let mut of_baseline = self.analysis.counted(cell.point, &cell.routing);
            let Some(same_seed) = of_baseline.find(|run| run.seed == typical.run.seed) else {
                continue;
            };
            let jobs = &typical.run.jobs;
            if jobs.len() > 1 && jobs.len() == same_seed.jobs.len() {
                let times = same_seed.jobs.iter().zip(jobs);
                all_series.push(JobChanges {
                    name: &typical.shown.name,
                    style: typical.shown.style,
                    seconds: times
                        .map(|(before, after)| [before.seconds(), after.seconds()])
                        .collect(),
                });
            }
        }
        let chart = job_changes::chart(&all_series, &baseline.shown.name)?;
        let heading = self.heading_of_all("What each job gained or lost");
        Some(Figure::of_chart("job-changes", &heading, chart))
    }

    fn add_trace_figures(
        &self,
        details: &mut Details,
        typical: &TypicalRun,
        tables: &Tables,
        end_seconds: f64,
    ) {
        let lab = &self.experiment.labs[typical.run.point - 1];
        for (number, (wire, chart)) in
            (1..).zip(flows::trace_charts(lab, &tables.links, end_seconds))
        {
            let title = format!("What {wire} carried, and what its trace allowed");
            details.traces.push(self.figure_over_time(
                typical,
                &format!("trace{number}"),
                &title,
                chart,
            ));
        }
    }

    /// Time axes end at `end_seconds`, so that the figures of different runs can be compared.
    fn add_figures_of_run(
        &self,
        details: &mut Details,
        typical: &TypicalRun,
        tables: &Tables,
        end_seconds: f64,
    ) {
        let run = typical.run;
        let lab = &self.experiment.labs[run.point - 1];
        let heading = |title: &str| self.heading_of_run(title, typical);
        let unit = load::unit(tables);

        if tables.links.iter().any(|row| row.bytes.0 > 0) {
            let title = format!("Mean use of each link's busier direction ({unit})");
            details.loads.push(Figure {
                file_stem: typical.file_stem("load"),
                svg: loaded_topology(lab, run, tables, &heading(&title)),
            });
        }
        details.use_over_time.push(Figure::of_chart(
            &typical.file_stem("use"),
            &heading(&format!("Use of each busy link and disk ({unit})")),
            typical.events.added_to(use_over_time(tables, end_seconds)),
        ));
        if lab.flows().is_none() {
            details.tasks.push(Figure::of_chart(
                &typical.file_stem("tasks"),
                &heading("The phases of each task"),
                typical.events.added_to(timeline(lab, tables, end_seconds)),
            ));
        }
    }
}
