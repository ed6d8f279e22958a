//! Labs from Rust. A lab needs a process of its own, for which the `testbed` program is started.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;
use testbed_runtime::launch::{CannotStart, OwnedLab};
use testbed_runtime::linux;
use testbed_runtime::protocol::Options;

/// Why a lab could not be built, or a command on it failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program could not be started or talked to.
    #[error("cannot run the testbed program: {0}")]
    Program(#[from] io::Error),
    /// The cause, in the words that the program uses for it.
    #[error("{0}")]
    Failed(String),
}

/// Where the `testbed` program is. By default, it is looked for on `PATH`. It should be of the same
/// release as this library.
#[derive(Clone, Debug)]
pub struct Testbed(PathBuf);

impl Default for Testbed {
    fn default() -> Self {
        Self::at("testbed")
    }
}

impl Testbed {
    /// The program at this path.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self(program.into())
    }

    /// Builds a file, a bundled lab or a generator, and returns once it forwards. Each of
    /// `settings` is a `KEY=VALUE`, as for `--set`. The lab gets a name of its own, so tests can
    /// run side by side.
    pub fn up(&self, lab: impl AsRef<OsStr>, settings: &[&str]) -> Result<RunningLab, Error> {
        let source = lab.as_ref().to_string_lossy();
        let settings: Vec<String> = settings.iter().map(|&setting| setting.into()).collect();
        let mut lab = testbed_labfile::load(&source, &settings)
            .map_err(|why| Error::Failed(why.to_string()))?;
        lab.name = unused_name();

        match OwnedLab::start_with(&self.0, lab.ignoring_speed(), Options::default()) {
            Ok((owned, _)) => Ok(RunningLab {
                program: self.0.clone(),
                owned,
            }),
            Err(why) => match why.downcast() {
                Ok(CannotStart(error)) => Err(Error::Program(error)),
                Err(why) => Err(Error::Failed(linux::explain(&why))),
            },
        }
    }
}

fn unused_name() -> String {
    static LABS_SO_FAR: AtomicU64 = AtomicU64::new(0);
    let number = LABS_SO_FAR.fetch_add(1, Ordering::Relaxed);
    format!("rust{}-{number}", std::process::id())
}

/// A lab that is up until this is dropped, or the process ends in any way.
#[derive(Debug)]
pub struct RunningLab {
    program: PathBuf,
    owned: OwnedLab,
}

impl RunningLab {
    /// The name by which `testbed` commands know it.
    pub fn name(&self) -> &str {
        &self.owned.client.folder.name
    }

    /// A command that runs `program` on a host. Add its arguments, and run it like any other.
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["exec", "--lab", self.name(), host, "--"]);
        command.arg(program);
        command
    }

    /// Runs a `testbed` command on this lab, such as `["link", "h1", "s1", "down"]`, and returns
    /// what it prints with `--json`. Lost pings and undelivered traces are results, not errors.
    pub fn ask(&self, words: &[&str]) -> Result<Value, Error> {
        let mut command = Command::new(&self.program);
        command.args(words);
        command.args(["--json", "--lab", self.name()]);
        let output = command.output()?;
        serde_json::from_slice(&output.stdout).map_err(|_| {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Error::Failed(complaint.trim().into())
        })
    }
}
