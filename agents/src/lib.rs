//! Prediction agents. One runs on each host, reads what an application writes anyway, and announces
//! to the controller the transfers that are to come. The application does not know of it.
//!
//! Start with `agent.rs`, the loop that all agents share. [`hadoop1`] watches the built-in
//! MapReduce engine. For any other application, `watcher.rs` sets what the host's sockets have sent
//! against what a source expects of them: the files of real Spark or Hadoop in [`frameworks`], or
//! the user's own program in `own_script.rs`.

mod agent;
mod announcer;
pub mod frameworks;
pub mod hadoop1;
mod log_tail;
mod own_script;
mod request_tap;
mod setup;
pub mod socket_diag;
mod volume;
mod volumes;
mod watcher;

pub use announcer::Announcer;
pub use log_tail::open_regular;
pub use setup::{Setup, Watched, run, run_in_lab};
pub use volumes::{Content, Demand, Forecast, SeenTransfer, Volumes};
pub use watcher::RECORD_DELAY;
