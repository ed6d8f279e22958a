//! Emulated networks, disks and MapReduce experiments from one YAML file.
//!
//! A file becomes a checked [`topology::Lab`], which becomes a [`plan::Plan`], which a supervisor
//! process applies to the kernel. Only the command line is a stable interface so far.

#[doc(hidden)]
pub mod cli;
mod drawing;
mod experiment;
mod fidelity;
mod lab;
mod linux;
mod pcapng;
#[doc(hidden)]
pub mod plan;
mod report;
mod results;
#[doc(hidden)]
pub mod topology;

/// A mistake in a file or a command, as opposed to a failure. It ends the program with code 2.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);
