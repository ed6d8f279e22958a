//! The prompt. Each command that can take long runs as a child process, so Ctrl-C ends that and
//! nothing else.

mod completion;
mod jobs;
mod listings;
mod meaning;

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, stdin};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use testbed_labfile::{BadInput, RealLab};
use testbed_runtime::client::Client;
use testbed_runtime::linux::{process, signals};
use testbed_units::SwitchId;

use super::exit::Exit;
use super::output::{Format, inform, say};
use jobs::Jobs;
use meaning::Meaning;

const DEEPEST_SOURCE: usize = 16;

struct Prompt<'a> {
    client: &'a Client,
    lab: &'a RealLab,
    jobs: Jobs,
    /// Only then may commands read the standard input: otherwise it holds the next commands.
    is_interactive: bool,
    files_open: usize,
    has_ended: bool,
}

/// At a terminal this always succeeds. With piped input it fails if any line did.
pub(super) fn run(client: &Client) -> Result<Exit> {
    signals::catch(&[Signal::SIGINT, Signal::SIGQUIT])?;
    signals::stop_cutting(&[Signal::SIGTERM, Signal::SIGHUP])?;
    let (lab, is_interactive) = (client.describe()?.lab, stdin().is_terminal());
    let mut prompt = Prompt {
        client,
        lab: &lab,
        jobs: Jobs::default(),
        is_interactive,
        files_open: 0,
        has_ended: false,
    };
    if is_interactive {
        prompt.converse()
    } else {
        prompt.obey_all(stdin().lock())
    }
}

impl Prompt<'_> {
    fn converse(&mut self) -> Result<Exit> {
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .auto_add_history(true)
            .max_history_size(1000)?;
        let mut editor: Editor<_, FileHistory> = Editor::with_config(config.build())?;
        editor.set_helper(Some(completion::Words::of(self.lab)));
        // The prompt works just as well without a history.
        let history = std::env::home_dir()
            .unwrap_or_default()
            .join(".testbed_history");
        let _ = editor.load_history(&history);
        inform("Type help for the commands, and exit or Ctrl-D to leave.");
        while !self.has_ended {
            match editor.readline(&format!("{}> ", self.lab.name)) {
                Ok(line) => {
                    let _ = editor.append_history(&history);
                    Exit::after(self.obey(&line));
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

    fn obey_all(&mut self, script: impl BufRead) -> Result<Exit> {
        let mut worst = Exit::DONE;
        for line in script.lines() {
            worst = match Exit::after(self.obey(&line.context("read a command")?)) {
                _ if signals::was_interrupted() => return Ok(Exit::INTERRUPTED),
                Exit::DONE => worst,
                _ if worst == Exit::BAD_INPUT => worst,
                Exit::BAD_INPUT => Exit::BAD_INPUT,
                _ => Exit::FAILED,
            };
            if self.has_ended {
                break;
            }
        }
        Ok(worst)
    }

    fn obey(&mut self, line: &str) -> Result<Exit> {
        self.jobs.forget_finished();
        match meaning::of(line, self.lab)? {
            Meaning::Nothing => {}
            Meaning::Leave => self.has_ended = true,
            Meaning::Show(listing) => say(&listing(&self.client.describe()?.lab))?,
            Meaning::PingPair => {
                return super::probes::ping(self.client, 2, Format { json: false });
            }
            Meaning::Testbed(verb, rest) => {
                return self.shell(&format!(
                    "\"$TESTBED\" {verb} --lab {} {rest}",
                    self.lab.name
                ));
            }
            Meaning::Outside(script) => return self.shell(script),
            Meaning::Ofctl(verb, rest) => return self.ofctl(verb, rest),
            // A program's own code 2 is a failure, not a mistake at the prompt.
            Meaning::On(node, script) => {
                return Ok(Exit::done_if(
                    self.wait_for(self.on(node, script))? == Exit::DONE,
                ));
            }
            Meaning::Background(node, script) => {
                self.jobs.start(node, script, self.on(node, script))?
            }
            Meaning::Jobs(node) => self.jobs.list(node).iter().try_for_each(|line| say(line))?,
            Meaning::Kill(node, job) => self.jobs.kill(node, job)?,
            Meaning::Source(path) => return self.source(path),
            Meaning::Time(line) => {
                let (start, exit) = (Instant::now(), self.obey(line));
                inform(&format!("took {:.3} s", start.elapsed().as_secs_f64()));
                return exit;
            }
        }
        Ok(Exit::DONE)
    }

    fn source(&mut self, path: &str) -> Result<Exit> {
        if self.files_open == DEEPEST_SOURCE {
            self.has_ended = !self.is_interactive;
            bail!(BadInput(format!(
                "over {DEEPEST_SOURCE} files source each other; is there a cycle?"
            )));
        }
        let file =
            File::open(path).map_err(|error| BadInput(format!("cannot read {path}: {error}")))?;
        self.files_open += 1;
        let exit = self.obey_all(BufReader::new(file));
        self.files_open -= 1;
        exit
    }

    fn on(&self, node: &str, script: &str) -> Command {
        process::own_program(&[
            "exec",
            "--lab",
            &self.lab.name,
            node,
            "--",
            "sh",
            "-c",
            script,
        ])
    }

    /// Through a shell, so that output can be piped and redirected.
    fn shell(&self, script: &str) -> Result<Exit> {
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .env("TESTBED", std::env::current_exe()?);
        command.env("OVS_RUNDIR", self.client.folder.open_vswitch());
        self.wait_for(command)
    }

    fn ofctl(&self, verb: &str, rest: &str) -> Result<Exit> {
        let hint = "this dpctl command needs ovs-ofctl, from the package openvswitch-common";
        let program = process::find_program("ovs-ofctl").context(hint)?;
        let mut all_succeeded = true;
        for (index, name) in self
            .lab
            .switches
            .iter()
            .enumerate()
            .take_while(|_| !signals::was_interrupted())
        {
            say(&format!("*** {name}"))?;
            let mut command = Command::new("sh");
            command.args([
                "-c",
                &format!("\"$0\" -O OpenFlow13 --no-names {verb} \"unix:$1\" {rest}"),
            ]);
            command
                .arg(&program)
                .arg(self.client.folder.switch_socket(SwitchId(index)));
            all_succeeded &= self.wait_for(command)? == Exit::DONE;
        }
        Ok(Exit::done_if(all_succeeded))
    }

    fn wait_for(&self, mut command: Command) -> Result<Exit> {
        if !self.is_interactive {
            command.stdin(Stdio::null());
        }
        let status = command.status().context("start a command")?;
        Ok(Exit(
            status
                .code()
                .or(status.signal().map(|signal| 128 + signal))
                .unwrap_or(1) as u8,
        ))
    }
}
