//! Runs the programs of Open vSwitch, with all their files in one folder of the lab.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::Pid;

use crate::linux::{children, process};
use crate::supervisor::shell::after_saying;
use crate::supervisor::threads::fail;

const DATABASE_POLL_PERIOD: Duration = Duration::from_millis(2);
/// Counters reach OpenFlow this many milliseconds late, and policies read them that often.
const COUNTER_DELAY_SETTING: &str = "other_config:max-revalidator=100";

pub(super) struct Tools {
    pub folder: PathBuf,
}

impl Tools {
    pub fn log(&self, daemon: &str) -> PathBuf {
        self.folder.join(format!("{daemon}.log"))
    }

    /// Starts a new database's server and then the switch daemon, which it returns.
    pub fn start_daemons(&self) -> Result<Pid> {
        children::run(self.command("ovsdb-tool")?.arg("create"))?;
        self.start_daemon("ovsdb-server", &["--remote=punix:db.sock"])?;
        // A client that comes too early waits a whole second before it tries again.
        while !self.folder.join("db.sock").exists() {
            std::thread::sleep(DATABASE_POLL_PERIOD);
        }
        let daemon = self.start_daemon("ovs-vswitchd", &[])?;
        let setup = [
            "init",
            "--",
            "set",
            "Open_vSwitch",
            ".",
            COUNTER_DELAY_SETTING,
        ];
        self.configure(setup.map(String::from))?;
        Ok(daemon)
    }

    /// Runs `ovs-vsctl`, and returns once the switch daemon has acted on it.
    pub fn configure(&self, words: impl IntoIterator<Item = String>) -> Result<()> {
        let mut command = self.command("ovs-vsctl")?;
        command.args(["--retry", "--timeout=120"]).args(words);
        children::run(&mut command)
    }

    fn start_daemon(&self, name: &'static str, arguments: &[&str]) -> Result<Pid> {
        let log = self.log(name);
        let mut command = self.command(name)?;
        command
            .args(arguments)
            .arg("--pidfile")
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?);
        let on_exit = move |code| {
            let output = after_saying(&log);
            fail(&format!("{name} ended with code {code}{output}"))
        };
        Ok(children::spawn(&mut command, on_exit)?)
    }

    fn command(&self, name: &str) -> Result<Command> {
        let program = process::find_program(name).with_context(|| {
            format!("{name} is not installed; it is in the package openvswitch-switch")
        })?;
        let mut command = Command::new(program);
        for variable in ["OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"] {
            command.env(variable, &self.folder);
        }
        command.arg("-vsyslog:off");
        Ok(command)
    }
}
