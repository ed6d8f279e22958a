//! The roles in which `testbed` starts itself.

use anyhow::Result;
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
        Role::Agent { setup } => testbed_agents::run(serde_json::from_str(&setup)?),
    }
}
