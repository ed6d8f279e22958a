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
mod drawing;
mod experiment;
mod fidelity;
mod lab;
mod linux;
mod mechanisms;
mod pcapng;
#[doc(hidden)]
pub mod plan;
mod report;
mod results;
#[doc(hidden)]
pub mod topology;
mod watch;

pub use api::{Error, RunningLab, Testbed};

/// A mistake in a file or a command, as opposed to a failure. It ends the program with code 2.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);
