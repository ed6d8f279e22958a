//! Predictions of jobs, made without running them. No emulation reads any of this, so
//! where the two agree, that is a finding.
//!
//! There are three models:
//!
//! - [`simulate`] plays the jobs through, with [`fluid`] flows in place of packets and requests.
//!   [`replay`] does so for coflows.
//! - [`bound`] gives the time that no routing can beat.
//! - [`interference`] gives the length of the map stage, by equations from a paper.

pub mod bound;
mod fetcher;
pub mod fluid;
mod hardware;
pub mod interference;
mod loads;
mod priorities;
mod replay;
mod resources;
mod simulation;
mod steps;

pub use hardware::{Hardware, JobRanking, Router, Wire};
pub use replay::replay;
pub use simulation::{Times, simulate};
