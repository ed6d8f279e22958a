//! This process's own settings, and handles on others that a recycled PID cannot fool.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// This very program, even if its file has since been replaced.
pub fn own_program(arguments: &[&str]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("testbed").args(arguments);
    command
}

/// Looks in the system's folders too, which an ordinary user's `PATH` leaves out.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).chain(["/usr/sbin", "/sbin", "/usr/bin"].map(PathBuf::from));
    folders
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
}

/// Lets go of the caller's terminal, folder and extra descriptors. A pipe that stayed open in a
/// lab's supervisor would hang the CI step that started it.
pub fn detach_from_caller() -> nix::Result<()> {
    nix::unistd::setsid()?;
    nix::unistd::chdir("/")?;
    // SAFETY: nothing in the process owns a descriptor above 2 yet.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) })?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}

/// Asks that the calling thread be woken on time, even on a busy machine. Best effort.
pub fn make_thread_punctual() {
    let _ = nix::sys::prctl::set_timerslack(1);
    // SAFETY: no memory is involved. On Linux, 0 means the calling thread.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -15) };
}

/// Has the allocator reuse freed memory instead of returning it. In a virtual machine, touching a
/// fresh page can cost more than all the work that is then done on it.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_MMAP_MAX, 0), (libc::M_TRIM_THRESHOLD, -1), (libc::M_ARENA_MAX, 1)]
    {
        // SAFETY: no memory is involved.
        unsafe { libc::mallopt(setting, value) };
    }
}

pub struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    /// The caller must afterwards make sure that `pid` was still the process it had in mind.
    pub fn open(pid: i32) -> nix::Result<Self> {
        // SAFETY: no memory is involved, and the new descriptor is ours alone.
        unsafe {
            let fd = Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
            Ok(Self(OwnedFd::from_raw_fd(fd as i32)))
        }
    }

    pub fn kill(&self) {
        let (fd, no_information) = (self.0.as_raw_fd(), 0usize);
        // SAFETY: no memory is involved. Failure means that the process is gone already.
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, libc::SIGKILL, no_information, 0) };
    }

    pub fn ends_within(&self, span: Duration) -> bool {
        ppoll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], Some(span.into()), None)
            == Ok(1)
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static TO_CUT: AtomicI32 = AtomicI32::new(-1);

extern "C" fn on_interrupt(_: libc::c_int) {
    INTERRUPTED.store(true, Ordering::SeqCst);
    // SAFETY: `shutdown` is safe in a signal handler, and harmless on -1.
    unsafe { libc::shutdown(TO_CUT.load(Ordering::SeqCst), libc::SHUT_WR) };
}

/// Whether a signal has been caught since the last call.
pub fn take_interrupt() -> bool {
    INTERRUPTED.swap(false, Ordering::SeqCst)
}

/// From now on a caught signal only sets the flag, and the ones in `fatal` end the process again.
pub fn stop_cutting(fatal: &[Signal]) -> nix::Result<()> {
    TO_CUT.store(-1, Ordering::SeqCst);
    fatal.iter().try_for_each(|&signal| {
        // SAFETY: the default action runs no code of ours.
        unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }.map(drop)
    })
}

pub fn was_interrupted() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}

/// Has `signals` set a flag instead of ending the process, so that it can clean up first.
pub fn catch(signals: &[Signal]) -> nix::Result<()> {
    catch_with(signals, SaFlags::empty())
}

/// Likewise, but a second one ends the process.
pub fn catch_once(signals: &[Signal]) -> nix::Result<()> {
    catch_with(signals, SaFlags::SA_RESETHAND)
}

fn catch_with(signals: &[Signal], flags: SaFlags) -> nix::Result<()> {
    let action = SigAction::new(
        SigHandler::Handler(on_interrupt),
        flags | SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    // SAFETY: the handler only touches atomics and calls `shutdown`.
    signals.iter().try_for_each(|&signal| unsafe { sigaction(signal, &action) }.map(drop))
}

/// While this lives, a caught signal ends the socket's output, which tells the peer to stop.
pub struct CutOnInterrupt(pub UnixStream);

impl CutOnInterrupt {
    pub fn new(socket: UnixStream) -> Self {
        TO_CUT.store(socket.as_raw_fd(), Ordering::SeqCst);
        if was_interrupted() {
            on_interrupt(0);
        }
        Self(socket)
    }
}

impl Drop for CutOnInterrupt {
    fn drop(&mut self) {
        TO_CUT.store(-1, Ordering::SeqCst);
    }
}
