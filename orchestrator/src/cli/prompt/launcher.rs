//! Starts the child processes that carry out the prompt's commands, and waits for them.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use testbed_runtime::client::Client;
use testbed_runtime::linux::{process, signals};

use crate::cli::exit::Exit;
use crate::cli::output::say;

/// As in a shell, a process that a signal ended has this code plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

pub(super) struct Launcher<'a> {
    pub client: &'a Client,

    /// Children may read the standard input only at a terminal: otherwise it holds the next
    /// commands.
    pub shares_stdin: bool,
}

impl Launcher<'_> {
    pub fn command_on_node(&self, node: &str, script: &str) -> Command {
        let lab = &self.client.folder.name;
        process::own_program(&["exec", "--lab", lab, node, "--", "sh", "-c", script])
    }

    pub fn run_on_node(&self, node: &str, script: &str) -> Result<Exit> {
        let exit = self.run(self.command_on_node(node, script))?;
        // A program's own code 2 is a failure, not a mistake at the prompt.
        Ok(Exit::done_if(exit == Exit::DONE))
    }

    /// Runs a command of `testbed` through a shell, so that its output can be piped and redirected.
    pub fn run_testbed(&self, name: &str, arguments: &str) -> Result<Exit> {
        let lab = &self.client.folder.name;
        self.run_shell(&format!("\"$TESTBED\" {name} --lab {lab} {arguments}"))
    }

    /// Runs a script outside the lab.
    pub fn run_shell(&self, script: &str) -> Result<Exit> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command.env("TESTBED", std::env::current_exe()?);
        command.env("OVS_RUNDIR", self.client.folder.open_vswitch());
        self.run(command)
    }

    /// Runs a command of `ovs-ofctl` on each switch in turn.
    pub fn run_ofctl(&self, name: &str, arguments: &str) -> Result<Exit> {
        let hint = "this dpctl command needs ovs-ofctl, from the package openvswitch-common";
        let program = process::find_program("ovs-ofctl").context(hint)?;
        // The shell gets the program as `$0` and the switch's socket as `$1`.
        let script = format!("\"$0\" -O OpenFlow13 --no-names {name} \"unix:$1\" {arguments}");
        let mut all_succeeded = true;
        for switch in &self.client.describe()?.lab.switches {
            if signals::was_interrupted() {
                break;
            }
            say(&format!("*** {}", switch.name))?;
            let socket = self.client.folder.switch_socket(switch);
            let mut command = Command::new("sh");
            command.args(["-c", &script]).arg(&program).arg(socket);
            if self.run(command)? != Exit::DONE {
                all_succeeded = false;
            }
        }
        Ok(Exit::done_if(all_succeeded))
    }

    fn run(&self, mut command: Command) -> Result<Exit> {
        if !self.shares_stdin {
            command.stdin(Stdio::null());
        }
        let status = command.status().context("start a command")?;
        if let Some(code) = status.code() {
            Ok(Exit(code as u8))
        } else if let Some(signal) = status.signal() {
            Ok(Exit((SIGNAL_EXIT_BASE + signal) as u8))
        } else {
            Ok(Exit::FAILED)
        }
    }
}
