//! The prompt: it reads lines, and executes the `command` that each one is parsed into.
//!
//! Each command that can take long runs as a child process (see `launcher`), so Ctrl-C ends that
//! and nothing else.

mod command;
mod completion;
mod jobs;
mod launcher;
mod listings;

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, stdin};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use testbed_labfile::{BadInput, RealLab};
use testbed_runtime::client::Client;
use testbed_runtime::linux::signals;

use super::exit::Exit;
use super::output::{Format, inform, say};
use super::probes;
use command::Command;
use completion::Completions;
use jobs::Jobs;
use launcher::Launcher;

const MOST_SOURCE_DEPTH: usize = 16;
const MOST_HISTORY_LINES: usize = 1000;
/// This file is in the user's home folder.
const HISTORY_FILE: &str = ".testbed_history";

struct Prompt<'a> {
    client: &'a Client,

    launcher: Launcher<'a>,
    jobs: Jobs,
    is_interactive: bool,
    /// How many files `source` is reading, one inside the other.
    source_depth: usize,
    has_ended: bool,
}

/// At a terminal this always succeeds. With piped input it fails if any line did.
pub(super) fn run(client: &Client) -> Result<Exit> {
    signals::catch(&[Signal::SIGINT, Signal::SIGQUIT])?;
    signals::stop_cutting(&[Signal::SIGTERM, Signal::SIGHUP])?;
    let is_interactive = stdin().is_terminal();
    let mut prompt = Prompt {
        client,

        launcher: Launcher {
            client,

            shares_stdin: is_interactive,
        },
        jobs: Jobs::default(),
        is_interactive,
        source_depth: 0,
        has_ended: false,
    };
    if is_interactive {
        prompt.run_interactively()
    } else {
        prompt.run_script(stdin().lock())
    }
}

impl Prompt<'_> {
    fn run_interactively(&mut self) -> Result<Exit> {
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .auto_add_history(true)
            .max_history_size(MOST_HISTORY_LINES)?;
        let mut editor: Editor<_, FileHistory> = Editor::with_config(config.build())?;

        let history = std::env::home_dir().unwrap_or_default().join(HISTORY_FILE);
        // The prompt works just as well without a history.
        let _ = editor.load_history(&history);
        inform("Type help for the commands, and exit or Ctrl-D to leave.");
        while !self.has_ended {
            let lab = self.client.describe()?.lab;
            editor.set_helper(Some(Completions::of(&lab)));
            match editor.readline(&format!("{}> ", lab.name)) {
                Ok(line) => {
                    let _ = editor.append_history(&history);
                    Exit::after(self.run_line(&line));
                    if signals::take_interrupt() {
                        inform("");
                    }
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => break,
                Err(error) => return Err(error).context("read a command"),
            }
        }
        Ok(Exit::DONE)
    }

    /// Goes on after a line has failed. In the exit code, bad input outranks any other failure.
    fn run_script(&mut self, script: impl BufRead) -> Result<Exit> {
        let mut worst = Exit::DONE;
        for line in script.lines() {
            let line = line.context("read a command")?;
            let exit = Exit::after(self.run_line(&line));
            if signals::was_interrupted() {
                return Ok(Exit::INTERRUPTED);
            }
            if exit == Exit::BAD_INPUT {
                worst = Exit::BAD_INPUT;
            } else if exit != Exit::DONE && worst == Exit::DONE {
                worst = Exit::FAILED;
            }
            if self.has_ended {
                break;
            }
        }
        Ok(worst)
    }

    fn run_line(&mut self, line: &str) -> Result<Exit> {
        self.jobs.forget_finished();
        // The line before may have changed the lab.
        let lab = self.client.describe()?.lab;
        self.execute(command::parse(line, &lab)?, &lab)
    }

    fn execute(&mut self, command: Command, lab: &RealLab) -> Result<Exit> {
        match command {
            Command::Nothing => Ok(Exit::DONE),
            Command::Exit => {
                self.has_ended = true;
                Ok(Exit::DONE)
            }
            Command::Show(listing) => {
                say(&listing(lab))?;
                Ok(Exit::DONE)
            }
            Command::PingPair => probes::ping(self.client, 2, Format { json: false }),
            Command::TimedPings(hosts) => probes::time_pings(self.client, hosts),
            Command::Testbed { name, arguments } => self.launcher.run_testbed(name, &arguments),
            Command::Shell { script } => self.launcher.run_shell(script),
            Command::Ofctl { name, arguments } => self.launcher.run_ofctl(name, arguments),
            Command::Foreground { node, script } => self.launcher.run_on_node(node, script),
            Command::Background { node, script } => {
                let process = self.launcher.command_on_node(node, script);
                self.jobs.start(node, script, process)?;
                Ok(Exit::DONE)
            }
            Command::Jobs { node } => {
                for line in self.jobs.list(node) {
                    say(&line)?;
                }
                Ok(Exit::DONE)
            }
            Command::Kill { node, job } => {
                self.jobs.kill(node, job)?;
                Ok(Exit::DONE)
            }
            Command::Source { path } => self.source(path),
            Command::Time { line } => self.time(line),
        }
    }

    fn source(&mut self, path: &str) -> Result<Exit> {
        if self.source_depth == MOST_SOURCE_DEPTH {
            self.has_ended = !self.is_interactive;
            bail!(BadInput(format!(
                "over {MOST_SOURCE_DEPTH} files source each other; is there a cycle?"
            )));
        }
        let file =
            File::open(path).map_err(|error| BadInput(format!("cannot read {path}: {error}")))?;
        self.source_depth += 1;
        let exit = self.run_script(BufReader::new(file));
        self.source_depth -= 1;
        exit
    }

    fn time(&mut self, line: &str) -> Result<Exit> {
        let start = Instant::now();
        let exit = self.run_line(line);
        inform(&format!("took {:.3} s", start.elapsed().as_secs_f64()));
        exit
    }
}
