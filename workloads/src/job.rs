//! One MapReduce job, and the sizes of all its parts. Every size is a whole number of records.
//!
//! The input is cut into *splits*, one for each map. The keys are cut into ranges, one for each
//! reducer. What one map puts out for one reducer is a *segment*, and all of a reducer's segments
//! are its *partition*.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId};

use crate::records::RECORD_BYTES;

const RECORD_SIZE: u64 = RECORD_BYTES as u64;

/// What a job's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Data {
    /// The bytes are random records, which are really sorted.
    Real,
    /// Only the amounts are right: the bytes come from recycled buffers.
    Sized,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// When the job arrives, counted from the start of the run.
    pub arrival: Duration,
    pub input: Bytes,
    /// What all maps put out together.
    pub map_output: Bytes,
    /// What all reducers put out together.
    pub reduce_output: Bytes,
    /// The input of one map task, and the unit in which output is replicated.
    pub block: Bytes,
    /// If there are no reducers, the maps' output is the job's.
    pub reducers: usize,
    /// How many copies of the output are stored, the writer's own included.
    pub replication: usize,
    /// The n-th reducer's share of the keys is proportional to 1 / n^skew.
    pub skew: f64,
    pub data: Data,
    /// The hosts that the input lies on. An empty list stands for all hosts.
    pub input_hosts: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    Map,
    Reduce,
    /// This kind and those below are the parts of workloads other than MapReduce.
    Flow,
    Stream,
    Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Task {
    /// The job's position in the workload.
    pub job: usize,
    pub kind: TaskKind,
    /// The task's position among the job's tasks of its kind.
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
        const INDEX_BITS: u32 = 32;
        const KIND_BITS: u32 = 8;
        let job = (self.job as u64) << (KIND_BITS + INDEX_BITS);
        let kind = (self.kind as u64) << INDEX_BITS;
        job | kind | self.index as u64
    }
}

/// The first map of the first job is `job1-map0`.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = format!("{:?}", self.kind).to_lowercase();
        write!(f, "job{}-{kind}{}", self.job + 1, self.index)
    }
}

/// One try at a task. Another is made if the first is lost with its host, or is too slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub task: Task,
    /// How many attempts at the task have started before it.
    pub number: u32,
}

impl Attempt {
    pub fn first(task: Task) -> Self {
        Self { task, number: 0 }
    }
}

/// Rounds `amount` down to a whole number of records.
pub fn whole_records(amount: Bytes) -> Bytes {
    Bytes(amount.0 / RECORD_SIZE * RECORD_SIZE)
}

/// `amount × part / whole`, in whole records.
pub fn in_proportion(amount: Bytes, part: Bytes, whole: Bytes) -> Bytes {
    let exact = u128::from(amount.0) * u128::from(part.0) / u128::from(whole.0.max(1));
    whole_records(Bytes(exact as u64))
}

impl Job {
    /// A job that sorts real records, so that each stage puts out as much as it takes in.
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

    /// How many maps the job has.
    pub fn map_count(&self) -> usize {
        self.input.0.div_ceil(self.block.0) as usize
    }

    /// The input of all maps before this one.
    fn input_before(&self, map: usize) -> Bytes {
        self.block.times(map as u64).min(self.input)
    }

    /// The output of all maps before this one.
    fn output_before(&self, map: usize) -> Bytes {
        in_proportion(self.map_output, self.input_before(map), self.input)
    }

    /// The size of one map's input. It is a block, or what is left for the last map.
    pub fn split_size(&self, map: usize) -> Bytes {
        let start = self.input_before(map);
        let end = self.input_before(map + 1);
        end.saturating_sub(start)
    }

    pub fn output_of_map(&self, map: usize) -> Bytes {
        let start = self.output_before(map);
        let end = self.output_before(map + 1);
        end.saturating_sub(start)
    }

    pub fn output_of_reducer(&self, its_input: Bytes) -> Bytes {
        in_proportion(self.reduce_output, its_input, self.map_output)
    }

    /// The share of all keys below each reducer's partition, and lastly 1. Two equal reducers have
    /// the cuts 0, 0.5 and 1.
    pub fn cuts(&self) -> Vec<f64> {
        let mut weight_so_far = 0.0;
        let mut weights_below = vec![weight_so_far];
        for n in 1..=self.reducers {
            weight_so_far += (n as f64).powf(-self.skew);
            weights_below.push(weight_so_far);
        }
        // A job without reducers has no weight to divide by.
        let total = weight_so_far.max(1.0);
        weights_below.iter().map(|weight| weight / total).collect()
    }

    /// Each reducer's keys, from its cut to the next.
    pub fn key_ranges(&self) -> Vec<Range<f64>> {
        let cuts = self.cuts();
        cuts.array_windows().map(|&[from, to]| from..to).collect()
    }

    /// Where a partition starts in a map's output. For real records, that is only what to expect.
    pub fn offset_of_cut(&self, map: usize, cut: f64) -> Bytes {
        let records = self.output_of_map(map).0 / RECORD_SIZE;
        let records_below = (records as f64 * cut).round() as u64;
        Bytes(records_below * RECORD_SIZE)
    }

    /// The size of one map's output for the reducer that has these keys.
    pub fn segment(&self, map: usize, keys: &Range<f64>) -> Bytes {
        let start = self.offset_of_cut(map, keys.start);
        let end = self.offset_of_cut(map, keys.end);
        end.saturating_sub(start)
    }

    /// The size of each reducer's input.
    pub fn partition_sizes(&self) -> Vec<Bytes> {
        let partition = |keys| {
            (0..self.map_count())
                .map(|map| self.segment(map, keys))
                .sum()
        };
        self.key_ranges().iter().map(partition).collect()
    }

    /// What each task writes to the replicated file system, for the job at position `job`.
    pub fn outputs(&self, job: usize) -> Vec<(Task, Bytes)> {
        if self.reducers == 0 {
            return (0..self.map_count())
                .map(|map| (Task::map(job, map), self.output_of_map(map)))
                .collect();
        }
        let inputs = self.partition_sizes().into_iter().enumerate();
        inputs
            .map(|(index, input)| (Task::reduce(job, index), self.output_of_reducer(input)))
            .collect()
    }

    /// The sizes of the blocks that hold `output`.
    pub fn block_sizes(&self, output: Bytes) -> impl Iterator<Item = Bytes> + use<> {
        let block = self.block;
        let starts = (0..output.0).step_by(block.0 as usize);
        starts.map(move |start| block.min(Bytes(output.0 - start)))
    }
}
