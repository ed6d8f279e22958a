//! Starts the prediction agents that the lab has chosen, if its routing listens to agents.

use anyhow::Result;
use nix::unistd::Pid;
use testbed_agents::{Setup, Watched};
use testbed_labfile::incident::Incident;
use testbed_labfile::{AgentKind, Host};

use super::workers::EngineFolder;
use crate::linux::namespace::on_own_thread;
use crate::linux::process::own_program;
use crate::registry::LabFolder;
use crate::supervisor::emulation::Emulation;

/// Returns the process on each host, or none at all.
pub fn start(emulation: &Emulation) -> Result<Vec<Pid>> {
    let lab = &emulation.lab;
    let Some(kind) = lab.agents() else {
        return Ok(Vec::new());
    };
    let Some((announcing, controller)) = emulation.control_plane.wants_agents() else {
        return Ok(Vec::new());
    };

    let mut processes = Vec::new();
    for (id, host) in lab.host_ids().zip(&lab.hosts) {
        let setup = Setup {
            watched: watched_on(host, kind, &emulation.folder),
            address: host.ip(),
            speed: lab.speed,
            announcing,
            controller: controller.clone(),
        };
        let mut command = own_program(&["internal", "agent"]);
        command.arg(serde_json::to_string(&setup)?);
        // The job goes on without the agent, but no longer under the routing that was asked for.
        let journal = emulation.journal.clone();
        let on_exit = move |code| journal.note(Incident::AgentEnded { host: id, code });
        let process = emulation.hosts.spawn(id, command, on_exit)?;
        emulation.hosts.note_stops(id, process);
        processes.push(process);
    }
    // The controller cannot be asked from a thread that runs asynchronous tasks, as this one does.
    on_own_thread(|| emulation.control_plane.wait_for_agents(processes.len()))?;
    Ok(processes)
}

/// Where the application shows what it does on this host.
fn watched_on(host: &Host, kind: AgentKind, folder: &LabFolder) -> Watched {
    match kind {
        AgentKind::BuiltInEngine => {
            let engine = EngineFolder::of(folder);
            Watched::BuiltInEngine {
                log: engine.log_of(&host.name),
                job_tracker: engine.api_socket(),
            }
        }
    }
}
