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
mod host_settings;
mod hosts;
mod jobs;
mod lab;
mod links;
mod map_reduce;
mod measure;
mod nodes;
mod paths;
mod ports;
mod queues;
mod routings;
mod services;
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

pub(super) use lab::read;
pub(super) use study::read_study;
