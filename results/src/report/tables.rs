//! The report's tables, as text that the page and the summary each lay out.

use super::summaries::Table;
use super::{Report, doubt};
use crate::Prediction;
use crate::analysis::{Cell, Estimate, Measure};

fn table(headings: &[&str], rows: Vec<Vec<String>>) -> Option<Table> {
    (!rows.is_empty()).then(|| {
        (
            headings.iter().map(|&heading| heading.into()).collect(),
            rows,
        )
    })
}

fn seconds(value: f64) -> String {
    Measure::JobTime.text(value)
}

/// A prediction, and how far it is from the measurement.
fn beside(predicted: f64, measured: f64) -> [String; 2] {
    [
        seconds(predicted),
        format!("{:+.1}%", (predicted / measured - 1.0) * 100.0),
    ]
}

impl Report<'_> {
    fn name_of_cell(&self, cell: &Cell) -> String {
        let label = self.analysis.manifest.label(cell.point);
        match self.analysis.manifest.routings.len() {
            _ if label.is_empty() => cell.routing.clone(),
            1 => label,
            _ => format!("{label}, {}", cell.routing),
        }
    }

    pub(super) fn expectations_table(&self) -> Option<Table> {
        let rows = self.judgements.iter().map(|each| {
            vec![
                each.expectation.clone(),
                format!("{:?}", each.outcome).to_lowercase(),
                each.detail.clone(),
            ]
        });
        table(&["expectation", "outcome", "measured"], rows.collect())
    }

    pub(super) fn doubts_table(&self) -> Option<Table> {
        let measure = self.analysis.measure;
        let left_out = self.analysis.runs.iter().filter(|run| !run.counts());
        let rows = left_out.map(|run| {
            vec![
                self.name_of(run),
                measure.text(measure.of(run)),
                run.fault.clone().unwrap_or_else(|| doubt(&run.fidelity)),
            ]
        });
        table(
            &["run left out", &format!(">{}", measure.name()), "why"],
            rows.collect(),
        )
    }

    pub(super) fn model_table(&self) -> Option<Table> {
        let row = |cell: &Cell| {
            let (measured, bound) = (
                cell.job_seconds?.mean,
                self.forecasts.get(&cell.point)?.bound_seconds,
            );
            Some(
                [
                    [self.name_of_cell(cell), seconds(measured)],
                    beside(self.predicted(cell)?, measured),
                    beside(bound, measured),
                ]
                .concat(),
            )
        };
        let headings = [
            "whole job",
            ">measured",
            ">flow model",
            ">error",
            ">lower bound",
            ">distance",
        ];
        table(
            &headings,
            self.analysis.cells.iter().filter_map(row).collect(),
        )
    }

    /// Means over the runs that count.
    pub(super) fn prediction_table(&self) -> Option<Table> {
        let row = |cell: &Cell| {
            let mean = |of: fn(Prediction) -> Option<f64>| {
                Some(
                    Estimate::of(
                        self.analysis
                            .counted(cell.point, &cell.routing)
                            .filter_map(|run| of(run.prediction?)),
                    )?
                    .mean,
                )
            };
            let percent =
                |of| mean(of).map_or("-".into(), |share| format!("{:.0}%", share * 100.0));
            Some(vec![
                self.name_of_cell(cell),
                percent(|it| it.detected_before_start),
                percent(|it| it.detected_before_end),
                percent(|it| it.rerouted),
                mean(|it| it.p99_decision_seconds)
                    .map_or("-".into(), |seconds| format!("{:.3} ms", seconds * 1000.0)),
                format!("{:.0}", mean(|it| Some(it.most_rules as f64))?),
            ])
        };
        let headings = [
            "routing",
            ">detected before start",
            ">before end",
            ">rerouted",
            ">decision, 99%",
            ">most rules",
        ];
        table(
            &headings,
            self.analysis.cells.iter().filter_map(row).collect(),
        )
    }

    /// Only where the equations have their inputs from a run with one slot, as in the paper.
    pub(super) fn map_stage_table(&self) -> Option<Table> {
        let row = |cell: &Cell| {
            let stage = self
                .forecasts
                .get(&cell.point)?
                .map_stage
                .filter(|stage| stage.from_measurement)?;
            let measured = Estimate::of(
                self.analysis
                    .counted(cell.point, &cell.routing)
                    .filter_map(|run| run.map_stage_seconds),
            )?
            .mean;
            let [with, without] = [
                stage.with_interference_seconds,
                stage.without_interference_seconds,
            ]
            .map(|predicted| beside(predicted, measured));
            Some([[self.name_of_cell(cell), seconds(measured)], with, without].concat())
        };
        let headings = [
            "map stage",
            ">measured",
            ">with interference",
            ">error",
            ">without",
            ">error",
        ];
        table(
            &headings,
            self.analysis.cells.iter().filter_map(row).collect(),
        )
    }
}
