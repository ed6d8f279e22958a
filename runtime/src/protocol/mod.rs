//! What commands and a supervisor say to each other: JSON lines on a Unix socket.
//!
//! A connection carries one request, perhaps some progress, and one reply. The request's type fixes
//! the reply's, on both sides. The protocol is private to one release, and to the Python
//! package that it carries.

mod channel;
mod replies;
pub(crate) mod requests;

pub(crate) use channel::Channel;
pub use channel::Gone;
pub use replies::{
    Alteration, Captured, Counters, Departure, Description, DirectionCounters, EndState,
    HostDeparture, HostTreatment, LastParts, LinkWords, Lookup, MatchedRule, Pings, QueueCounters,
    ServiceState, Throughput, Treatment,
};
pub use values::{HostArrival, Options, Purpose, Stream, Tap};

mod values;
