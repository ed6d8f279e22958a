//! Emulated networks, disks and MapReduce experiments from one YAML file.
//!
//! This crate is mostly the `testbed` program. Its Rust interface is [`Testbed`], which starts that program,
//! and the [`RunningLab`] that it returns: enough to put a network under an integration test.
//!
//! ```no_run
#![doc = include_str!("../examples/partition.rs")]
//! ```

mod api;
#[doc(hidden)]
pub mod cli;
mod experiment;
mod watch;

pub use api::{Error, RunningLab, Testbed};
