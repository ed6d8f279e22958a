//! Runs the lab's workload, with the lab's agents, its events and the monitor beside it.
//!
//! Start with `sequence.rs`, which has the steps of a run in order.

mod command;
mod connections;
mod current;
mod diagnosis;
mod flow_player;
mod flows;
mod monitor;
mod pauses;
mod programs;
mod reach;
mod reports;
mod sampler;
mod seen_transfers;
mod sequence;
mod starvation;
mod tcp_timers;
mod threads_of_process;
mod timeline;
mod workers;

pub use current::CurrentRun;
pub use sampler::Sampler;
pub use sequence::run_workload;
pub use workers::restart_worker;
