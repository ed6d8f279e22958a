//! Changes to what a running lab is made of: hosts, switches and links that come and go, and their
//! addresses. `testbed add`, `testbed remove` and Mininet scripts ask for these.
//!
//! This only works out the lab that an [`Edit`] leads to. The runtime then builds the difference.

mod editor;
mod new_hosts;
mod removals;
mod request;
mod script_links;

pub use request::{Edit, End, NewEnd, NewHost};
