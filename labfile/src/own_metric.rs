//! A metric that a lab declares, and that its programs report.

use serde::{Deserialize, Serialize};
use testbed_units::HostId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    #[default]
    Lower,
    Higher,
}

/// How the numbers of several hosts become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Combine {
    Sum,
    Mean,
    Min,
    Max,
}

impl Combine {
    /// `values` must not be empty.
    pub fn apply(self, values: &[f64]) -> f64 {
        let each = values.iter().copied();
        match self {
            Self::Sum => each.sum(),
            Self::Mean => each.sum::<f64>() / values.len() as f64,
            Self::Min => each.fold(f64::INFINITY, f64::min),
            Self::Max => each.fold(f64::NEG_INFINITY, f64::max),
        }
    }
}

/// An entry of `metrics:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnMetric {
    pub name: String,
    pub unit: String,
    pub better: Better,
    /// Without it, one host's number stands alone, and those of several are averaged.
    pub combine: Option<Combine>,
    /// The hosts that must report it. `None` is all on which the reporting program runs.
    pub hosts: Option<Vec<HostId>>,
}
