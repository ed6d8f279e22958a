//! One run.

use anyhow::Result;
use testbed_labfile::{FileUse, Lab, names};
use testbed_results::RunResult;
use testbed_results::tables::Tables;
use testbed_runtime::launch::OwnedLab;
use testbed_runtime::outputs::Outputs;
use testbed_runtime::protocol::{Options, Purpose};
use testbed_workloads::tracker::Progress;

use super::measures;

pub struct Made {
    pub result: RunResult,
    pub tables: Tables,
    pub files: FileUse,
}

/// Builds a lab of its own, runs the workload there, and takes it down. If that fails, `outputs`
/// has what the lab's programs have left.
pub fn run(
    lab: &Lab,
    mut options: Options,
    on_progress: &mut dyn FnMut(Progress),
    outputs: &mut Outputs,
) -> Result<Made> {
    let mut real = lab.in_real_time()?;
    // The same file may be up already, or running in another terminal.
    real.name = names::of_run(&lab.name, std::process::id());
    options.purpose = Purpose::Run;

    let (description, recording) = OwnedLab::run(real, options, on_progress, outputs)?;
    let (result, mut tables) = measures::measure(lab, description, &recording)?;
    tables.outputs = std::mem::take(outputs);
    Ok(Made {
        result,
        tables,
        files: recording.files,
    })
}
