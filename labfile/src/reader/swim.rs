//! SWIM traces. Each line is a job: its name, the second of its submission, the gap since the last one,
//! and the bytes of its input, shuffle and output.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use testbed_units::{Bytes, Share};
use testbed_workloads::job::{Data, Job, whole_records};
use testbed_workloads::records::RECORD_BYTES;

use super::{Reader, values};
use crate::document::Item;
use crate::limits;
use crate::problems::{Place, Source};
use crate::source::read_text;

const KEYS: &[&str] = &[
    "trace",
    "first",
    "size_scale",
    "time_scale",
    "block",
    "replication",
    "per_reducer",
];

struct Row {
    submitted: f64,
    /// Input, shuffle and output.
    bytes: [f64; 3],
}

fn row(line: &str) -> values::Parsed<Row> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, submitted, _, input, shuffle, output] = fields[..] else {
        return Err(format!(
            "expected 6 fields with tabs between them (job, submit second, gap, input, shuffle and output bytes), not {}",
            fields.len()
        ));
    };
    let number = |text: &str| {
        let number = text
            .parse::<f64>()
            .ok()
            .filter(|number| (0.0..1e18).contains(number));
        number.ok_or_else(|| format!("{text:?} is not a number of seconds or bytes"))
    };
    Ok(Row {
        submitted: number(submitted)?,
        bytes: [number(input)?, number(shuffle)?, number(output)?],
    })
}

impl Reader<'_> {
    pub(super) fn read_swim(&mut self, item: &Item) -> Option<Vec<Job>> {
        self.check_keys(item, "setting of swim", KEYS);
        let [size_scale, time_scale] = ["size_scale", "time_scale"].map(|key| {
            self.field(item, key, |text| {
                values::within(text, key, Share(0.0)..=Share(1000.0))
            })
            .map_or(1.0, |share| share.0)
        });
        let first = self.field(item, "first", |text| {
            values::count(text, "first", 1..=limits::JOBS)
        });
        let sizes = Bytes(RECORD_BYTES as u64)..=limits::JOB_SIZE;
        let per_reducer = self.field(item, "per_reducer", |text| {
            values::within(text, "per_reducer", sizes)
        });
        let template = Job {
            data: Data::Sized,
            ..self.read_storage(item, Bytes(0))
        };
        let source = self.trace(item)?;

        let (mut jobs, mut origin) = (Vec::new(), f64::MAX);
        let lines = source
            .text
            .lines()
            .zip(1..)
            .filter(|(line, _)| !line.trim().is_empty());
        for (text, line) in lines.take(first.unwrap_or(limits::JOBS + 1)) {
            let place = Place {
                source: source.clone(),
                line,
                column: 1,
            };
            let Row { submitted, bytes } = row(text)
                .map_err(|why| self.problems.add(&place, why))
                .ok()?;
            let [input, shuffle, output] =
                bytes.map(|bytes| whole_records(Bytes((bytes * size_scale) as u64)));
            if input.max(shuffle).max(output) > limits::JOB_SIZE {
                self.problems.add(
                    &place,
                    format!(
                        "this job is over the limit of {}; lower size_scale",
                        limits::JOB_SIZE
                    ),
                );
                return None;
            }
            let reducers = shuffle
                .0
                .div_ceil(per_reducer.unwrap_or(template.block).0)
                .min(self.lab.hosts.len() as u64);
            let (map_output, reduce_output) = if reducers == 0 {
                (output, Bytes(0))
            } else {
                (shuffle, output)
            };
            let input = input.max(Bytes(RECORD_BYTES as u64));
            origin = origin.min(submitted);
            jobs.push((
                submitted,
                Job {
                    input,
                    map_output,
                    reduce_output,
                    reducers: reducers as usize,
                    ..template.clone()
                },
            ));
        }
        for (submitted, job) in &mut jobs {
            let arrival = Duration::try_from_secs_f64((*submitted - origin) * time_scale);
            let Some(arrival) = arrival.ok().filter(|&arrival| arrival <= limits::RUN_TIME) else {
                self.problems
                    .add(&item.place, "the trace lasts over a week; lower time_scale");
                return None;
            };
            job.arrival = arrival;
        }
        Some(jobs.into_iter().map(|(_, job)| job).collect())
    }

    /// The path counts from the file that names it.
    fn trace(&mut self, item: &Item) -> Option<Rc<Source>> {
        let named_in = item
            .get("trace")
            .map(|trace| &trace.place)
            .filter(|place| place.line > 0);
        let folder = named_in
            .and_then(|place| Path::new(&place.source.name).parent())
            .unwrap_or(Path::new(""));
        self.required(item, "trace", "jobs.tsv", |name| {
            let path = folder.join(name);
            let text = read_text(&path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            Ok(Rc::new(Source {
                name: path.display().to_string(),
                text: text.trim_start_matches('\u{feff}').into(),
            }))
        })
    }
}
