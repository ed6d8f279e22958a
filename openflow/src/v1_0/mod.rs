//! OpenFlow 1.0, which POX speaks, and `ovs-ofctl` unless it is told otherwise.
//!
//! A switch knows only the messages of 1.3. [`answer`] turns a request of 1.0 into those, and their
//! replies back. [`notice`] does the same for what a switch says unasked. Section numbers in this
//! module refer to version 1.0 of the specification.

mod actions;
mod errors;
mod flow_mods;
mod matching;
mod nicira;
mod ports;
mod requests;
mod session;
mod statistics;
mod wire;

pub use requests::{answer, notice};
pub use session::Extensions;
pub use wire::VERSION;
