//! A run that has no result to show. The field names are keys of saved files and of `--json`.

use serde::{Deserialize, Serialize};
use testbed_units::Seed;

use crate::manifest::RunId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The run ended with an error.
    Failed,
    /// What was saved of the run cannot be read.
    Damaged,
    /// The run's result is sound and counts, but one of its tables cannot be read.
    DamagedTable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub point: usize,
    pub routing: String,
    pub seed: Seed,
    pub kind: FailureKind,
    pub cause: String,
}

impl Failure {
    pub fn new(id: &RunId, kind: FailureKind, cause: String) -> Self {
        Self {
            point: id.point,
            routing: id.routing.clone(),
            seed: id.seed,
            kind,
            cause,
        }
    }

    pub fn id(&self) -> RunId {
        RunId {
            seed: self.seed,
            point: self.point,
            routing: self.routing.clone(),
        }
    }
}
