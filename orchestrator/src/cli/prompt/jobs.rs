//! Commands that were started with `&`. They run until they end, are killed, or the lab goes down.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use testbed_labfile::BadInput;

use crate::cli::output::inform;

struct Job {
    number: usize,
    node: String,
    script: String,
    process: Child,
}

#[derive(Default)]
pub(super) struct Jobs(Vec<Job>);

impl Jobs {
    pub fn start(&mut self, node: &str, script: &str, mut command: Command) -> Result<()> {
        // In a group of its own, Ctrl-C at the prompt does not reach it.
        let process = command
            .stdin(Stdio::null())
            .process_group(0)
            .spawn()
            .context("start a command")?;
        let number = self.on_node(node).map(|job| job.number).max().unwrap_or(0) + 1;
        inform(&format!("[{number}] {script}"));
        self.0.push(Job {
            number,
            node: node.into(),
            script: script.into(),
            process,
        });
        Ok(())
    }

    fn on_node(&self, node: &str) -> impl DoubleEndedIterator<Item = &Job> {
        self.0.iter().filter(move |job| job.node == node)
    }

    pub fn list(&self, node: &str) -> Vec<String> {
        self.on_node(node)
            .map(|job| format!("[{}] {}", job.number, job.script))
            .collect()
    }

    /// `name` is a job's number or the start of its command, as after `%` in a shell.
    pub fn kill(&self, node: &str, name: &str) -> Result<()> {
        let job = self
            .on_node(node)
            .rfind(|job| job.number.to_string() == name || job.script.starts_with(name));
        let job = job.ok_or_else(|| {
            BadInput(format!(
                "{node} has no job %{name}; `{node} jobs` lists them"
            ))
        })?;
        // The child has not been waited for, so its number is still its own.
        let group = Pid::from_raw(job.process.id() as i32);
        killpg(group, Signal::SIGTERM)?;
        Ok(())
    }

    pub fn forget_finished(&mut self) {
        self.0
            .retain_mut(|job| matches!(job.process.try_wait(), Ok(None)));
    }
}
