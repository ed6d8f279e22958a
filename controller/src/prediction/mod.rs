//! Knowing of transfers before they start: the agents that watch an application from outside, what
//! they report, and the demand that follows from it.

pub mod agent;
mod demand;
pub mod hadoop;

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use testbed_units::Bytes;

pub use demand::natural_demands;

/// The TCP traffic from one service of a host to another host. The receiver's port cannot be known
/// before it connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Flow {
    pub source: Ipv4Addr,
    pub source_port: u16,
    pub destination: Ipv4Addr,
}

/// How much a flow has still to carry. Each forecast replaces the last, so none needs to arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forecast {
    pub flow: Flow,
    pub outstanding: Bytes,
}
