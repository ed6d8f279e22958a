//! Draws the map of a network that somebody else built. Links are found by LLDP, and hosts by their
//! traffic. Nothing here does I/O. Start with `explorer.rs`.
//!
//! No host's frame is ever flooded. The controller asks for an unknown address with a probe of its
//! own, and ignores that probe when it comes back over a link that has yet to be found. So loops
//! cannot make a storm.

mod explorer;
mod findings;
mod lldp;
mod lookups;

pub use explorer::Explorer;
