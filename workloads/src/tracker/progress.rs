//! What the tracker shows of a run while it lasts.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::job::Task;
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

/// The phases that tasks are in just now, for someone who is watching.
pub type ActivePhases = Arc<Mutex<BTreeSet<(Task, Phase)>>>;
