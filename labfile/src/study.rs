//! What a lab file says beyond one lab: the values to sweep, and what to expect of the results.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use testbed_units::Seed;

use crate::{Lab, TimeMeasure};

/// A lab with its `sweep:` and its `expect:`.
#[derive(Clone, Debug)]
pub struct Study {
    /// The lab as the file has it, without the sweep.
    pub lab: Lab,
    /// The swept keys.
    pub axes: Vec<String>,
    /// Every combination of their values. Without a sweep there is one.
    pub points: Vec<Point>,
    /// The routings that `compare` runs, unless it is told otherwise.
    pub routings: Option<Vec<String>>,
    pub seeds: Option<Vec<Seed>>,
    pub expectations: Vec<Expectation>,
}

/// The lab at one combination of the swept values.
#[derive(Clone, Debug)]
pub struct Point {
    /// The value on each axis, as the file has it.
    pub values: Vec<String>,
    pub companions: Vec<SweptValue>,
    pub lab: Lab,
}

/// The value of one swept key at one point. An axis goes by its first key, and the keys that are
/// swept together with that one are its *companions*.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweptValue {
    /// The position of the key's axis.
    pub axis: usize,
    pub key: String,
    pub value: String,
}

/// One entry of `expect:`. It is saved with results, so its form is part of their format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    /// The routing that the claim is about. `None` stands for each routing that was run.
    pub routing: Option<String>,
    /// The claim is only about the points that have these values.
    pub at: BTreeMap<String, String>,
    pub claim: Claim,
    /// The time that the claim is about, if the expectation names one. Otherwise it is the lab's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure: Option<TimeMeasure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    SecondsBelow(f64),
    SecondsAbove(f64),
    BitsPerSecondAbove(f64),
    RetransmittedPacketsBelow(u64),
    /// `by` is a share of the other's time.
    QuickerThan {
        other: String,
        by: f64,
    },
    NoSlowerThan {
        other: String,
        by: f64,
        /// Whether the whole interval must be within `by`, and not only its better end.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        strict: bool,
    },
}

impl Claim {
    /// Only such a claim follows a `measure`.
    pub fn is_about_time(&self) -> bool {
        match self {
            Self::SecondsBelow(_)
            | Self::SecondsAbove(_)
            | Self::QuickerThan { .. }
            | Self::NoSlowerThan { .. } => true,
            Self::BitsPerSecondAbove(_) | Self::RetransmittedPacketsBelow(_) => false,
        }
    }
}
