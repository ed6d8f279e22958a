//! The file in which a command reports on itself, as JSON.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use testbed_units::Bytes;

/// This is room for some hundred thousand jobs.
pub const LARGEST_FILE: Bytes = Bytes(16_000_000);
/// A command counts from its own start, by its own clock, and may round its figures up.
const CLOCK_ALLOWANCE: Duration = Duration::from_secs(1);

/// Both times are emulated, and count from the start of the timed part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReportedJob {
    pub arrival: Duration,
    pub end: Duration,
}

#[derive(Deserialize)]
struct Metrics {
    #[serde(default)]
    jobs: Vec<JobEntry>,
}

#[derive(Deserialize)]
struct JobEntry {
    arrival_seconds: f64,
    end_seconds: f64,
}

impl JobEntry {
    fn checked(&self, run_length: Duration) -> Result<ReportedJob> {
        let Self {
            arrival_seconds,
            end_seconds,
        } = *self;
        ensure!(arrival_seconds >= 0.0, "it arrives before the run starts");
        ensure!(end_seconds >= arrival_seconds, "it ends before it arrives");
        ensure!(
            end_seconds <= (run_length + CLOCK_ALLOWANCE).as_secs_f64(),
            "it ends at {end_seconds} s, but the run took {:.1} s; count seconds from the start of \
             the command",
            run_length.as_secs_f64()
        );
        Ok(ReportedJob {
            arrival: Duration::from_secs_f64(arrival_seconds),
            end: Duration::from_secs_f64(end_seconds),
        })
    }
}

/// The jobs that the `text` of a file lists, for a run that took `run_length` of emulated time.
pub fn reported_jobs(text: &str, run_length: Duration) -> Result<Vec<ReportedJob>> {
    let text = text.trim_start_matches('\u{feff}');
    // A shell makes the file for `>`, even on a host that has nothing to say.
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let metrics: Metrics = serde_json::from_str(text)?;
    let mut jobs = Vec::new();
    for (number, entry) in (1..).zip(&metrics.jobs) {
        let job = entry.checked(run_length);
        jobs.push(job.with_context(|| format!("job {number}"))?);
    }
    Ok(jobs)
}

#[cfg(test)]
mod tests {
    use testbed_units::Seed;

    use super::*;

    const RUN: Duration = Duration::from_secs(10);

    fn one_job(arrival: &str, end: &str) -> String {
        format!(r#"{{"jobs": [{{"arrival_seconds": {arrival}, "end_seconds": {end}}}]}}"#)
    }

    #[test]
    fn jobs_are_read_however_the_file_is_saved() {
        let job = ReportedJob {
            arrival: Duration::from_millis(500),
            end: Duration::from_secs(3),
        };
        let text = format!("\u{feff} {}\r\n", one_job("0.5", "3"));
        assert_eq!(reported_jobs(&text, RUN).unwrap(), [job]);
        for without_jobs in ["", "\n", "{}", r#"{"jobs": []}"#] {
            assert_eq!(reported_jobs(without_jobs, RUN).unwrap(), []);
        }
    }

    #[test]
    fn an_impossible_job_is_named() {
        for (text, fault) in [
            (one_job("-1", "3"), "job 1: it arrives before"),
            (one_job("4", "3"), "job 1: it ends before"),
            (one_job("0", "1.8e9"), "but the run took 10.0 s"),
            (one_job("0", "NaN"), "line 1 column"),
            (
                r#"{"jobs": [{"end_seconds": 1}]}"#.into(),
                "arrival_seconds",
            ),
        ] {
            let why = format!("{:#}", reported_jobs(&text, RUN).unwrap_err());
            assert!(why.contains(fault), "{why}");
        }
    }

    #[test]
    fn no_damaged_file_gives_a_job_outside_the_run() {
        let mut rng = Seed(1).rng();
        for _ in 0..2000 {
            let mut text = one_job("1.25", "7.50").into_bytes();
            let place = rng.below(text.len());
            text[place] = *rng.pick(b"09-e.,:\"{}[] ");
            let text = String::from_utf8(text).unwrap();
            for job in reported_jobs(&text, RUN).unwrap_or_default() {
                assert!(job.arrival <= job.end && job.end <= RUN + CLOCK_ALLOWANCE);
            }
        }
    }
}
