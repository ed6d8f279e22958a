//! Prediction agents. One runs on each host, reads what an application writes anyway, and announces
//! to the controller the transfers that are to come. The application does not know of it.
//!
//! Start with `agent.rs`, the loop that all agents share. [`hadoop1`] watches the built-in
//! MapReduce engine, and [`frameworks`] watches real Spark and Hadoop 3.

mod agent;
mod announcer;
pub mod frameworks;
pub mod hadoop1;
mod log_tail;
mod request_tap;
mod setup;
pub mod socket_diag;

pub use announcer::Announcer;
pub use setup::{Setup, Watched, run, run_in_lab};
