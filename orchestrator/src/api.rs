//! Labs from Rust. A lab needs a process of its own, so this drives the `testbed` program.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

/// Why a lab could not be built, or a command on it failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program could not be started or talked to.
    #[error("cannot run the testbed program: {0}")]
    Program(#[from] io::Error),
    /// What the program said.
    #[error("{0}")]
    Failed(String),
}

/// Where the `testbed` program is. By default, it is looked for on `PATH`.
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

    /// Builds a file, a bundled lab or a generator, and returns once it forwards. Each of `settings` is a
    /// `KEY=VALUE`, as for `--set`. The lab gets a name of its own, so tests can run side by side.
    pub fn up(&self, lab: impl AsRef<OsStr>, settings: &[&str]) -> Result<RunningLab, Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!(
            "rust{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let mut command = Command::new(&self.0);
        command
            .args(["up", "--shell", "--name", &name])
            .args(settings.iter().map(|setting| format!("--set={setting}")));
        command
            .arg("--")
            .arg(lab)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // The prompt takes the lab down at the end of its input, so the lab cannot outlive this process.
        let mut lab = RunningLab {
            program: self.0.clone(),
            name,
            prompt: command.spawn()?,
        };
        let (mut answer, mut complaint) = (String::new(), String::new());
        if let Child {
            stdin: Some(input),
            stdout: Some(output),
            stderr: Some(errors),
            ..
        } = &mut lab.prompt
        {
            // If the lab was refused, nobody reads this.
            let _ = input.write_all(b"nodes\n");
            if BufReader::new(output).read_line(&mut answer)? == 0 {
                errors.read_to_string(&mut complaint)?;
            }
        }
        if answer.is_empty() {
            Err(Error::Failed(complaint.trim().into()))
        } else {
            Ok(lab)
        }
    }
}

/// A lab that is up until this is dropped, or the process ends in any way.
#[derive(Debug)]
pub struct RunningLab {
    program: PathBuf,
    name: String,
    prompt: Child,
}

impl RunningLab {
    /// The name by which `testbed` commands know it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A command that runs `program` on a host. Add its arguments, and run it like any other.
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(["exec", "--lab", &self.name, host, "--"])
            .arg(program);
        command
    }

    /// Runs a `testbed` command on this lab, such as `["link", "h1", "s1", "down"]`, and returns what it
    /// prints with `--json`. Lost pings and undelivered traces are results, not errors.
    pub fn ask(&self, words: &[&str]) -> Result<Value, Error> {
        let output = Command::new(&self.program)
            .args(words)
            .args(["--json", "--lab", &self.name])
            .output()?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| Error::Failed(String::from_utf8_lossy(&output.stderr).trim().into()))
    }
}

impl Drop for RunningLab {
    fn drop(&mut self) {
        // Waiting closes the prompt's input.
        let _ = self.prompt.wait();
    }
}
