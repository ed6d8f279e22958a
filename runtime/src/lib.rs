//! A lab on Linux.

pub mod client;
pub mod launch;
pub mod linux;
pub mod openflow;
mod pcapng;
pub mod plan;
pub mod protocol;
pub mod recording;
pub mod registry;
pub mod supervisor;
