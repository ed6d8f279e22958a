//! Runs of a workload, and what follows from many of them.

pub mod forecast;
pub mod intervals;
mod measures;
mod prediction;

use anyhow::Result;
use testbed_labfile::{Lab, names};
use testbed_results::RunResult;
use testbed_results::tables::Tables;
use testbed_runtime::launch::OwnedLab;
use testbed_runtime::protocol::Options;
use testbed_workloads::tracker::Progress;

/// Builds a lab of its own, runs the workload there, and takes it down.
pub fn run(
    lab: &Lab,
    options: Options,
    mut on_progress: impl FnMut(Progress),
) -> Result<(RunResult, Tables)> {
    // The same file may be up already, or running in another terminal.

    let mut real = lab.in_real_time()?;
    real.name = names::of_run(&lab.name, std::process::id());
    let (owned, description) = OwnedLab::start(
        real,
        Options {
            probes_disks: false,
            ..options
        },
    )?;
    let recording = owned.client.run_workload(&mut on_progress)?;
    drop(owned);

    measures::measure(lab, description, &recording)
}
