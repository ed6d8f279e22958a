//! `runs.csv`: a row for each run, for scripts and spreadsheets.

use anyhow::Result;
use serde_json::Value;

use super::Report;
use crate::tables::inert;

/// The columns, as JSON pointers into a run's result. The last part of each is its heading.
const COLUMNS: [&str; 17] = [
    "/point",
    "/routing",
    "/seed",
    "/speed",
    "/job_seconds",
    "/map_stage_seconds",
    "/shuffle_seconds",
    "/bits_per_second",
    "/sorted",
    "/bytes_checked",
    "/fidelity/verdict",
    "/fidelity/doubtful_share",
    "/mean_job_seconds",
    "/p95_job_seconds",
    "/retransmitted_packets",
    "/check_passed",
    "/program_cpu_seconds",
];

fn heading(pointer: &str) -> &str {
    pointer.rsplit('/').next().unwrap_or_default()
}

fn field(run: &Value, pointer: &str) -> String {
    match run.pointer(pointer) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
    }
}

impl Report<'_> {
    pub(super) fn runs_csv(&self) -> Result<Vec<u8>> {
        // Each swept key gets a column too, except `speed`, which has one already.
        let swept_at = |point: usize| {
            let settings = self.analysis.manifest.labels_at(point).into_iter();
            settings.filter(|it| it.key != "speed")
        };
        let mut metrics = self.analysis.further_metrics();
        if self.analysis.measure.is_always_shown() {
            metrics.insert(0, self.analysis.measure);
        }
        let mut writer = csv::Writer::from_writer(Vec::new());

        let mut headings = Vec::from_iter(COLUMNS.map(|pointer| inert(heading(pointer))));
        headings.extend(swept_at(1).map(|it| inert(&it.key)));
        headings.extend(metrics.iter().map(|metric| inert(metric.name)));
        writer.write_record(headings)?;

        for run in self.analysis.runs {
            let json = serde_json::to_value(run)?;
            let mut record = Vec::from_iter(COLUMNS.map(|pointer| inert(&field(&json, pointer))));
            record.extend(swept_at(run.point).map(|it| inert(&it.value)));
            for &metric in &metrics {
                record.push(
                    run.figure(metric)
                        .map_or(String::new(), |it| it.to_string()),
                );
            }
            writer.write_record(record)?;
        }
        Ok(writer.into_inner()?)
    }
}
