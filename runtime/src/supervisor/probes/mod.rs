//! The tests and observations that users ask of a lab's network. None of them has state of its own.

pub mod capture;
pub mod flows;
pub mod hosts;
pub mod ping;
pub mod routes;
pub mod traffic;
