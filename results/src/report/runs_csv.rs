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
        let manifest = self.analysis.manifest;
        let companions_at = |point: usize| {
            let companions = manifest.points[point - 1].companions.iter();
            companions.filter(|it| it.key != "speed")
        };
        let swept_keys: Vec<_> = manifest.axes.iter().filter(|key| *key != "speed").collect();
        let mut writer = csv::Writer::from_writer(Vec::new());

        let mut headings = Vec::new();
        for pointer in COLUMNS {
            headings.push(heading(pointer));
        }
        for key in &swept_keys {
            headings.push(key);
        }
        headings.extend(companions_at(1).map(|it| it.key.as_str()));
        writer.write_record(headings.into_iter().map(inert))?;

        for run in self.analysis.runs {
            let json = serde_json::to_value(run)?;
            let mut record = Vec::new();
            for pointer in COLUMNS {
                record.push(inert(&field(&json, pointer)));
            }
            for &key in &swept_keys {
                if let Some(value) = run.values.get(key) {
                    record.push(inert(value));
                }
            }
            record.extend(companions_at(run.point).map(|it| inert(&it.value)));
            writer.write_record(record)?;
        }
        Ok(writer.into_inner()?)
    }
}
