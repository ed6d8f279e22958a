//! The main table and that of further metrics, with a row for each routing at each point.

use testbed_labfile::metric::Metric;

use crate::analysis::{Analysis, Cell};

/// Stands in a table for a figure that there is none of.
pub(super) const NO_FIGURE: &str = "-";

impl Analysis<'_> {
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

    /// The same for the metrics beside the measure, each with its 95% interval.
    pub fn metrics_table(&self) -> Option<(Vec<String>, Vec<Vec<String>>)> {
        let metrics = self.further_metrics();
        let mut headings = self.cell_headings();
        headings.extend(metrics.iter().map(|metric| format!(">{}", metric.words)));
        let mut rows = Vec::new();
        for cell in self.cells.iter().filter(|cell| cell.counted_runs > 0) {
            let mut row = self.cell_labels(cell);
            row.extend(metrics.iter().map(|&metric| mean_with_margin(cell, metric)));
            rows.push(row);
        }
        (!metrics.is_empty() && !rows.is_empty()).then_some((headings, rows))
    }

    /// The headings of the columns that say which cell a row is about.
    pub(crate) fn cell_headings(&self) -> Vec<String> {
        let mut headings = Vec::new();
        for setting in self.manifest.settings_at(1) {
            headings.push(setting.key.trim_start_matches('>').to_owned());
        }
        headings.push("routing".into());
        headings
    }

    fn table_headings(&self) -> Vec<String> {
        let mut headings = self.cell_headings();
        headings.push(format!(">{}", self.measure_name()));
        headings.push(">95% interval".into());
        headings.push(">counted".into());
        if self.contenders.len() > 1 {
            headings.push(format!("against {}", self.manifest.baseline()));
        }
        headings
    }

    /// What a cell has under [`Self::cell_headings`].
    pub(crate) fn cell_labels(&self, cell: &Cell) -> Vec<String> {
        let settings = self.manifest.settings_at(cell.point);
        let mut row: Vec<String> = settings.into_iter().map(|it| it.value).collect();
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
        if self.contenders.len() > 1 {
            row.push(match cell.change {
                Some(change) => change.to_string(),
                None => NO_FIGURE.into(),
            });
        }
        row
    }
}

/// As in `27 ±1.5 ops/s`.
fn mean_with_margin(cell: &Cell, metric: Metric) -> String {
    let Some(estimate) = cell.estimate_of(metric) else {
        return NO_FIGURE.into();
    };
    match estimate.margin {
        Some(margin) => format!("{} ±{}", metric.number(estimate.mean), metric.text(margin)),
        None => metric.text(estimate.mean),
    }
}
