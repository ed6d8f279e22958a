//! What a lab file says beyond one lab: the values to sweep, and what to expect of the results.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use testbed_units::Seed;

use crate::{Lab, names};

/// A lab with its `scenarios:`, its `sweep:` and its `expect:`.
#[derive(Clone, Debug)]
pub struct Study {
    /// The lab as the file has it, without the sweep.
    pub lab: Lab,
    /// The swept keys, after `scenario` if there are scenarios.
    pub axes: Vec<String>,
    /// The axis along which runs are compared. `None` compares the routings.
    pub by: Option<String>,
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
    /// The same as they are shown.
    pub labels: Vec<String>,
    pub companions: Vec<SweptValue>,
    pub lab: Lab,
}

/// The label of one swept key at one point. An axis goes by its first key, and the keys that are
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
    /// The metric that the claim is about, if the expectation names one. Otherwise it is the lab's
    /// measure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure: Option<String>,
    /// The axis of which the claim's `other` is a value. `None` is the routing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub along: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    SecondsBelow(f64),
    SecondsAbove(f64),
    BitsPerSecondAbove(f64),
    RetransmittedPacketsBelow(u64),
    Below(f64),
    Above(f64),
    /// `by` is a share of the other's time. This holds for any metric that is better.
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
    /// Whether it can be about any of several metrics.
    pub fn takes_metric(&self) -> bool {
        !matches!(
            self,
            Self::BitsPerSecondAbove(_) | Self::RetransmittedPacketsBelow(_)
        )
    }

    /// What it compares with, if anything.
    pub fn other(&self) -> Option<&String> {
        match self {
            Self::QuickerThan { other, .. } | Self::NoSlowerThan { other, .. } => Some(other),
            Self::SecondsBelow(_)
            | Self::SecondsAbove(_)
            | Self::BitsPerSecondAbove(_)
            | Self::RetransmittedPacketsBelow(_)
            | Self::Below(_)
            | Self::Above(_) => None,
        }
    }
}

/// What follows the last dot of a key: `rate` for `links.rate`.
pub fn last_part(key: &str) -> &str {
    key.rsplit_once('.').map_or(key, |(_, last)| last)
}

/// The axis that `by` names, by one of its keys or by the last part of one. `None` is the routing.
/// `keys` has each swept key with the name of its axis.
pub fn compared_axis(by: &str, keys: &[(&str, &str)]) -> Result<Option<String>, String> {
    let by = by.to_ascii_lowercase();
    if by == "routing" {
        return Ok(None);
    }
    let mut found = Vec::from_iter(keys.iter().filter(|(key, _)| *key == by));
    if found.is_empty() {
        found.extend(keys.iter().filter(|(key, _)| last_part(key) == by));
    }
    if let [(_, axis)] = found[..] {
        return Ok(Some((*axis).into()));
    }
    let known = keys.iter().map(|(key, _)| *key).chain(["routing"]);
    Err(names::unknown("swept key", &by, known))
}
