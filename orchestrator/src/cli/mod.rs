//! The command line.

mod arguments;
mod capture;
mod changes;
mod controller;
mod doctor;
mod exec;
mod experiments;
mod files;
mod flows;
mod graph;
mod internal;
mod lifecycle;
mod mininet;
mod output;
mod probes;
mod prompt;
mod reports;
mod status;
mod trace;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use testbed_labfile::BadInput;
use testbed_runtime::client::Client;
use testbed_runtime::linux::{self, signals};

use arguments::tools::Tool;
use arguments::{Cli, Command};
use output::{Format, complain};

/// A process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Exit(u8);

impl Exit {
    const DONE: Self = Self(0);
    const FAILED: Self = Self(1);
    const BAD_INPUT: Self = Self(2);
    const UNTRUSTED: Self = Self(3);
    const INTERRUPTED: Self = Self(130);

    fn done_if(success: bool) -> Self {
        if success { Self::DONE } else { Self::FAILED }
    }

    /// Tells the user what went wrong, if anything did.
    fn after(result: Result<Self>) -> Self {
        let Err(why) = result else {
            return result.unwrap_or(Self::FAILED);
        };
        if signals::was_interrupted() {
            complain("interrupted");
            return Self::INTERRUPTED;
        }
        complain(&linux::explain(&why));
        if why.is::<BadInput>() {
            Self::BAD_INPUT
        } else {
            Self::FAILED
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    ExitCode::from(Exit::after(dispatch(command, Format { json })).0)
}

fn dispatch(command: Command, format: Format) -> Result<Exit> {
    let client = |target: arguments::Target| Client::find(target.lab.as_deref());
    match command {
        Command::Check(source) => lifecycle::check(&source, format),
        Command::Up(up) => lifecycle::up(up, format),
        Command::Down { name, all, target } => lifecycle::down(name.or(target.lab), all, format),
        Command::Ls => status::list(format),
        Command::Status(target) => status::show(&client(target)?, format),
        Command::Exec {
            target,
            host,
            command,
        } => exec::run(&client(target)?, &host, &command),
        Command::Pingall(target) => probes::ping(&client(target)?, usize::MAX, format),
        Command::Iperf(iperf) => probes::iperf(&client(iperf.target.clone())?, &iperf, format),
        Command::Link(link) => changes::link(&client(link.target.clone())?, &link, format),
        Command::Disk(disk) => changes::disk(&client(disk.target.clone())?, &disk, format),
        Command::Flows { target, switches } => flows::show(&client(target)?, &switches, format),
        Command::Run(run) => experiments::run(run, format),
        Command::Compare(compare) => experiments::compare(compare, format),
        Command::Rerun(rerun) => experiments::rerun(rerun, format),
        Command::Report(report) => reports::report(&report, format),
        Command::Model(model) => reports::model(model, format),
        Command::Shell(target) => prompt::run(&client(target)?),
        Command::Switch {
            target,
            switch,
            verb,
        } => changes::switch(&client(target)?, &switch, verb, format),
        Command::Trace(trace) => trace::show(&client(trace.target.clone())?, &trace, format),
        Command::Capture(capture) => {
            capture::record(&client(capture.target.clone())?, &capture, format)
        }
        Command::Graph(graph) => graph::draw(&graph, format),
        Command::Tool(tool) => use_tool(tool, format),
        Command::Internal(role) => internal::play(role).map(|()| Exit::DONE),
    }
}

fn use_tool(tool: Tool, format: Format) -> Result<Exit> {
    match tool {
        Tool::Watch(watch) => watch::serve(watch, format),
        Tool::Init { lab } => files::init(&lab, format),
        Tool::Import { file, out } => files::import(&file, out, format),
        Tool::Controller { listen, routing } => controller::run(listen, &routing),
        Tool::Doctor => doctor::examine(format),
        Tool::Schema => Ok(output::say(testbed_labfile::SCHEMA).map(|()| Exit::DONE)?),
        Tool::Completions { shell } => files::completions(shell),
        Tool::Man { folder } => files::manual(&folder, format),
    }
}
