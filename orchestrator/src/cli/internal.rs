//! The roles in which `testbed` starts itself.

use anyhow::Result;
use testbed_runtime::linux::process;
use testbed_units::HostId;

use super::arguments::Role;
use super::exit::Exit;

pub(super) fn run(role: Role) -> Result<Exit> {
    // Started through /proc/self/exe, it would show in `top` as "exe".
    nix::sys::prctl::set_name(c"testbed")?;
    match role {
        Role::Supervisor => testbed_runtime::supervisor::main()?,
        Role::Worker { tracker, host } => {
            process::keep_freed_memory();
            testbed_workloads::worker::run(&tracker, HostId(host))?;
        }
        Role::Enter { exec, mounts_of } => return super::exec::enter(&exec, mounts_of),
        Role::On { lab, words } => return super::exec::on(&lab, &words),
        Role::Agent { setup } => {
            process::make_thread_punctual();
            testbed_agents::run_in_lab(serde_json::from_str(&setup)?)?;
        }
    }
    Ok(Exit::DONE)
}
