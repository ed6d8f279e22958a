//! A small MapReduce engine that sorts real records through real disks and TCP connections.
//!
//! One [`tracker`] hands tasks to one [`worker`] process on each host. The engine knows nothing of
//! the network under it, or of who reads its logs.

pub mod job;
mod protocol;
pub mod records;
pub mod storage;
pub mod tracker;
pub mod worker;

pub use protocol::{Transfer, WorkerHost};
