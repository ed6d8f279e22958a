//! One MapReduce job, and the sizes of all its parts. Everything is a whole number of records.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId};

use crate::records::RECORD_BYTES;

const RECORD: u64 = RECORD_BYTES as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Data {
    /// Random records, which are really sorted.
    Real,
    /// As many bytes, from recycled buffers.
    Sized,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// From the start of the run.
    pub arrival: Duration,
    pub input: Bytes,
    /// What all maps put out, and what all reducers do.
    pub map_output: Bytes,
    pub reduce_output: Bytes,
    /// The input of one map task, and the unit in which output is replicated.
    pub block: Bytes,
    /// With none, the maps' output is the job's.
    pub reducers: usize,
    /// Copies of the output, the writer's own included.
    pub replication: usize,
    /// The n-th reducer's share of the keys goes as 1 / n^skew.
    pub skew: f64,
    pub data: Data,
    /// Where the input lies. Empty for all hosts.
    pub input_hosts: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    Map,
    Reduce,
    /// The parts of workloads other than MapReduce.
    Flow,
    Stream,
    Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Task {
    /// The job's position in the workload.
    pub job: usize,
    pub kind: TaskKind,
    pub index: usize,
}

impl Task {
    pub fn map(job: usize, index: usize) -> Self {
        Self {
            job,
            kind: TaskKind::Map,
            index,
        }
    }

    pub fn reduce(job: usize, index: usize) -> Self {
        Self {
            job,
            kind: TaskKind::Reduce,
            index,
        }
    }

    /// A number that no other task has, for seeds.
    pub fn number(self) -> u64 {
        (self.job as u64) << 40 | (self.kind as u64) << 32 | self.index as u64
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "job{}-{}{}",
            self.job + 1,
            format!("{:?}", self.kind).to_lowercase(),
            self.index
        )
    }
}

pub fn whole_records(amount: Bytes) -> Bytes {
    Bytes(amount.0 / RECORD * RECORD)
}

/// `amount × part / whole`, in whole records.
pub(crate) fn in_proportion(amount: Bytes, part: Bytes, whole: Bytes) -> Bytes {
    let exact = u128::from(amount.0) * u128::from(part.0) / u128::from(whole.0.max(1));
    whole_records(Bytes(exact as u64))
}

impl Job {
    pub fn sort(size: Bytes, block: Bytes, reducers: usize) -> Self {
        let size = whole_records(size);
        Self {
            arrival: Duration::ZERO,
            input: size,
            map_output: size,
            reduce_output: size,
            block: whole_records(block),
            reducers,
            replication: 1,
            skew: 0.0,
            data: Data::Real,
            input_hosts: Vec::new(),
        }
    }

    pub fn maps(&self) -> usize {
        self.input.0.div_ceil(self.block.0) as usize
    }

    fn input_before(&self, map: usize) -> Bytes {
        self.block.times(map as u64).min(self.input)
    }

    pub fn split(&self, map: usize) -> Bytes {
        self.input_before(map + 1)
            .saturating_sub(self.input_before(map))
    }

    pub fn output_of_map(&self, map: usize) -> Bytes {
        let before = |map| in_proportion(self.map_output, self.input_before(map), self.input);
        before(map + 1).saturating_sub(before(map))
    }

    pub fn output_of_reducer(&self, its_input: Bytes) -> Bytes {
        in_proportion(self.reduce_output, its_input, self.map_output)
    }

    /// The share of all keys below each reducer's partition, and lastly 1.
    pub fn cuts(&self) -> Vec<f64> {
        let mut cuts = vec![0.0];
        (1..=self.reducers).for_each(|n| cuts.push(cuts[n - 1] + (n as f64).powf(-self.skew)));
        cuts.iter()
            .map(|cut| cut / cuts[self.reducers].max(1.0))
            .collect()
    }

    /// Where a partition starts in a map's output. For real records, that is only what to expect.
    pub fn offset_of_cut(&self, map: usize, cut: f64) -> Bytes {
        Bytes(((self.output_of_map(map).0 / RECORD) as f64 * cut).round() as u64 * RECORD)
    }

    /// One map's output for the reducer whose cuts these are.
    pub fn segment(&self, map: usize, [from, to]: [f64; 2]) -> Bytes {
        self.offset_of_cut(map, to)
            .saturating_sub(self.offset_of_cut(map, from))
    }

    /// Each reducer's input.
    pub fn partitions(&self) -> Vec<Bytes> {
        let of = |&cuts| (0..self.maps()).map(|map| self.segment(map, cuts)).sum();
        self.cuts().array_windows().map(of).collect()
    }

    /// What each task writes to the replicated file system, for the job at position `job`.
    pub fn outputs(&self, job: usize) -> Vec<(Task, Bytes)> {
        if self.reducers == 0 {
            return (0..self.maps())
                .map(|map| (Task::map(job, map), self.output_of_map(map)))
                .collect();
        }
        let output = |(index, input)| (Task::reduce(job, index), self.output_of_reducer(input));
        self.partitions()
            .into_iter()
            .enumerate()
            .map(output)
            .collect()
    }

    /// The sizes of the blocks that hold `output`.
    pub fn blocks(&self, output: Bytes) -> impl Iterator<Item = Bytes> + use<> {
        let block = self.block;
        (0..output.0)
            .step_by(block.0 as usize)
            .map(move |start| block.min(Bytes(output.0 - start)))
    }
}
