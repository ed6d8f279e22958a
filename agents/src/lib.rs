//! Prediction agents. One runs on each host, reads what an application writes anyway, and announces
//! to the controller the transfers that are to come. The application does not know of it.
//!
//! Start with `agent.rs`, the loop that all agents share. Each application has a module that says
//! what is read and what is announced: [`hadoop`] is for the built-in MapReduce engine.

mod agent;
mod announcer;
pub mod hadoop;
mod log_tail;
mod request_tap;
mod setup;

pub use setup::{Setup, Watched, run};
