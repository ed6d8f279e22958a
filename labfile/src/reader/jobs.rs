//! MapReduce jobs, and the check that they fit the limits and the disks.

use testbed_units::{Bytes, Seed, Share};
use testbed_workloads::engine::Engine;
use testbed_workloads::job::{Data, Job, whole_records};
use testbed_workloads::layout::{Footprint, Layout};
use testbed_workloads::records::RECORD_BYTES;
use testbed_workloads::storage::REQUEST_BYTES;

use super::Reader;
use super::values::{self, Parsed};
use crate::document::Item;
use crate::{Lab, limits, tiers};

const SORT_KEYS: &[&str] = &[
    "size",
    "block",
    "reducers",
    "replication",
    "skew",
    "data",
    "input_hosts",
];
const FURTHER_KEYS: &[&str] = &["at", "map_output", "reduce_output"];
const DEFAULT_BLOCK: Bytes = Bytes(8_000_000);
/// Of a disk's size. The rest is for the file system itself.
const USABLE_PERCENT: u64 = 90;
/// Files take whole blocks.
const FILE_OVERHEAD: Bytes = Bytes(4096);

/// A size, or a share of `input`.
fn output(text: &str, input: Bytes) -> Parsed<Bytes> {
    let size = match text.parse::<f64>() {
        Ok(ratio) if ratio != 0.0 => {
            return Err(format!(
                "write a share or a size, like {}% or 100MB",
                ratio * 100.0
            ));
        }
        _ if text.ends_with('%') => input.part(values::within(
            text,
            "an output",
            Share(0.0)..=Share(1000.0),
        )?),
        _ => text.parse::<Bytes>().map_err(|why| why.to_string())?,
    };
    if size > limits::JOB_SIZE {
        Err(format!("an output is at most {}", limits::JOB_SIZE))
    } else {
        Ok(whole_records(size))
    }
}

impl Reader<'_> {
    /// A sort of `size`, with the settings for how it is stored.
    pub(super) fn read_storage(&mut self, item: &Item, size: Bytes) -> Job {
        let hosts = self.lab.hosts.len();
        let block = self.field(item, "block", |text| {
            values::within(text, "a block", limits::BLOCK)
        });
        let replication = self.field(item, "replication", |text| {
            values::count(text, "replication", 1..=hosts.min(16))
        });
        Job {
            replication: replication.unwrap_or(1),
            ..Job::sort(size, block.unwrap_or(DEFAULT_BLOCK), hosts)
        }
    }

    pub(super) fn read_job(&mut self, item: &Item, is_sort: bool) -> Option<Job> {
        let (what, further) = if is_sort {
            ("setting of sort", &[][..])
        } else {
            ("setting of a job", FURTHER_KEYS)
        };
        self.check_keys(item, what, &[SORT_KEYS, further].concat());
        let sizes = Bytes(RECORD_BYTES as u64)..=limits::JOB_SIZE;
        let size = self.required(item, "size", "512MB", |text| {
            values::within(text, "a job's size", sizes)
        });
        let mut job = self.read_storage(item, size.unwrap_or_default());
        let reducers =
            |text: &str| values::count(text, "reducers", usize::from(is_sort)..=limits::REDUCERS);
        job.reducers = self
            .field(item, "reducers", reducers)
            .unwrap_or(job.reducers);
        let skew = |text: &str| {
            values::within(text, "skew", 0.0..=10.0)
                .map_err(|_| format!("skew is a number from 0 to 10, not {text:?}"))
        };
        job.skew = self.field(item, "skew", skew).unwrap_or(0.0);
        job.input_hosts = item
            .get("input_hosts")
            .and_then(|list| self.hosts_named(list))
            .unwrap_or_default();
        if !is_sort {
            job.arrival = self
                .field(item, "at", |text| {
                    values::time(text, "a job's arrival", limits::RUN_TIME)
                })
                .unwrap_or_default();
            job.map_output = self
                .field(item, "map_output", |text| output(text, job.input))
                .unwrap_or(job.input);
            let reduce_output = self.field(item, "reduce_output", |text| {
                match output(text, job.map_output)? {
                    size if size.0 > 0 && job.reducers == 0 => {
                        Err("without reducers, map_output is the job's output".into())
                    }
                    size if size.0 > 0 && job.map_output.0 == 0 => {
                        Err("reducers that get no input have no output".into())
                    }
                    size => Ok(size),
                }
            });
            job.reduce_output = if job.reducers == 0 {
                Bytes(0)
            } else {
                reduce_output.unwrap_or(job.map_output)
            };
        }
        let keeps_all = job.reducers > 0 && [job.map_output, job.reduce_output] == [job.input; 2];
        let data = self.field(item, "data", |text| match values::choice(text, "kind of data", &["real", "sized"])? {
            0 if keeps_all => Ok(Data::Real),
            0 => Err("real records can only be sorted; a job that changes the amount of data needs \"sized\"".into()),
            _ => Ok(Data::Sized),
        });
        job.data = data.unwrap_or(if is_sort { Data::Real } else { Data::Sized });
        size.map(|_| job)
    }

    pub(super) fn check_fit(&self, jobs: &[Job], engine: Engine) -> Parsed<()> {
        if !(1..=limits::JOBS).contains(&jobs.len()) {
            return Err(format!("a workload has 1 to {} jobs", limits::JOBS));
        }
        let (hosts, spill) = (self.lab.hosts.len(), engine.spill_size());
        let messages = |job: &Job| {
            let output = if job.reducers == 0 {
                job.map_output
            } else {
                job.reduce_output
            };
            let copies = output.0 / job.block.0 * job.replication as u64;
            (job.maps() * job.reducers.max(hosts))
                .max(copies as usize)
                .max((job.map_output.0 / spill.0) as usize)
        };
        let transfers = jobs.iter().map(messages).fold(0, usize::saturating_add);
        if transfers > limits::TRANSFERS {
            let most = limits::TRANSFERS;
            return Err(format!(
                "this makes {transfers} transfers or spills, over the limit of {most}; use larger blocks or buffers"
            ));
        }
        // Replicas fall where the seed says. `run` checks again with its own.
        let layout = Layout {
            jobs: jobs.into(),
            engine,
            cluster: tiers::cluster(&self.lab),
            seed: Seed(1),
        };
        self.lab.check_room_for(&layout.footprints())
    }
}

impl<Time> Lab<Time> {
    /// Whether what each host stores fits on its disk.
    pub fn check_room_for(&self, footprints: &[Footprint]) -> Parsed<()> {
        let mut needed = vec![(Bytes(0), 0); self.disks.len()];
        for (host, footprint) in self.hosts.iter().zip(footprints) {
            // Each host also has a folder, and a file for sized data.
            let (bytes, files) = (
                footprint.stored + Bytes(REQUEST_BYTES as u64),
                footprint.files + 2,
            );
            host.disk.inspect(|disk| {
                needed[disk.0] = (needed[disk.0].0 + bytes, needed[disk.0].1 + files)
            });
        }
        let sizes = needed.iter().map(|&(bytes, files)| {
            let size =
                (bytes + FILE_OVERHEAD.times(files)).max(limits::DISK_SIZE_PER_FILE.times(files));
            Bytes(size.0 / USABLE_PERCENT * 100)
        });
        match self
            .disks
            .iter()
            .zip(sizes)
            .find(|(disk, size)| *size > disk.size)
        {
            None => Ok(()),
            Some((disk, size)) => Err(format!(
                "the job needs a disk of {size} where {} has {}; raise the disk's size, shrink the job, or use \"data: sized\"",
                disk.name, disk.size
            )),
        }
    }
}
