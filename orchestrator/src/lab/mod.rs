//! Running labs: the supervisor that owns each, and how commands start, reach and end one.

pub mod client;
pub mod launch;
pub mod openflow;
pub mod protocol;
pub mod recording;
pub mod registry;
pub mod supervisor;
