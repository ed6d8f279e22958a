//! Child processes of a PID namespace's first process. That one inherits every orphan and must reap
//! them all, so nothing else in it may wait for a child by itself.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError, mpsc};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, WaitStatus, wait};

struct Watcher {
    on_exit: Box<dyn FnOnce(i32) + Send>,
    on_stop: Option<Box<dyn Fn() + Send>>,
}

/// What to call when a child ends or is stopped, by its PID.
static WATCHED: Mutex<BTreeMap<i32, Watcher>> = Mutex::new(BTreeMap::new());

/// Starts reaping, and has the usual signals end the process: process 1 would ignore them.
/// No second thread may exist yet.
pub fn start_reaper() -> Result<()> {
    let signals = SigSet::from_iter([
        Signal::SIGCHLD,
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
    ]);
    signals.thread_block()?;
    let reap = move || {
        while signals.wait() == Ok(Signal::SIGCHLD) {
            reap_ended_children();
        }
        std::process::exit(0)
    };
    let thread = std::thread::Builder::new().name("reaper".into());
    thread.spawn(reap).context("start a thread")?;
    Ok(())
}

fn reap_ended_children() {
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    // This waits through rustix, because nix has no name for a real-time signal, and would lose the
    // end of a child that got one.
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
        let pid = pid.as_raw_pid();
        if status.stopped() {
            if let Some(on_stop) = watched.get(&pid).and_then(|it| it.on_stop.as_ref()) {
                on_stop();
            }
        } else if let Some(watcher) = watched.remove(&pid) {
            (watcher.on_exit)(exit_code(status));
        }
    }
}

/// Has `on_stop` called whenever a signal stops a child that [`spawn`] started. It must not block.
pub fn watch_for_stops(child: Pid, on_stop: impl Fn() + Send + 'static) {
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(watcher) = watched.get_mut(&child.as_raw()) {
        watcher.on_stop = Some(Box::new(on_stop));
    }
}

/// The code of a child that has ended, as a shell would give it.
pub fn exit_code(status: WaitStatus) -> i32 {
    match status.exit_status() {
        Some(code) => code,
        None => 128 + status.terminating_signal().unwrap_or(0),
    }
}

/// `on_exit` gets the [`exit_code`], and must not block.
pub fn spawn(command: &mut Command, on_exit: impl FnOnce(i32) + Send + 'static) -> io::Result<Pid> {
    // Held throughout, so that the reaper cannot see the child before it is listed.
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    let pid = command.spawn()?.id();
    let watcher = Watcher {
        on_exit: Box::new(on_exit),
        on_stop: None,
    };
    watched.insert(pid as i32, watcher);
    Ok(Pid::from_raw(pid as i32))
}

/// Runs a program to its end. If it fails, so does this, with what it printed.
pub fn run(command: &mut Command) -> Result<()> {
    let (mut errors, errors_writer) = io::pipe()?;
    let (code_sender, code_receiver) = mpsc::channel();
    command.stdin(Stdio::null());
    command.stdout(Stdio::null());
    command.stderr(errors_writer);
    spawn(command, move |code| {
        let _ = code_sender.send(code);
    })?;
    // The command holds the pipe's writing end until it is given another.
    command.stderr(Stdio::null());
    let mut text = String::new();
    errors.read_to_string(&mut text)?;
    ensure!(
        code_receiver.recv()? == 0,
        "{}: {}",
        command.get_program().display(),
        text.trim()
    );
    Ok(())
}
