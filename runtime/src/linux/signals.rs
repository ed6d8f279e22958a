//! Interruptions, turned into a flag and a closed socket so that a command can clean up.

#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// The descriptor of the [`CutOnInterrupt`], while there is one.
static SOCKET_TO_CUT: AtomicI32 = AtomicI32::new(NO_SOCKET);
const NO_SOCKET: i32 = -1;

extern "C" fn on_interrupt(_: libc::c_int) {
    INTERRUPTED.store(true, Ordering::SeqCst);
    // SAFETY: `shutdown` is safe in a signal handler, and harmless on -1.
    unsafe { libc::shutdown(SOCKET_TO_CUT.load(Ordering::SeqCst), libc::SHUT_WR) };
}

/// Whether a signal has been caught since the last call.
pub fn take_interrupt() -> bool {
    INTERRUPTED.swap(false, Ordering::SeqCst)
}

/// From now on a caught signal only sets the flag, and the ones in `fatal` end the process again.
pub fn stop_cutting(fatal: &[Signal]) -> nix::Result<()> {
    SOCKET_TO_CUT.store(NO_SOCKET, Ordering::SeqCst);
    let action = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    for &signal in fatal {
        // SAFETY: the default action runs no code of ours.
        unsafe { set_action(signal, &action) }?;
    }
    Ok(())
}

pub fn was_interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// Has `signals` set a flag instead of ending the process, so that it can clean up first.
pub fn catch(signals: &[Signal]) -> nix::Result<()> {
    catch_with(signals, SaFlags::empty())
}

/// As [`catch`], but a second signal ends the process.
pub fn catch_once(signals: &[Signal]) -> nix::Result<()> {
    catch_with(signals, SaFlags::SA_RESETHAND)
}

fn catch_with(signals: &[Signal], flags: SaFlags) -> nix::Result<()> {
    let action = SigAction::new(
        SigHandler::Handler(on_interrupt),
        flags | SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    for &signal in signals {
        // SAFETY: the handler only touches atomics and calls `shutdown`.
        unsafe { set_action(signal, &action) }?;
    }
    Ok(())
}

/// While this lives, a caught signal ends the socket's output, which tells the peer to stop.
#[derive(Debug)]
pub struct CutOnInterrupt(pub UnixStream);

impl CutOnInterrupt {
    pub fn new(socket: UnixStream) -> Self {
        SOCKET_TO_CUT.store(socket.as_raw_fd(), Ordering::SeqCst);
        if was_interrupted() {
            on_interrupt(0);
        }
        Self(socket)
    }
}

impl Drop for CutOnInterrupt {
    fn drop(&mut self) {
        SOCKET_TO_CUT.store(NO_SOCKET, Ordering::SeqCst);
    }
}

/// As `sigaction`, but what `nohup` has asked for stays.
unsafe fn set_action(signal: Signal, action: &SigAction) -> nix::Result<()> {
    // SAFETY: the caller vouches for `action`, and ignoring a signal runs no code.
    unsafe {
        let before = sigaction(signal, action)?;
        if signal == Signal::SIGHUP && matches!(before.handler(), SigHandler::SigIgn) {
            sigaction(signal, &before)?;
        }
    }
    Ok(())
}

/// A child would inherit the signals that this process blocks.
pub fn unblock_for(command: &mut Command) {
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
}
