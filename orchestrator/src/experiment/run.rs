//! One run.

use anyhow::Result;
use testbed_labfile::{Lab, names};
use testbed_results::RunResult;
use testbed_results::tables::Tables;
use testbed_runtime::launch::OwnedLab;
use testbed_runtime::protocol::{Options, Purpose};
use testbed_workloads::tracker::Progress;

use super::measures;

/// Builds a lab of its own, runs the workload there, and takes it down.
pub fn run(
    lab: &Lab,
    mut options: Options,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<(RunResult, Tables)> {
    let mut real = lab.in_real_time()?;
    // The same file may be up already, or running in another terminal.
    real.name = names::of_run(&lab.name, std::process::id());
    options.purpose = Purpose::Run;

    let (owned, description) = OwnedLab::start(real, options)?;
    let recording = owned.client.run_workload(on_progress)?;
    drop(owned);
    measures::measure(lab, description, &recording)
}
