//! Predicts the shuffle of real Spark and Hadoop 3. Nothing is asked of them, and nothing is added
//! to them.
//!
//! - A map's index file says how much of its output is for each partition.
//! - A log says which host fetches which partitions. Agents tell each other of that.
//! - The kernel's socket table says how much has been sent.
//!
//! `watcher.rs` gathers these three, through `folders.rs` and `sockets.rs`. `outputs.rs` joins the
//! first two into volumes, and `volumes.rs` sets the third against those. All that differs between
//! the frameworks is in `spark.rs` and `hadoop3.rs`.

mod folders;
mod framework;
mod hadoop3;
mod outputs;

mod spark;
mod volumes;
mod watcher;

pub use framework::{FileKind, Framework, MapOutput};
pub use hadoop3::Hadoop3;
pub use outputs::{Demand, Outputs};

pub use spark::Spark;
pub use volumes::{SeenTransfer, Volumes};
pub use watcher::Places;
pub(crate) use watcher::Watcher;
