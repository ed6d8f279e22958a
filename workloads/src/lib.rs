//! What runs on a lab: a MapReduce engine that moves its data through real disks and TCP
//! connections, and plain traffic and disk [`patterns`].
//!
//! One [`tracker`] hands tasks to one [`worker`] process on each host. Neither knows anything of
//! the network under it, of who reads its logs, or of the model.
//!
//! Start reading at [`Workload`], which lists all that can run. For MapReduce, go on to [`job`] and
//! [`engine`] for what is asked, [`layout`] for where its parts go, and [`schedule`] for when they
//! start. None of those does any I/O. The tracker and the workers carry them out, and return a
//! [`work_log`] of what they did.

mod block_list;
mod cluster;
pub mod coflow;
pub mod engine;
pub mod fetching;
pub mod flows;
pub mod job;
pub mod layout;
pub mod map_costs;
pub mod metrics;
pub mod pace;
pub mod patterns;
mod protocol;
pub mod records;
pub mod runs;
pub mod schedule;
pub mod storage;
pub mod tracker;
pub mod work_log;
pub mod worker;
mod workload;

pub use block_list::BlockList;
pub use cluster::{Cluster, ExitRates, Reach};
pub use protocol::WorkerHost;
pub use workload::Workload;
