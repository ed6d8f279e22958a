//! What runs have measured, and what follows from that. Nothing here needs a lab or root, so a folder
//! of results can be analysed and drawn on any machine.
//!
//! Start with [`RunResult`], which is one run, and [`folder`], which saves and loads many.
//! [`fidelity`] judges whether a run can be trusted, [`analysis`] takes means over those that can, and
//! [`report`] draws them.

pub mod analysis;
pub mod drawing;
pub mod expectations;
pub mod fidelity;
mod files;
mod findings;
pub mod folder;
pub mod forecast;
pub mod manifest;
pub mod report;
mod run;
mod statistics;
pub mod tables;

pub use run::{FORMAT, JobTimes, Machine, Prediction, RunResult, VERSION};
