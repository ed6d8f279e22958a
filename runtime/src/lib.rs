//! A lab on Linux. Each lab has a process of its own, the supervisor, which builds it and owns all
//! that it is made of. Commands start one with [`launch`], find it in the [`registry`], and talk to
//! it through a [`client`].
//!
//! Start with [`plan`], which decides in pure code what a lab becomes in the kernel. [`supervisor`]
//! then applies that, with the system calls of [`linux`]. All rates and times here are real ones.

pub mod client;
pub mod exec;
pub mod launch;
pub mod linux;
pub mod logging;
pub mod openflow;
pub mod outputs;
mod pcapng;
pub mod plan;
pub mod protocol;
pub mod recording;
pub mod registry;
pub mod supervisor;
mod watchers;
