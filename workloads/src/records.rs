//! Sort Benchmark records: 100 bytes, of which the first 10 are a key compared as unsigned bytes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use serde::{Deserialize, Serialize};

pub const RECORD_BYTES: usize = 100;
const KEY_BITS: u32 = 80;

pub type Record = [u8; RECORD_BYTES];

/// The key as a number that compares the same way.
fn key(record: &Record) -> u128 {
    record.first_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes)) >> (128 - KEY_BITS)
}

/// A key with an index below it: one word to compare, and ties keep their order.
fn tagged(record: &Record, index: usize) -> u128 {
    key(record) << 32 | index as u128
}

/// Sorts `input` into `output`, and returns the record at which each partition starts, then the end.
/// Partitions are equal ranges of keys, so their concatenation is sorted too.
pub fn sort_and_partition(
    input: &[Record],
    output: &mut [Record],
    partitions: usize,
) -> Vec<usize> {
    let mut order: Vec<_> = input.iter().enumerate().map(|(index, r)| tagged(r, index)).collect();
    order.sort_unstable();
    output.iter_mut().zip(&order).for_each(|(place, &tag)| *place = input[tag as u32 as usize]);
    let partition_of = |tag: u128| (((tag >> 32) * partitions as u128) >> KEY_BITS) as usize;
    (0..=partitions).map(|p| order.partition_point(|&tag| partition_of(tag) < p)).collect()
}

/// The records of several sorted runs, in order.
pub fn merge(mut runs: Vec<&[Record]>) -> impl Iterator<Item = &Record> {
    let firsts =
        runs.iter().enumerate().filter_map(|(run, r)| Some(Reverse(tagged(r.first()?, run))));
    let mut heads: BinaryHeap<_> = firsts.collect();
    std::iter::from_fn(move || {
        let mut head = heads.peek_mut()?;
        let run = head.0 as u32 as usize;
        let record = runs[run].split_off_first()?;
        match runs[run].first() {
            Some(next) => head.0 = tagged(next, run),
            None => drop(PeekMut::pop(head)),
        }
        Some(record)
    })
}

/// Enough about a sequence of records to tell whether it is a sorted permutation of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub records: u64,
    /// The sum of each record's CRC-32, which does not depend on their order.
    pub checksum: u128,
    /// Records whose key is below that of the record before.
    pub out_of_order: u64,
    first_and_last_key: Option<(u128, u128)>,
}

impl Summary {
    pub fn of(records: &[Record]) -> Self {
        let crc = crc32fast::Hasher::new();
        let checksum = |record: &Record| {
            let mut crc = crc.clone();
            crc.update(record);
            u128::from(crc.finalize())
        };
        Self {
            records: records.len() as u64,
            checksum: records.iter().map(checksum).sum(),
            out_of_order: records.windows(2).filter(|pair| key(&pair[0]) > key(&pair[1])).count()
                as u64,
            first_and_last_key: records.first().map(key).zip(records.last().map(key)),
        }
    }

    /// The summary of this sequence followed by `next`.
    pub fn then(self, next: Self) -> Self {
        let ends = self.first_and_last_key.zip(next.first_and_last_key);
        let breaks_order = ends.is_some_and(|((_, last), (first, _))| last > first);
        Self {
            records: self.records + next.records,
            checksum: self.checksum + next.checksum,
            out_of_order: self.out_of_order + next.out_of_order + u64::from(breaks_order),
            first_and_last_key: (ends.map(|(ours, theirs)| (ours.0, theirs.1)))
                .or(self.first_and_last_key)
                .or(next.first_and_last_key),
        }
    }

    /// Why this is not `input` in sorted order, if it is not.
    pub fn fault_as_sort_of(&self, input: &Self) -> Option<String> {
        if self.records != input.records {
            return Some(format!(
                "{} records went in and {} came out",
                input.records, self.records
            ));
        }
        if self.checksum != input.checksum {
            return Some("the output's checksum is not the input's".into());
        }
        (self.out_of_order > 0).then(|| format!("{} records are out of order", self.out_of_order))
    }
}
