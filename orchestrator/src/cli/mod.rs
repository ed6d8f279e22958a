//! The command line. A command parses its arguments, calls the code that does the work, and prints.
//!
//! What a command prints with `--json` is a `Serialize` struct beside it, whose name ends in
//! `Json`. Scripts rely on those keys, so none may be renamed or dropped.

mod agent;
mod arguments;
mod capture;
mod changes;
mod check;
mod controller;
mod doctor;
mod edits;
mod exec;
mod exit;
mod experiments;
mod failures;
mod files;
mod findings;
mod flows;
mod graph;
mod internal;
mod lifecycle;
mod mininet;
mod model;
mod output;
mod preview;
mod probes;
mod progress;
mod prompt;
mod python;
mod report;
mod secret;
mod status;
mod trace;
mod watch;
mod words;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use testbed_runtime::logging;

use arguments::tools::Tool;
use arguments::{Cli, Command};
use exit::Exit;
use output::Format;

pub fn main() -> ExitCode {
    let mut words = Vec::from_iter(std::env::args_os());
    // `mn` has a -v and a -h of its own.
    if words.get(1).is_some_and(|word| word == "mn") && !words.contains(&"--help".into()) {
        words.insert(2, "--".into());
    }
    let exit = Exit::after(run(Cli::parse_from(words)));
    ExitCode::from(exit.0)
}

fn run(cli: Cli) -> Result<Exit> {
    // A supervisor is told what to log by the command that starts it.
    if !matches!(cli.command, Command::Internal(_)) {
        logging::start(cli.verbose)?;
    }
    let format = Format { json: cli.json };
    match cli.command {
        Command::Check(source) => check::check(&source, format),
        Command::Up(up) => lifecycle::up(&up, format),
        Command::Down(down) => lifecycle::down(down, format),
        Command::Ls => status::list(format),
        Command::Status(target) => status::show(&target.find()?, format),
        Command::Exec(exec) => exec::run(&exec),
        Command::Shell(target) => prompt::run(&target.find()?),
        Command::Pingall(target) => probes::ping(&target.find()?, usize::MAX, format),
        Command::Iperf(iperf) => probes::iperf(&iperf, format),
        Command::Link(link) => changes::link(&link, format),
        Command::Switch(switch) => changes::switch(&switch, format),
        Command::Host(host) => failures::host(&host, format),
        Command::Service(service) => failures::service(&service, format),
        Command::Partition(partition) => failures::partition(&partition, format),
        Command::Disk(disk) => changes::disk(&disk, format),
        Command::Add(add) => edits::add(&add, format),
        Command::Remove(remove) => edits::remove(&remove, format),
        Command::Python(python) => python::run(&python),
        Command::Mn { flags } => python::mn(&flags),
        Command::Flows(flows) => flows::show(&flows, format),
        Command::Trace(trace) => trace::show(&trace, format),
        Command::Capture(capture) => capture::record(&capture, format),
        Command::Graph(graph) => graph::draw(&graph, format),
        Command::Run(run) => experiments::run(run, format),
        Command::Compare(compare) => experiments::compare(compare, format),
        Command::Rerun(rerun) => experiments::rerun(rerun, format),
        Command::Report(report) => report::write(&report, format),
        Command::Model(model) => model::predict(model, format),
        Command::Tool(tool) => run_tool(tool, format),
        Command::Internal(role) => internal::run(role),
    }
}

fn run_tool(tool: Tool, format: Format) -> Result<Exit> {
    match tool {
        Tool::Watch(watch) => watch::serve(watch, format),
        Tool::Init { lab } => files::init(&lab, format),
        Tool::Import(import) => files::import(&import, format),
        Tool::Controller(controller) => controller::run(&controller),
        Tool::Agent(agent) => agent::run(&agent),
        Tool::Doctor => doctor::run(format),
        Tool::Schema => files::schema(),
        Tool::Completions { shell } => files::completions(shell),
        Tool::Man { folder } => files::manual(&folder, format),
    }
}
