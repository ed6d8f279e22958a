//! Tries each thing that labs need, inside namespaces that vanish with the process.

mod finding;
mod frameworks;
mod machine;
mod trials;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::ForkResult;
use testbed_runtime::linux::children;
use testbed_runtime::linux::namespace::{self, NetworkNamespace};

pub use finding::Finding;
use finding::Without;
use machine::Machine;

/// The trials need a PID namespace, which only a child can enter. So [`examine`] forks, and returns
/// in both processes.
pub enum Examination {
    Findings(Vec<Finding>),
    /// The parent's result: the child had the findings, and has exited with this code.
    ChildExited(u8),
}

pub fn examine() -> Result<Examination> {
    let machine = Machine::this_one()?;
    let mut findings = vec![trials::kernel_version(&machine)];

    // The trials hide a folder, in which a framework might lie.
    let frameworks = [frameworks::spark(), frameworks::hadoop()];

    let isolated = namespace::isolate();
    if isolated.is_ok()
        && let ForkResult::Parent { child } = namespace::fork_init()?
    {
        let code = match waitpid(child, None)? {
            WaitStatus::Exited(_, code) => code as u8,
            _ => 1,
        };
        return Ok(Examination::ChildExited(code));
    }

    let namespaces = Finding::new(
        "namespaces",
        isolated.and_then(finish_isolating),
        Without::NoLabs,
        &machine.remedy_for_namespaces(),
    );
    let is_isolated = namespaces.works;
    findings.push(namespaces);
    if is_isolated {
        findings.extend(trials::network(&machine)?);
        findings.extend(trials::limits(&machine));
        findings.push(trials::open_vswitch(&machine));
    }
    findings.extend(frameworks);
    Ok(Examination::Findings(findings))
}

/// Returns how the namespaces were made.
fn finish_isolating(rootless: bool) -> Result<String> {
    children::start_reaper()?;
    namespace::mount_proc()?;
    namespace::mount_tmpfs(trials::SCRATCH.as_ref(), "mode=0700")?;
    NetworkNamespace::enter_new()?;
    // Each host has a UTS namespace, which holds its name.
    unshare(CloneFlags::CLONE_NEWUTS).context("create a UTS namespace")?;
    if rootless {
        Ok("through a user namespace".into())
    } else {
        Ok("as root".into())
    }
}
