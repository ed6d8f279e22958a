//! Runs of a workload, and what follows from many of them.

pub mod analysis;
pub mod expectations;
mod findings;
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
use crate::topology::{Lab, names};

/// Builds a lab of its own, runs the workload there, and takes it down.
pub fn run(
    lab: &Lab,
    options: Options,
    on_progress: impl FnMut(Progress),
) -> Result<(RunResult, Tables)> {
    // The same file may be up already, or running in another terminal.

    let (owned, description) = OwnedLab::start(
        Lab {
            name: names::of_run(&lab.name, std::process::id()),
            ..lab.in_real_time()?
        },
        Options {
            probes_disks: false,
            ..options
        },
    )?;
    let recording = owned.client.ask_with_progress(Request::Run, on_progress)?;
    drop(owned);

    measures::measure(lab, description, &recording)
}
