//! The report's tables, as text that the page and the Markdown summary each lay out.

use testbed_labfile::metric::Metric;

use super::{Report, doubt};
use crate::analysis::{Cell, Estimate};
use crate::{Prediction, RunResult};

pub(super) struct Column {
    pub heading: String,
    /// Numbers are aligned to the right.
    pub is_numeric: bool,
}

impl Column {
    fn text(heading: &str) -> Self {
        Self {
            heading: heading.into(),
            is_numeric: false,
        }
    }

    fn numeric(heading: &str) -> Self {
        Self {
            heading: heading.into(),
            is_numeric: true,
        }
    }
}

pub(super) struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    fn of_analysis(headings: &[String], rows: Vec<Vec<String>>) -> Self {
        let mut columns = Vec::new();
        for heading in headings {
            // The analysis marks a column of numbers with a `>` before its heading.
            columns.push(match heading.strip_prefix('>') {
                Some(heading) => Column::numeric(heading),
                None => Column::text(heading),
            });
        }
        Self { columns, rows }
    }

    fn unless_empty(columns: Vec<Column>, rows: Vec<Vec<String>>) -> Option<Self> {
        if rows.is_empty() {
            return None;
        }
        Some(Self { columns, rows })
    }
}

fn seconds(value: f64) -> String {
    Metric::JOB_TIME.text(value)
}

/// How far `value` is above `reference`, or below it if the sign is a minus.
fn difference(value: f64, reference: f64) -> String {
    if reference <= 0.0 {
        return "-".into();
    }
    format!("{:+.1}%", (value / reference - 1.0) * 100.0)
}

fn percent_or_dash(share: Option<f64>) -> String {
    match share {
        Some(share) => format!("{:.0}%", share * 100.0),
        None => "-".into(),
    }
}

fn milliseconds_or_dash(seconds: Option<f64>) -> String {
    match seconds {
        Some(seconds) => format!("{:.3} ms", seconds * 1000.0),
        None => "-".into(),
    }
}

impl Report<'_> {
    fn name_of_cell(&self, cell: &Cell) -> String {
        let manifest = self.analysis.manifest;
        let label = manifest.label(cell.point);
        if label.is_empty() {
            cell.routing.clone()
        } else if manifest.routings.len() == 1 {
            label
        } else {
            format!("{label}, {}", cell.routing)
        }
    }

    /// The mean of a value over those of a cell's runs that count and have it.
    fn mean(&self, cell: &Cell, value_of: impl Fn(&RunResult) -> Option<f64>) -> Option<f64> {
        let runs = self.analysis.counted(cell.point, &cell.routing);
        let estimate = Estimate::of(runs.filter_map(value_of))?;
        Some(estimate.mean)
    }

    pub(super) fn results_table(&self) -> Table {
        let (headings, rows) = self.analysis.table();
        Table::of_analysis(&headings, rows)
    }

    pub(super) fn metrics_table(&self) -> Option<Table> {
        let (headings, rows) = self.analysis.metrics_table()?;
        Some(Table::of_analysis(&headings, rows))
    }

    pub(super) fn jobs_table(&self) -> Option<Table> {
        let (headings, rows) = self.analysis.jobs_table()?;
        Some(Table::of_analysis(&headings, rows))
    }

    pub(super) fn expectations_table(&self) -> Option<Table> {
        let columns = vec![
            Column::text("expectation"),
            Column::text("outcome"),
            Column::text("measured"),
        ];
        let mut rows = Vec::new();
        for judgement in &self.judgements {
            rows.push(vec![
                judgement.expectation.clone(),
                format!("{:?}", judgement.outcome).to_lowercase(),
                judgement.detail.clone(),
            ]);
        }
        Table::unless_empty(columns, rows)
    }

    pub(super) fn left_out_table(&self) -> Option<Table> {
        let measure = self.analysis.measure;
        let columns = vec![
            Column::text("run left out"),
            Column::numeric(self.analysis.measure_name()),
            Column::text("why"),
        ];
        let mut rows = Vec::new();
        for run in self.analysis.runs.iter().filter(|run| !run.counts()) {
            let why = match &run.fault {
                Some(fault) => fault.clone(),
                None => doubt(&run.fidelity),
            };
            let figure = run
                .figure(measure)
                .map_or("-".into(), |it| measure.text(it));
            rows.push(vec![self.name_of(run), figure, why]);
        }
        Table::unless_empty(columns, rows)
    }

    pub(super) fn discarded_table(&self) -> Option<Table> {
        let columns = vec![
            Column::text("attempt made again"),
            Column::numeric("speed"),
            Column::numeric("job time"),
            Column::text("why"),
        ];
        let mut rows = Vec::new();
        for run in self.analysis.runs {
            for attempt in &run.discarded {
                let why = if attempt.fidelity.is_trusted() {
                    "another run needed a lower speed".into()
                } else {
                    doubt(&attempt.fidelity)
                };
                rows.push(vec![
                    self.name_of(run),
                    attempt.speed.to_string(),
                    seconds(attempt.job_seconds),
                    why,
                ]);
            }
        }
        Table::unless_empty(columns, rows)
    }

    /// The measure and the last job's end, beside the flow model's and the lower bound.
    pub(super) fn model_table(&self) -> Option<Table> {
        let columns = vec![
            Column::text(self.compared_key()),
            Column::text("metric"),
            Column::numeric("seeds in both"),
            Column::numeric("measured"),
            Column::numeric("flow model"),
            Column::numeric("model's error"),
            Column::numeric("lower bound"),
            Column::numeric("above the bound"),
        ];
        let mut metrics = vec![self.analysis.measure, Metric::JOB_TIME];
        metrics.dedup();
        let mut rows = Vec::new();
        for metric in metrics {
            let cells = self.analysis.cells.iter();
            rows.extend(cells.filter_map(|cell| self.model_row(cell, metric)));
        }
        Table::unless_empty(columns, rows)
    }

    /// Seeds differ by more than the model errs, so only those count that both sides have.
    fn model_row(&self, cell: &Cell, metric: Metric) -> Option<Vec<String>> {
        let of_seeds = &self.forecast_of(cell)?.of_seeds;
        let played = |run: &RunResult| of_seeds.iter().find(|it| it.seed == run.seed).copied();
        let runs = self.analysis.counted(cell.point, &cell.routing);
        let seeds = runs.filter_map(played).count();
        let measured = self.mean(cell, |run| played(run).and(run.figure(metric)))?;
        let predicted = self.mean(cell, |run| played(run)?.figure(metric))?;
        let bound = self.mean(cell, |run| Some(played(run)?.bound_seconds))?;
        let bound_cells = if metric == Metric::JOB_TIME {
            [seconds(bound), difference(measured, bound)]
        } else {
            ["-".into(), "-".into()]
        };
        let mut row = vec![
            self.name_of_cell(cell),
            self.analysis.name_of(metric).into(),
            seeds.to_string(),
            metric.text(measured),
            metric.text(predicted),
            difference(predicted, measured),
        ];
        row.extend(bound_cells);
        Some(row)
    }

    /// What the routings that place flows knew and did, as means over the runs that count.
    pub(super) fn prediction_table(&self) -> Option<Table> {
        let columns = vec![
            Column::text("routing"),
            Column::numeric("detected before start"),
            Column::numeric("before end"),
            Column::numeric("bytes announced in time"),
            Column::numeric("median lead"),
            Column::numeric("rerouted"),
            Column::numeric("time to decide, p99"),
            Column::numeric("most rules"),
        ];
        let cells = self.analysis.cells.iter();
        let rows = cells.filter_map(|cell| self.prediction_row(cell));
        Table::unless_empty(columns, rows.collect())
    }

    fn prediction_row(&self, cell: &Cell) -> Option<Vec<String>> {
        let mean = |value_of: fn(Prediction) -> Option<f64>| {
            self.mean(cell, |run| value_of(run.prediction?))
        };
        let most_rules = mean(|prediction| Some(prediction.most_rules as f64))?;
        Some(vec![
            self.name_of_cell(cell),
            percent_or_dash(mean(|prediction| prediction.detected_before_start)),
            percent_or_dash(mean(|prediction| prediction.detected_before_end)),
            percent_or_dash(mean(|prediction| prediction.share_announced_before_sent)),
            mean(|prediction| prediction.median_lead_seconds)
                .map_or("-".into(), |lead| Metric::MEAN_JOB_TIME.text(lead)),
            percent_or_dash(mean(|prediction| prediction.rerouted)),
            milliseconds_or_dash(mean(|prediction| prediction.p99_decision_seconds)),
            format!("{most_rules:.0}"),
        ])
    }

    /// Measured map stages beside the model of interference. A cell has a row only if the
    /// equations have their inputs from a run with one slot, as in the paper.
    pub(super) fn map_stage_table(&self) -> Option<Table> {
        let columns = vec![
            Column::text("map stage"),
            Column::numeric("measured"),
            Column::numeric("with interference"),
            Column::numeric("error"),
            Column::numeric("without"),
            Column::numeric("error"),
        ];
        let cells = self.analysis.cells.iter();
        let rows = cells.filter_map(|cell| self.map_stage_row(cell));
        Table::unless_empty(columns, rows.collect())
    }

    fn map_stage_row(&self, cell: &Cell) -> Option<Vec<String>> {
        let stage = self.forecasts.get(&cell.point)?.map_stage?;
        if !stage.from_measurement {
            return None;
        }
        let measured = self.mean(cell, |run| run.map_stage_seconds)?;
        Some(vec![
            self.name_of_cell(cell),
            seconds(measured),
            seconds(stage.with_interference_seconds),
            difference(stage.with_interference_seconds, measured),
            seconds(stage.without_interference_seconds),
            difference(stage.without_interference_seconds, measured),
        ])
    }
}
