//! This process's own settings, and handles on others that a recycled PID cannot fool.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

const SYSTEM_FOLDERS: [&str; 3] = ["/usr/sbin", "/sbin", "/usr/bin"];
const PUNCTUAL_NICENESS: libc::c_int = -15;

/// This very program, even if its file has since been replaced.
pub fn own_program(arguments: &[&str]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("testbed").args(arguments);
    command
}

/// Looks in the system's folders too, which an ordinary user's `PATH` leaves out.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(SYSTEM_FOLDERS.map(PathBuf::from));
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
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, PUNCTUAL_NICENESS) };
}

/// Has the allocator reuse freed memory instead of returning it. In a virtual machine, touching a
/// fresh page can cost more than all the work that is then done on it.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_MMAP_MAX, 0),
        (libc::M_TRIM_THRESHOLD, -1),
        (libc::M_ARENA_MAX, 1),
    ] {
        // SAFETY: no memory is involved.
        unsafe { libc::mallopt(setting, value) };
    }
}

#[derive(Debug)]
pub struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    /// The caller must afterwards make sure that `pid` was still the process it had in mind.
    pub fn open(pid: i32) -> std::io::Result<Self> {
        let pid = Pid::from_raw(pid).ok_or(Errno::ESRCH)?;
        Ok(Self(pidfd_open(pid, PidfdFlags::empty())?))
    }

    pub fn kill(&self) {
        // Failure means that the process is gone already.
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }

    pub fn ends_within(&self, span: Duration) -> bool {
        let mut watched = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        ppoll(&mut watched, Some(span.into()), None) == Ok(1)
    }
}
