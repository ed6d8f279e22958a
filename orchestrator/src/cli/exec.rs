//! `exec`, and the ways in which a program inside a lab starts another.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::process::Command;

use anyhow::{Result, bail};
use testbed_labfile::{BadInput, Node};
use testbed_runtime::client::Client;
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
    let node = description.lab.name_of(node);
    match exec::run(
        &client,
        Some(node),
        rootless,
        command_of(&arguments.command),
    )? {
        Ending::Exited(code) => {
            if let Some(cause) = client.cause_of_death() {
                complain(&format!("the lab has ended: {cause}"));
            }
            Ok(Exit(code))
        }
        Ending::NotStarted(error) => Ok(not_started(&arguments.command[0], name, &error)),
    }
}

/// For a Mininet script, which is inside the lab already.
pub(super) fn enter(arguments: &Exec, mounts_of: Option<u32>) -> Result<Exit> {
    let Exec {
        target,
        host,
        command,
    } = arguments;
    let error = exec::replace_self(&target.find()?, host, mounts_of, command_of(command))?;
    Ok(not_started(&command[0], host, &error))
}

/// `on HOST COMMAND…`, for a program of the lab. Like `ssh`, it hands the words to a shell, and
/// takes an address for a name. It skips the flags that MPI puts before the host.
pub(super) fn on(lab_folder: &str, words: &[OsString]) -> Result<Exit> {
    let is_flag = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-");
    let flags = words.iter().take_while(is_flag).count();
    let [host, _, ..] = &words[flags..] else {
        bail!(BadInput("write on HOST COMMAND".into()));
    };
    let client = Client::of(serde_json::from_str(lab_folder)?);
    let mut name = host.to_string_lossy().into_owned();
    if let Ok(ip) = name.parse::<IpAddr>() {
        let hosts = client.describe()?.lab.hosts;
        let owner = hosts
            .into_iter()
            .find(|it| it.addresses().any(|own| own.ip == ip));
        name = owner.map_or(name, |owner| owner.name);
    }
    let mut shell = Command::new("/bin/sh");
    shell
        .arg("-c")
        .arg(words[flags + 1..].join(OsStr::new(" ")));
    let error = exec::move_self(&client, &name, shell)?;
    Ok(not_started(&words[flags + 1], &name, &error))
}

fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn not_started(program: &OsStr, node: &str, error: &io::Error) -> Exit {
    complain(&format!("cannot run {program:?} on {node}: {error}"));
    if error.kind() == ErrorKind::NotFound {
        NOT_FOUND
    } else {
        CANNOT_RUN
    }
}
