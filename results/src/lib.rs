//! This crate saves what the runs of an experiment measured, and works out what follows from that.
//! Nothing here needs a lab or root, so a folder of results can be analysed and drawn on any
//! machine. Start reading at [`RunResult`], which is one run, and go on to [`folder`], which saves
//! and loads many.
//!
//! The other modules, in the order in which an experiment meets them:
//!
//! - [`manifest`] plans the runs: each routing, at each point of a sweep, with each seed.
//! - [`inputs`] records the files that the runs' commands read.
//! - [`fidelity`] judges whether the machine kept up with a run, so that it can be trusted.
//! - [`tables`] holds the detail of a run, such as its tasks and transfers.
//! - [`analysis`] takes means over the trusted runs, and compares routings.
//! - [`expectations`] checks those means against what the lab file expects.
//! - [`forecast`] holds what the analytical models predict.
//! - [`report`] makes a page of it all, and [`drawing`] draws the network.
//! - [`output`] writes a drawing, or anything else, to a path that the user named.
//!
//! The names of serialized fields are keys and columns of saved files, and must not change.

pub mod analysis;
pub mod drawing;
pub mod expectations;
mod failure;
pub mod fidelity;
mod files;
mod findings;
pub mod folder;
pub mod forecast;
pub mod inputs;

pub mod manifest;
pub mod output;
pub mod report;
mod run;
pub mod statistics;
pub mod tables;

pub use failure::{Failure, FailureKind};
pub use run::{
    DiscardedAttempt, FORMAT, JobMeasures, JobTimes, Machine, Prediction, RunResult, VERSION,
};
