//! The file in which a program reports on itself, as JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Map, Value};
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

/// What one file says.
#[derive(Debug, Default)]
pub struct Reported {
    pub jobs: Vec<ReportedJob>,
    /// All other keys. Only those that the lab declares need be numbers.
    pub values: BTreeMap<String, Value>,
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

impl Reported {
    /// Reads the `text` of a file, for a run that took `run_length` of emulated time. A program may
    /// add one object after another, and then the last value of a key counts.
    pub fn parse(text: &str, run_length: Duration) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let mut reported = Self::default();
        for object in Deserializer::from_str(text).into_iter::<Map<String, Value>>() {
            let mut object = object.with_context(|| complaint_about(text))?;
            if let Some(jobs) = object.remove("jobs") {
                reported.add_jobs(jobs, run_length)?;
            }
            reported.values.extend(object);
        }
        Ok(reported)
    }

    fn add_jobs(&mut self, jobs: Value, run_length: Duration) -> Result<()> {
        for entry in Vec::<JobEntry>::deserialize(jobs).context("jobs")? {
            let number = self.jobs.len() + 1;
            let job = entry.checked(run_length);
            self.jobs
                .push(job.with_context(|| format!("job {number}"))?);
        }
        Ok(())
    }
}

/// Python and awk print numbers that JSON does not have.
fn complaint_about(text: &str) -> String {
    let mut words = text.split(|it: char| !it.is_alphanumeric() && it != '"' && it != '_');
    match words.find(|word| word.parse::<f64>().is_ok_and(|it| !it.is_finite())) {
        Some(word) => format!("it has {word}, which is not a finite number"),
        None => r#"it is not a JSON object like {"ops": 27.5}"#.into(),
    }
}

#[cfg(test)]
mod tests {
    use testbed_units::Seed;

    use super::*;

    const RUN: Duration = Duration::from_secs(10);

    fn reported_jobs(text: &str, run_length: Duration) -> Result<Vec<ReportedJob>> {
        Ok(Reported::parse(text, run_length)?.jobs)
    }

    #[test]
    fn the_last_value_of_a_key_counts() {
        let reported = Reported::parse("{\"a\": 1, \"b\": 2}\n{\"a\": 3}\n", RUN).unwrap();
        assert_eq!(reported.values["a"], 3);
        assert_eq!(reported.values["b"], 2);
    }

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
            (one_job("0", "NaN"), "NaN, which is not a finite number"),
            ("27".into(), "not a JSON object"),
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
