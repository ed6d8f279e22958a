//! Making namespaces, and stepping into network namespaces.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{ForkResult, Pid, fork, getegid, geteuid};

use super::{sysctl, usual_settings};

const NO_PATH: Option<&str> = None;

pub const USER_NAMESPACE_REMEDY: &str = "this user may not create namespaces; use sudo, or run \
     `testbed doctor` to see what forbids them";

/// Gives this process its own mounts and IPC, and its next child its own PID namespace. Returns
/// whether that took a user namespace. No second thread may exist yet.
pub fn isolate() -> Result<bool> {
    let own = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWPID;
    let rootless = match unshare(own) {
        Ok(()) => false,
        Err(Errno::EPERM) => {
            become_root_of_user_namespace().context(USER_NAMESPACE_REMEDY)?;
            unshare(own).context(USER_NAMESPACE_REMEDY)?;
            true
        }
        Err(error) => return Err(error).context("create mount and PID namespaces"),
    };
    // The machine's mounts and unmounts still reach the lab, but never the other way round.
    mount(
        NO_PATH,
        "/",
        NO_PATH,
        MsFlags::MS_REC | MsFlags::MS_SLAVE,
        NO_PATH,
    )
    .context(USER_NAMESPACE_REMEDY)?;
    Ok(rootless)
}

fn become_root_of_user_namespace() -> Result<()> {
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("0 {group} 1"))?)
}

/// After [`isolate`]: the child is process 1 of the namespace, and takes all others with it when it
/// dies. No second thread may exist yet.
pub fn fork_init() -> Result<ForkResult> {
    // SAFETY: the process has one thread, so the child inherits no lock that is held.
    unsafe { fork() }.context("start the lab's first process")
}

pub fn mount_proc() -> Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "/proc", Some("proc"), flags, NO_PATH)
        .context("mount /proc for the lab; in a container this needs --privileged")
}

/// Creates the folder and mounts memory on it.
pub fn mount_tmpfs(folder: &Path, options: &str) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("create {}", folder.display()))?;
    mount(
        Some("testbed"),
        folder,
        Some("tmpfs"),
        MsFlags::MS_NOSUID,
        Some(options),
    )
    .with_context(|| format!("mount a tmpfs on {}", folder.display()))
}

pub fn bind(from: &Path, to: &Path) -> Result<()> {
    mount(Some(from), to, NO_PATH, MsFlags::MS_BIND, NO_PATH)
        .with_context(|| format!("mount over {}", to.display()))
}

/// The calling thread's namespace of that kind.
pub fn open_own(kind: &str) -> Result<OwnedFd> {
    let path = format!("/proc/thread-self/ns/{kind}");
    let file = File::open(path).context("open a namespace")?;
    Ok(file.into())
}

/// A namespace for System V's shared memory, semaphores and queues, and for POSIX's queues.
pub fn new_ipc() -> Result<OwnedFd> {
    on_own_thread(|| {
        unshare(CloneFlags::CLONE_NEWIPC).context("create an IPC namespace")?;
        open_own("ipc")
    })
}

/// It lives as long as this handle, or a process or socket in it.
pub struct NetworkNamespace(OwnedFd);

impl NetworkNamespace {
    /// Moves the calling thread into a new namespace that neither forwards nor speaks IPv6.
    pub fn enter_new() -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWNET).context("create a network namespace")?;
        usual_settings::restore_in_namespace().context("reset a new namespace's settings")?;
        sysctl::set_if_there("net/ipv6/conf/default/disable_ipv6", 1)
            .context("turn off IPv6 in a new namespace")?;
        open_own("net").map(Self)
    }

    /// Moves the calling thread inside.
    pub fn enter(&self) -> Result<()> {
        setns(&self.0, CloneFlags::CLONE_NEWNET).context("enter a network namespace")
    }

    /// Runs `work` on a thread inside. Sockets that it opens stay there.
    pub fn visit<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            self.enter()?;
            work()
        })
    }
}

impl AsFd for NetworkNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The processes of the caller's PID namespace that are in any of these.
pub fn processes_in<'a>(
    namespaces: impl IntoIterator<Item = &'a NetworkNamespace>,
) -> Result<Vec<Pid>> {
    let mut inodes = HashSet::new();
    for namespace in namespaces {
        inodes.insert(nix::sys::stat::fstat(namespace)?.st_ino);
    }
    let mut inside = Vec::new();
    for entry in fs::read_dir("/proc")?.flatten() {
        if let Some(pid) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok())
            && fs::metadata(entry.path().join("ns/net")).is_ok_and(|it| inodes.contains(&it.ino()))
        {
            inside.push(Pid::from_raw(pid));
        }
    }
    Ok(inside)
}

/// Runs `work` on a thread that ends with it, and so may be left in any namespace.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    side_by_side(work, || Ok(())).map(|(result, ())| result)
}

/// Runs `work` on each item, on threads that end with it. The results keep their order.
pub fn on_all_cores<Item: Sync, T: Send>(
    items: &[Item],
    work: impl Fn(&Item) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    /// The kernel changes devices one at a time, so further threads would only wait.
    const MOST_THREADS: usize = 4;

    let threads = std::thread::available_parallelism()?
        .get()
        .min(MOST_THREADS);
    let share = items.len().div_ceil(threads).max(1);
    std::thread::scope(|scope| {
        let mut running = Vec::new();
        for part in items.chunks(share) {
            let do_part = || part.iter().map(&work).collect::<Result<Vec<T>>>();
            let thread = std::thread::Builder::new().spawn_scoped(scope, do_part);
            running.push(thread.context("start a thread")?);
        }
        let mut results = Vec::new();
        for thread in running {
            results.extend(thread.join().ok().context("a thread panicked")??);
        }
        Ok(results)
    })
}

/// Runs `first` on a new thread while this one runs `second`.
pub fn side_by_side<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .spawn_scoped(scope, first)
            .context("start a thread")?;
        let second_outcome = second();
        let first_outcome = thread.join().ok().context("a thread panicked")?;
        Ok((first_outcome?, second_outcome?))
    })
}

/// Runs `work` on a thread to which `folder` looks empty, if the folder exists and can be covered.
pub fn with_folder_hidden<T: Send>(
    folder: &Path,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    on_own_thread(|| {
        if folder.exists() && unshare(CloneFlags::CLONE_NEWNS).is_ok() {
            let _ = mount_tmpfs(folder, "mode=0700");
        }
        work()
    })
}
