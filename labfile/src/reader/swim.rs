//! The workload `swim:`, which replays a SWIM trace.
//!
//! Each line of a trace is a job: its name, the second of its submission, the gap since the last
//! one, and the bytes of its input, shuffle and output.

use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use testbed_units::{Bytes, Share};
use testbed_workloads::job::{Data, Job, whole_records};

use super::jobs::{self, ONE_RECORD};
use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::Item;
use crate::limits;
use crate::problems::{Place, Source};
use crate::text_file::read_text;

const KEYS: &[&str] = &[
    "trace",
    "first",
    "size_scale",
    "time_scale",
    "block",
    "replication",
    "per_reducer",
];
const SCALES: RangeInclusive<Share> = Share(0.0)..=Share(1000.0);
/// Every number of a trace is below this.
const NUMBER_LIMIT: f64 = 1e18;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// One line of a trace, in seconds and bytes.
struct Row {
    submitted: f64,
    input: f64,
    shuffle: f64,
    output: f64,
}

impl Row {
    fn parse(line: &str) -> Parsed<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_name, submitted, _gap, input, shuffle, output] = fields[..] else {
            return Err(format!(
                "expected 6 fields with tabs between them \
                 (job, submit second, gap, input, shuffle and output bytes), not {}",
                fields.len()
            ));
        };
        Ok(Self {
            submitted: number(submitted)?,
            input: number(input)?,
            shuffle: number(shuffle)?,
            output: number(output)?,
        })
    }
}

fn number(text: &str) -> Parsed<f64> {
    match text.parse() {
        Ok(number) if (0.0..NUMBER_LIMIT).contains(&number) => Ok(number),
        _ => Err(format!("{text:?} is not a number of seconds or bytes")),
    }
}

/// A job whose arrival is not set yet, since that counts from the trace's earliest submission.
struct Submission {
    second: f64,
    job: Job,
}

/// How the rows of a trace become jobs of this lab.
struct Replay {
    size_scale: f64,
    time_scale: f64,
    /// A job has one reducer for each such amount of its shuffle, and at most one for each host.
    per_reducer: Bytes,
    host_count: usize,
    /// This has the settings that all jobs share.
    template: Job,
}

impl Replay {
    fn submission(&self, line: &str) -> Parsed<Submission> {
        let row = Row::parse(line)?;
        let scaled = |bytes: f64| whole_records(Bytes((bytes * self.size_scale) as u64));
        let input = scaled(row.input);
        let shuffle = scaled(row.shuffle);
        let output = scaled(row.output);
        if input.max(shuffle).max(output) > limits::JOB_SIZE {
            return Err(format!(
                "this job is over the limit of {}; lower size_scale",
                limits::JOB_SIZE
            ));
        }

        let wanted_reducers = shuffle.0.div_ceil(self.per_reducer.0);
        let mut job = Job {
            input: input.max(ONE_RECORD),
            map_output: shuffle,
            reduce_output: output,
            reducers: wanted_reducers.min(self.host_count as u64) as usize,
            ..self.template.clone()
        };
        if job.reducers == 0 {
            job.map_output = output;
            job.reduce_output = Bytes(0);
        }
        Ok(Submission {
            second: row.submitted,
            job,
        })
    }

    fn with_arrivals(&self, submissions: Vec<Submission>) -> Parsed<Vec<Job>> {
        let seconds = submissions.iter().map(|submission| submission.second);
        let earliest = seconds.fold(f64::MAX, f64::min);
        let mut jobs = Vec::new();
        for Submission { second, job } in submissions {
            match Duration::try_from_secs_f64((second - earliest) * self.time_scale) {
                Ok(arrival) if arrival <= limits::RUN_TIME => jobs.push(Job { arrival, ..job }),
                _ => return Err("the trace lasts over a week; lower time_scale".into()),
            }
        }
        Ok(jobs)
    }
}

/// The folder of the file in which `place` lies. A flag's is the working directory.
fn folder_of(place: &Place) -> &Path {
    let working_directory = Path::new("");
    if place.line == 0 {
        return working_directory;
    }
    Path::new(&place.source.name)
        .parent()
        .unwrap_or(working_directory)
}

fn load_trace(path: &Path) -> Parsed<Rc<Source>> {
    let text =
        read_text(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(Rc::new(Source {
        name: path.display().to_string(),
        text: text.trim_start_matches(BYTE_ORDER_MARK).into(),
    }))
}

impl Reader {
    pub(super) fn read_swim(&mut self, settings: &Item) -> Option<Vec<Job>> {
        self.check_keys(settings, "setting of swim", KEYS);
        let size_scale = self.read_scale(settings, "size_scale");
        let time_scale = self.read_scale(settings, "time_scale");
        let first = self.field(settings, "first", |text| {
            values::count(text, "first", 1..=limits::JOBS)
        });
        let per_reducer = self.field(settings, "per_reducer", |text| {
            values::within(text, "per_reducer", jobs::SIZES)
        });
        let template = Job {
            data: Data::Sized,
            ..self.read_storage(settings, Bytes(0))
        };
        let replay = Replay {
            size_scale,
            time_scale,
            per_reducer: per_reducer.unwrap_or(template.block),
            host_count: self.lab.hosts.len(),
            template,
        };

        let path = self.required_item(settings, "trace", "jobs.tsv")?;
        let folder = folder_of(&path.place);
        let trace = self.value(path, |name| load_trace(&folder.join(name)))?;
        // One job over the limit is enough for the workload to be refused.
        let most_jobs = first.unwrap_or(limits::JOBS + 1);
        let submissions = self.read_submissions(&trace, &replay, most_jobs)?;
        self.ok_or_report(&settings.place, replay.with_arrivals(submissions))
    }

    fn read_scale(&mut self, settings: &Item, key: &str) -> f64 {
        let scale = self.field(settings, key, |text| values::within(text, key, SCALES));
        scale.map_or(1.0, |share| share.0)
    }

    /// Only the first mistake of a trace is reported.
    fn read_submissions(
        &mut self,
        trace: &Rc<Source>,
        replay: &Replay,
        most_jobs: usize,
    ) -> Option<Vec<Submission>> {
        let numbered_lines = (1..).zip(trace.text.lines());
        let rows = numbered_lines.filter(|(_, text)| !text.trim().is_empty());
        let mut submissions = Vec::new();
        for (line, text) in rows.take(most_jobs) {
            let place = Place {
                source: trace.clone(),
                line,
                column: 1,
            };
            submissions.push(self.ok_or_report(&place, replay.submission(text))?);
        }
        Some(submissions)
    }
}
