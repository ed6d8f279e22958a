//! Lists the shell commands that the runs of an experiment start.

use std::collections::BTreeSet;

use testbed_labfile::{EventAction, Lab, ReadySign};
use testbed_workloads::Workload;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command {
    /// What starts it, such as `workload` or `routing mine`.
    pub role: String,
    pub line: String,
}

/// Each different command of the labs. Of their own routings, only those in `routings` are started.
pub fn commands(labs: &[Lab], routings: &[String]) -> BTreeSet<Command> {
    let mut commands = BTreeSet::new();
    let mut add = |role: &str, line: &str| {
        commands.insert(Command {
            role: role.into(),
            line: line.into(),
        });
    };
    for lab in labs {
        for routing in &lab.routings {
            if routings.contains(&routing.name) {
                add(&format!("routing {}", routing.name), &routing.command);
            }
        }
        for line in lab.hosts.iter().flat_map(|host| &host.start) {
            add("start", line);
        }
        if let Some(line) = lab.agent_script() {
            add("agent", line);
        }
        for service in &lab.services {
            let role = format!("service {}", service.name);
            add(&role, &service.run);
            if let Some(ready) = &service.ready
                && let ReadySign::Command(line) = &ready.sign
            {
                add(&role, line);
            }
        }
        for event in &lab.events {
            if let EventAction::Command(_, line) = &event.action {
                add("event", line);
            }
        }
        match &lab.workload {
            Some(Workload::Command {
                setup, line, check, ..
            }) => {
                add("workload", line);
                if let Some(line) = setup {
                    add("setup", line);
                }
                if let Some(line) = check {
                    add("check", line);
                }
            }
            Some(
                Workload::MapReduce { .. }
                | Workload::Coflows(_)
                | Workload::Traffic(_)
                | Workload::Flows(_)
                | Workload::Streams(_),
            )
            | None => {}
        }
    }
    commands
}
