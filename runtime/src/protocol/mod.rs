//! What commands and a supervisor say to each other: JSON lines on a Unix socket.
//!
//! A connection carries one request, perhaps some progress, and one reply. The request's type fixes
//! the reply's, on both sides. The protocol is private to one release.

mod channel;
mod replies;
pub(crate) mod requests;

pub(crate) use channel::Channel;
pub use channel::Gone;
pub use replies::{
    Alteration, Captured, Counters, Departure, Description, DirectionCounters, Lookup, MatchedRule,
    QueueCounters, ServiceState, Throughput, Treatment,
};
pub use values::{Options, Stream, Tap};

mod values;
