//! Thin wrappers of the kernel interfaces that labs are made of. They know nothing of labs.

pub mod aqm;
pub mod bpf;
pub mod cgroup;
pub mod children;
pub mod descriptors;
pub mod devices;
pub mod entry;
pub mod executables;
pub mod file_events;
pub mod foreign_sockets;
pub mod host_watcher;
pub mod htb;
pub mod kernel;
pub(crate) mod listeners;
pub mod load;
pub mod loop_disk;
pub mod memory;
mod mount_table;
pub mod namespace;
pub mod netem;
pub mod netlink;
pub mod offload;
pub mod overlay;
pub mod process;
pub mod qdisc_dump;
pub mod queue_filters;
pub mod read_only;
pub mod routes;
pub mod sender_filter;
pub mod signals;
pub mod sysctl;
pub mod tc;
pub mod unix_socket;
pub mod usual_settings;

use nix::errno::Errno;

/// The error number at the root of `error`, if a system call is to blame.
pub fn errno_of(error: &anyhow::Error) -> Option<Errno> {
    error.chain().find_map(|cause| {
        if let Some(&errno) = cause.downcast_ref::<Errno>() {
            return Some(errno);
        }
        let number = cause.downcast_ref::<std::io::Error>()?.raw_os_error()?;
        Some(Errno::from_raw(number))
    })
}

/// Whether `error` says that a feature is absent or forbidden here, so that another mechanism
/// should take its place. Running out of something is no such case.
pub fn means_unavailable(error: &anyhow::Error) -> bool {
    use Errno::*;
    matches!(
        errno_of(error),
        Some(EPERM | EACCES | EROFS | ENOENT | ENOSYS | ENODEV | EOPNOTSUPP)
    )
}

/// The whole chain of causes on one line, with the remedy if the machine ran out of something.
pub fn explain(error: &anyhow::Error) -> String {
    let remedy = match errno_of(error) {
        Some(Errno::EMFILE | Errno::ENFILE) => {
            "; raise the limit with `ulimit -Hn`, or use a smaller lab"
        }
        Some(Errno::ENOMEM | Errno::ENOBUFS) => "; free some memory, or use a smaller lab",
        Some(Errno::EAGAIN) => "; the limit on processes or memory may be too low",
        Some(Errno::ENOSPC) => "; a file system is full, or a limit in /proc/sys/user is reached",
        _ => "",
    };
    format!("{error:#}{remedy}")
}
