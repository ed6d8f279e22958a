//! What the tracker shows of a run while it lasts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use testbed_units::Moment;

use crate::job::Attempt;
use crate::work_log::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    WritingInput,
    /// This percentage of the tasks and transfers is done. The clock starts after the first
    /// `Running` has been shown.
    Running(u8),
    /// The clock has stopped.
    Verifying,
}

/// The phases that attempts are in just now, and since when.
pub type ActivePhases = Arc<Mutex<BTreeMap<(Attempt, Phase), Moment>>>;
