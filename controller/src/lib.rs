//! The built-in OpenFlow controller.
//!
//! A [`Policy`] chooses paths on a [`NetworkMap`]. The [`Engine`] turns those choices into OpenFlow
//! messages and does no I/O; [`server`] connects it to switches and to the prediction agents.
//! On a network that it has no map of, an [`Explorer`] draws one, and [`standalone`] connects that.

mod arp;
mod discovery;
mod engine;
mod flow_match;
mod history;
mod lldp;
mod map;
mod outbox;
mod pins;
pub mod policy;

mod routes;
pub mod server;
mod session;
pub mod standalone;

pub use discovery::Explorer;
pub use engine::Engine;

pub use history::{History, Placement};
pub use map::{Hop, HostPort, NetworkMap, Path};
pub use outbox::Outgoing;
pub use policy::Policy;
