//! Sort Benchmark records: 100 bytes, of which the first 10 are a key compared as unsigned bytes.
//! This file sorts them, and sums them up so that a sort can be checked.

use serde::{Deserialize, Serialize};

pub const RECORD_BYTES: usize = 100;
const KEY_BITS: u32 = 80;
const INDEX_BITS: u32 = u128::BITS - KEY_BITS;

pub type Record = [u8; RECORD_BYTES];

/// The key as a number that compares the same way.
fn key(record: &Record) -> u128 {
    let first_bytes = record.first_chunk().copied().unwrap_or_default();
    u128::from_be_bytes(first_bytes) >> (u128::BITS - KEY_BITS)
}

/// A tag has the record's key in its high bits, and `index` below it. Tags are compared as single
/// numbers, and those with equal keys keep the order of their indexes.
pub(crate) fn tagged(record: &Record, index: usize) -> u128 {
    (key(record) << INDEX_BITS) | index as u128
}

pub(crate) fn index_of(tag: u128) -> usize {
    (tag & ((1 << INDEX_BITS) - 1)) as usize
}

fn key_of(tag: u128) -> u128 {
    tag >> INDEX_BITS
}

/// Sorts the records of `input` into `output`, and returns the record at which each partition
/// starts, then the end. `cuts` are the shares of all keys that lie below each of those places.
/// Partitions are ranges of keys, so their concatenation is sorted too.
pub fn sort_and_partition(input: &[&[Record]], output: &mut [Record], cuts: &[f64]) -> Vec<usize> {
    // A record's index is `piece * stride + position`. The stride is a power of two, so that a
    // shift and a mask take the index apart again, without a division.
    let longest_piece = input.iter().map(|piece| piece.len()).max().unwrap_or(0);
    let stride = longest_piece.next_power_of_two();

    let mut tags = Vec::with_capacity(output.len());
    for (piece, records) in input.iter().enumerate() {
        let indexed = records.iter().zip(piece * stride..);
        tags.extend(indexed.map(|(record, index)| tagged(record, index)));
    }
    tags.sort_unstable();

    for (record, &tag) in output.iter_mut().zip(&tags) {
        let index = index_of(tag);
        let piece = index >> stride.ilog2();
        let position = index & (stride - 1);
        *record = input[piece][position];
    }
    cuts.iter().map(|&cut| count_below(&tags, cut)).collect()
}

/// How many of the sorted tags have a key in the lowest share `cut` of all possible keys.
fn count_below(tags: &[u128], cut: f64) -> usize {
    let possible_keys = 1u128 << KEY_BITS;
    let first_key_above = (cut * possible_keys as f64) as u128;
    tags.partition_point(|&tag| key_of(tag) < first_key_above)
}

/// Enough about a sequence of records to tell whether it is a sorted permutation of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub records: u64,
    /// The sum of each record's CRC-32, which does not depend on their order.
    pub checksum: u128,
    /// How many records have a key below that of the record before.
    pub out_of_order: u64,
    first_and_last_key: Option<(u128, u128)>,
}

impl Summary {
    pub fn of(records: &[Record]) -> Self {
        // Making a hasher probes the CPU's features, so each record gets a clone of one.
        let fresh_hasher = crc32fast::Hasher::new();
        let mut checksum = 0;
        for record in records {
            let mut hasher = fresh_hasher.clone();
            hasher.update(record);
            checksum += u128::from(hasher.finalize());
        }
        let neighbours = records.array_windows();
        let out_of_order = neighbours.filter(|[before, after]| key(before) > key(after));
        let first_key = records.first().map(key);
        let last_key = records.last().map(key);
        Self {
            records: records.len() as u64,
            checksum,
            out_of_order: out_of_order.count() as u64,
            first_and_last_key: first_key.zip(last_key),
        }
    }

    /// The summary of records of which only the number is known.
    pub fn of_count(records: u64) -> Self {
        Self {
            records,
            ..Self::default()
        }
    }

    /// The summary of this sequence followed by `next`.
    pub fn then(self, next: Self) -> Self {
        let mut joined = Self {
            records: self.records + next.records,
            checksum: self.checksum + next.checksum,
            out_of_order: self.out_of_order + next.out_of_order,
            first_and_last_key: self.first_and_last_key.or(next.first_and_last_key),
        };
        if let Some((our_first, our_last)) = self.first_and_last_key
            && let Some((next_first, next_last)) = next.first_and_last_key
        {
            joined.first_and_last_key = Some((our_first, next_last));
            if our_last > next_first {
                joined.out_of_order += 1;
            }
        }
        joined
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
        if self.out_of_order > 0 {
            return Some(format!("{} records are out of order", self.out_of_order));
        }
        None
    }
}
