//! A lab's own script or controller. It runs in the calling thread's network namespace, and when it
//! ends, so does the lab.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use testbed_controller::Policy;
use testbed_controller::policy::script::{Names, Script};
use testbed_labfile::{OwnRouting, RealLab};

use crate::linux::{children, signals};
use crate::supervisor::shell::{Shell, after_saying};
use crate::supervisor::threads::fail;

/// Returns the policy that asks the script.
pub fn start_script(routing: &OwnRouting, lab: &RealLab, shell: &Shell) -> Result<Box<dyn Policy>> {
    let (ours, theirs) = UnixStream::pair()?;
    start(routing, Some(theirs), shell)?;

    let mut names = Names {
        switches: lab.switches.clone(),
        hosts: Default::default(),
    };
    for host in &lab.hosts {
        for address in &host.addresses {
            names.hosts.insert(address.ip, host.name.clone());
        }
    }
    Ok(Box::new(Script::new(ours, names, lab.speed)?))
}

pub fn start_controller(routing: &OwnRouting, shell: &Shell) -> Result<()> {
    start(routing, None, shell)
}

/// `stdio` becomes the program's standard input and output.
fn start(routing: &OwnRouting, stdio: Option<UnixStream>, shell: &Shell) -> Result<()> {
    let OwnRouting {
        name,
        command: line,
        ..
    } = routing.clone();
    let log = shell.open_log(&format!("routing+{name}"))?;
    let mut command = shell.command(&line, &log)?;
    if let Some(socket) = stdio {
        command.stdin(OwnedFd::from(socket.try_clone()?));
        command.stdout(OwnedFd::from(socket));
    }
    signals::unblock_for(&mut command);

    tracing::info!(routing = name, line, "starting the routing's program");
    let log_path = log.path;
    let on_exit = move |code| {
        fail(&format!(
            "the routing {name}, `{line}`, ended with code {code}{}; \
             --logs DIR keeps all that it printed",
            after_saying(&log_path)
        ))
    };
    children::spawn(&mut command, on_exit)
        .with_context(|| format!("start the routing {}", routing.name))?;
    Ok(())
}
