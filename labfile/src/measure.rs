//! The figures of a run that `measure:` can name.

use serde::{Deserialize, Serialize};

/// Each goes by its key in `run.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeMeasure {
    /// The time from the start of the run to the end of the last job.
    #[serde(rename = "job_seconds")]
    LastEnd,
    /// The mean of the jobs' times from arrival to end.
    #[serde(rename = "mean_job_seconds")]
    Mean,
    /// The 95th percentile of those times.
    #[serde(rename = "p95_job_seconds")]
    P95,
}

impl TimeMeasure {
    pub(crate) const BY_NAME: [(&str, Self); 3] = [
        ("job_seconds", Self::LastEnd),
        ("mean_job_seconds", Self::Mean),
        ("p95_job_seconds", Self::P95),
    ];
}
