//! Emulated networks, disks and MapReduce experiments from one YAML file.
//!
//! The Rust interface is [`Testbed`], which builds a lab, and the [`RunningLab`] that it returns:
//! enough to put a network under an integration test.
//!
//! ```no_run
#![doc = include_str!("../examples/partition.rs")]
//! ```
//!
//! The rest of the crate is the `testbed` program, which ties the other crates together. To read
//! it, start at `cli/mod.rs`, which leads from each command to its code. `experiment` makes runs
//! and measures them, `watch` is the live view, and `doctor` and `trace` are those two commands.

mod api;
#[doc(hidden)]
pub mod cli;
mod doctor;
mod experiment;
mod rule_words;
mod scripts;
mod trace;
mod watch;

pub use api::{Error, RunningLab, Testbed};
