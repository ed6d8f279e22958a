//! The process that owns a lab. It is process 1 of the lab's PID namespace and holds its other
//! namespaces open, so when it ends, however that happens, the kernel takes the lab apart.
//! It therefore has no teardown code, and on any failure it simply exits.
//!
//! `startup.rs` builds an `Emulation`, and `server.rs` then serves requests about it. The emulation
//! has five parts, each of which owns its state: `network`, `disks`, `hosts`, `services` and
//! `control_plane`. `run` carries out the workload on them, and `probes` are the tests that users
//! ask for. Whatever happens to the lab beyond its file is noted in the `journal`, and `pace`
//! makes all that has a clock of its own follow the lab's speed.

mod agents;
mod alarm;
mod cgroups;
mod control_plane;
mod cpu_account;
mod disks;
mod emulation;
mod failures;
mod file_watch;
mod host_files;
mod hosts;
mod journal;
mod log_limit;
mod memory;
mod network;
mod pace;
mod probes;
mod processes;
mod run;
mod server;
mod services;
mod shell;
mod signaller;
mod slow_clock;
mod snapshots;
mod startup;
mod threads;

pub(crate) use cgroups::controllers_needed;
pub use startup::main;
