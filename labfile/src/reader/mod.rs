//! Turns a document into a [`Lab`](crate::Lab), or into all of its mistakes.
//!
//! Start with `lab.rs`, which reads the sections of a file in order. The file of each section adds
//! its methods to the `Reader` of `state.rs`.

mod addressing;
mod coflow_format;
mod coflows;
mod connectivity;
mod disk_room;
mod disks;
pub(super) mod engine;
mod events;
mod expectations;
mod flows;
mod host_settings;
mod hosts;
mod jobs;
mod lab;
mod links;
mod map_reduce;
mod metrics;
mod nodes;
mod paths;
mod ports;
mod queues;
mod rate_format;
mod rate_traces;
mod routings;
mod services;
mod size_format;
mod state;
mod study;
mod sweep;
mod swim;
mod swim_format;
mod sysctls;
mod trace_file;
mod traffic;
pub mod values;
mod workload;

pub(super) use lab::{read, read_saved};
pub(super) use study::read_study;
