//! What an [`Analysis`] says about several jobs, beyond its own measure. Serving short jobs first
//! lowers the mean, but may delay the last job or make TCP resend, so these are shown together.

use testbed_labfile::metric::Metric;

use super::table::NO_FIGURE;
use crate::analysis::{Analysis, Cell};

const TIMES: [Metric; 3] = [
    Metric::MEAN_JOB_TIME,
    Metric::P95_JOB_TIME,
    Metric::JOB_TIME,
];

impl Analysis<'_> {
    /// Headings and rows as in [`Self::table`]. A lab of one job has no such table, unless it is
    /// ranked by a measure of jobs.
    pub fn jobs_table(&self) -> Option<(Vec<String>, Vec<Vec<String>>)> {
        if !self.has_several_jobs && !self.is_about_single_jobs() {
            return None;
        }
        let mut headings = self.cell_headings();
        headings.push(format!(">{}", Metric::MEAN_JOB_TIME.words));
        headings.push(format!(">{}", Metric::P95_JOB_TIME.words));
        headings.push(">last job's end".into());
        headings.push(">retransmitted packets".into());
        if self.shows_change_of_last_end() {
            headings.push(format!("last end against {}", self.manifest.baseline()));
        }
        let mut rows = Vec::new();
        for cell in &self.cells {
            if cell.counted_runs > 0 {
                rows.push(self.jobs_row(cell));
            }
        }
        if rows.is_empty() {
            return None;
        }
        Some((headings, rows))
    }

    /// Under the measure `job_seconds`, the main table has this change already.
    fn shows_change_of_last_end(&self) -> bool {
        self.is_about_single_jobs() && self.contenders.len() > 1
    }

    fn jobs_row(&self, cell: &Cell) -> Vec<String> {
        let mut row = self.cell_labels(cell);
        for measure in TIMES {
            row.push(match cell.estimate_of(measure) {
                Some(estimate) => measure.text(estimate.mean),
                None => NO_FIGURE.into(),
            });
        }
        row.push(match cell.retransmitted_packets {
            Some(estimate) => format!("{:.0}", estimate.mean),
            None => NO_FIGURE.into(),
        });
        if self.shows_change_of_last_end() {
            row.push(match cell.job_seconds_change {
                Some(change) => change.to_string(),
                None => NO_FIGURE.into(),
            });
        }
        row
    }
}
