//! Runs of a workload, and what follows from many of them.

pub mod analysis;
pub mod expectations;
pub mod forecast;
mod measures;
mod prediction;
mod statistics;

use anyhow::Result;
use testbed_workloads::tracker::Progress;

use crate::lab::launch::OwnedLab;
use crate::lab::protocol::{Options, Request};
use crate::results::RunResult;
use crate::results::tables::Tables;
use crate::topology::{Lab, limits};

/// Builds a lab of its own, runs the workload there, and takes it down.
pub fn run(
    lab: &Lab,
    options: Options,
    on_progress: impl FnMut(Progress),
) -> Result<(RunResult, Tables)> {
    // The same file may be up already, or running in another terminal.
    let suffix = format!("-run{}", std::process::id());
    let stem = &lab.name[..lab.name.len().min(limits::NAME_LENGTH - suffix.len())];
    let (owned, description) = OwnedLab::start(
        Lab { name: format!("{stem}{suffix}"), ..lab.in_real_time()? },
        Options { probes_disks: false, ..options },
    )?;
    let recording = owned.client.ask_with_progress(Request::Run, on_progress)?;
    drop(owned);

    measures::measure(lab, description, &recording)
}
