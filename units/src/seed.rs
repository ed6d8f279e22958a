//! Seeded randomness. The generator (SplitMix64) is spelled out here so that a seed means the same
//! data and the same choices in every release, whatever a dependency decides to change.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The step between SplitMix64's states: 2⁶⁴ divided by the golden ratio.
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's mixing function. Each bit of `word` affects every bit of the result.
fn scramble(mut word: u64) -> u64 {
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// The number from which a series of random choices follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// An unrelated seed for each `word`. A chain of calls makes a well-mixed hash of its words.
    pub fn mix(self, word: u64) -> Self {
        let scrambled = scramble(self.0.wrapping_add(GOLDEN_GAMMA));
        Self(scramble(scrambled ^ word))
    }

    /// The seed of one kind of choice, so that adding a choice does not shift all the others.
    pub fn for_purpose(self, purpose: &str) -> Self {
        let mut seed = self;
        for byte in purpose.bytes() {
            seed = seed.mix(byte.into());
        }
        seed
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

/// A generator of random numbers. It is not fit for secrets.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// The next 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        scramble(self.0)
    }

    /// A number drawn uniformly from `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        // The word over 2⁶⁴ is a fraction below 1, and this scales it to the bound.
        let product = u128::from(self.next_u64()) * bound as u128;
        (product >> u64::BITS) as usize
    }

    /// A number drawn uniformly from `[0, 1)`.
    pub fn fraction(&mut self) -> f64 {
        // Only as many bits are used as an `f64` holds exactly, or rounding could give 1.
        let numerator = self.next_u64() >> (u64::BITS - f64::MANTISSA_DIGITS);
        let denominator = 1u64 << f64::MANTISSA_DIGITS;
        numerator as f64 / denominator as f64
    }

    /// One of `items`, which must not be empty.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Puts `items` in a random order, by the method of Fisher and Yates.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            let chosen = self.below(last + 1);
            items.swap(last, chosen);
        }
    }

    /// Fills `buffer` with random bytes.
    pub fn fill(&mut self, buffer: &mut [u8]) {
        let (words, rest) = buffer.as_chunks_mut::<8>();
        for word in words {
            *word = self.next_u64().to_le_bytes();
        }
        let last_word = self.next_u64().to_le_bytes();
        rest.copy_from_slice(&last_word[..rest.len()]);
    }
}
