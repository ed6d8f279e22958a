//! Runs of a workload, and comparisons of them.

mod comparison;
mod result;

use anyhow::Result;
use testbed_workloads::tracker::Progress;

use crate::BadInput;
use crate::lab::launch::OwnedLab;
use crate::lab::protocol::{Options, Request};
use crate::topology::{Lab, limits};
pub use comparison::{Summary, summarise};
pub use result::RunResult;

pub fn require_workload(lab: &Lab) -> Result<(), BadInput> {
    let hint = "add one to its file, or try --set workload.sort.size=100MB";
    lab.workload
        .map(drop)
        .ok_or_else(|| BadInput(format!("the lab {} has no workload; {hint}", lab.name)))
}

/// Builds a lab of its own, runs the workload there, and takes it down.
pub fn run(lab: &Lab, options: Options, on_progress: impl FnMut(Progress)) -> Result<RunResult> {
    // The same file may be up already, or running in another terminal.
    let suffix = format!("-run{}", std::process::id());
    let stem = &lab.name[..lab.name.len().min(limits::NAME_LENGTH - suffix.len())];
    let (owned, _) =
        OwnedLab::start(Lab { name: format!("{stem}{suffix}"), ..lab.clone() }, options)?;
    let result: RunResult = owned.client.ask_with_progress(Request::Run, on_progress)?;
    Ok(RunResult { lab: lab.name.clone(), ..result })
}
