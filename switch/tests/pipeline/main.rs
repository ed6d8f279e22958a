//! Tests one switch's pipeline by handing it messages, frames and the time. No device is needed.

mod actions;
mod groups;
mod meters;
mod queues;
mod roles;
mod support;
mod tables;
mod version_1_0;
mod vlans;
