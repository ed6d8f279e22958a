//! One switch's OpenFlow state, and what it does with packets and messages. Nothing here does I/O.
//!
//! `switch` holds the state. A frame goes to `process`, which has `walk` take it through the tables
//! and groups. A controller's message goes to `roles`, and then to `control`.

mod action_set;
mod checks;
mod control;
mod forwarding;
mod groups;
mod limits;
mod meters;
mod process;
mod queues;
mod roles;
mod rule;
mod rule_index;
mod stations;
mod statistics;
mod switch;
mod table;
mod vlans;
mod walk;

pub use forwarding::{Cause, Departure, Forwarding, GroupVisit, Target};
pub use process::Effect;
pub use roles::Roles;
pub use rule::RuleId;
pub use stations::Sighting;
pub use switch::{QueueUse, Switch};
pub use table::{FlowTable, Growth, Lookup};
pub use vlans::PortVlans;
