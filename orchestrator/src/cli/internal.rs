//! The roles in which `testbed` starts itself.

use anyhow::Result;
use testbed_agents::agent;
use testbed_agents::hadoop::Hadoop;
use testbed_units::HostId;

use super::arguments::Role;

pub(super) fn play(role: Role) -> Result<()> {
    // Started through /proc/self/exe, it would show in `top` as "exe".
    nix::sys::prctl::set_name(c"testbed")?;
    match role {
        Role::Supervisor => testbed_runtime::supervisor::main(),
        Role::Worker { tracker, host } => {
            testbed_runtime::linux::process::keep_freed_memory();
            testbed_workloads::worker::run(&tracker, HostId(host))
        }
        Role::Agent {
            watch,
            speed,
            address,
            log,
            job_tracker,
            controller,
        } => {
            let watch = serde_json::from_str(&watch)?;
            agent::run(
                Hadoop::new(address, speed, &log, job_tracker)?,
                watch,
                speed,
                &controller,
            )
        }
    }
}
