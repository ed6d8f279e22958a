//! `exec`.

use std::io::ErrorKind;

use anyhow::Result;
use testbed_labfile::Node;
use testbed_runtime::exec::{self, Ending};

use super::arguments::live::Exec;
use super::exit::Exit;
use super::output::complain;

/// The codes that a shell gives.
const NOT_FOUND: Exit = Exit(127);
const CANNOT_RUN: Exit = Exit(126);

pub(super) fn run(arguments: &Exec) -> Result<Exit> {
    let client = arguments.target.find()?;
    let description = client.describe()?;
    let name = &arguments.host;
    let node = match description.lab.node(name) {
        Ok(node) => node,
        // Most who mistype a name meant a host, so the error should suggest one.
        Err(_) => Node::Host(description.lab.host(name)?),
    };

    let rootless = description.mechanisms.rootless;
    match exec::run(&client, node, rootless, &arguments.command)? {
        Ending::Exited(code) => Ok(Exit(code)),
        Ending::NotStarted(error) => {
            let program = &arguments.command[0];
            complain(&format!("cannot run {program:?} on {name}: {error}"));
            if error.kind() == ErrorKind::NotFound {
                Ok(NOT_FOUND)
            } else {
                Ok(CANNOT_RUN)
            }
        }
    }
}
