//! Seeded randomness. The generator (SplitMix64) is spelled out here so that a seed means the same
//! data and the same choices in every release, whatever a dependency decides to change.

use std::fmt;

use serde::{Deserialize, Serialize};

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

fn avalanche(mut word: u64) -> u64 {
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// An unrelated seed for each `word`. Chained, it is a well-mixed hash.
    pub fn mix(self, word: u64) -> Self {
        Self(avalanche(
            avalanche(self.0.wrapping_add(GOLDEN_GAMMA)) ^ word,
        ))
    }

    /// The seed of one kind of choice, so that adding a choice does not shift all the others.
    pub fn for_purpose(self, purpose: &str) -> Self {
        purpose
            .bytes()
            .fold(self, |seed, byte| seed.mix(byte.into()))
    }

    pub fn rng(self) -> Rng {
        Rng(self.0)
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        avalanche(self.0)
    }

    /// Uniform in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.word()) * bound as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    pub fn fraction(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// One of `items`, which must not be empty.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    pub fn fill(&mut self, buffer: &mut [u8]) {
        let (words, rest) = buffer.as_chunks_mut::<8>();
        for word in words {
            *word = self.word().to_le_bytes();
        }
        rest.copy_from_slice(&self.word().to_le_bytes()[..rest.len()]);
    }
}
