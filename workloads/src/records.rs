//! Sort Benchmark records: 100 bytes, of which the first 10 are a key compared as unsigned bytes.

use serde::{Deserialize, Serialize};

pub const RECORD_BYTES: usize = 100;
const KEY_BITS: u32 = 80;
const INDEX_BITS: u32 = 128 - KEY_BITS;

pub type Record = [u8; RECORD_BYTES];

/// The key as a number that compares the same way.
fn key(record: &Record) -> u128 {
    record
        .first_chunk()
        .map_or(0, |bytes| u128::from_be_bytes(*bytes))
        >> (128 - KEY_BITS)
}

/// A key with an index below it: one word to compare, and ties keep their order.
pub(crate) fn tagged(record: &Record, index: usize) -> u128 {
    key(record) << INDEX_BITS | index as u128
}

pub(crate) fn index_of(tag: u128) -> usize {
    (tag & ((1 << INDEX_BITS) - 1)) as usize
}

/// Sorts the records of `input` into `output`, and returns the record at which each partition starts,
/// then the end. `cuts` are the shares of all keys that lie below each of those places. Partitions are
/// ranges of keys, so their concatenation is sorted too.
pub fn sort_and_partition(input: &[&[Record]], output: &mut [Record], cuts: &[f64]) -> Vec<usize> {
    let stride = input
        .iter()
        .map(|piece| piece.len())
        .max()
        .unwrap_or(0)
        .next_power_of_two();
    let mut order = Vec::with_capacity(output.len());
    for (piece, records) in input.iter().enumerate() {
        order.extend(
            records
                .iter()
                .zip(piece * stride..)
                .map(|(record, at)| tagged(record, at)),
        );
    }
    order.sort_unstable();
    for (place, at) in output.iter_mut().zip(order.iter().copied().map(index_of)) {
        *place = input[at >> stride.ilog2()][at & (stride - 1)];
    }
    let first_key = |cut: f64| (cut * (1u128 << KEY_BITS) as f64) as u128;
    cuts.iter()
        .map(|&cut| order.partition_point(|tag| tag >> INDEX_BITS < first_key(cut)))
        .collect()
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
            out_of_order: records
                .windows(2)
                .filter(|pair| key(&pair[0]) > key(&pair[1]))
                .count() as u64,
            first_and_last_key: records.first().map(key).zip(records.last().map(key)),
        }
    }

    /// For records of which only the number is known.
    pub fn counting(records: u64) -> Self {
        Self {
            records,
            ..Self::default()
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
