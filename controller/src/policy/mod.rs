//! Routing policies. Each has a module of its own, and a line in [`ROUTINGS`].
//!
//! `interface.rs` says what a policy is told and what it may decide. `least_loaded.rs` is a short
//! one to copy, and `docs/architecture.md` says how to add yours.

mod backlog;
mod default;
pub mod demand;
mod ecmp;
mod flowcomb;
mod hedera;
mod interface;
mod learning;
mod least_loaded;
mod meter;
mod ordering;
mod predictive;
mod reservations;
pub mod script;

pub use interface::{
    ACKNOWLEDGEMENTS, Decision, LateDecision, PathInModel, Policy, PolicyEvent, PolicySettings,
    Program, Routing,
};

pub const ROUTINGS: &[Routing] = &[
    default::ROUTING,
    ecmp::ROUTING,
    learning::ROUTING,
    predictive::ROUTING,
    predictive::WITHOUT_AGENTS,
    flowcomb::ROUTING,
    hedera::ROUTING,
    least_loaded::ROUTING,
    ordering::COFLOW,
    ordering::AALO,
    ordering::AALO_FIFO,
];

impl Routing {
    /// Finds one of [`ROUTINGS`]. Case does not matter, and `_` may stand for `-`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.trim().replace('_', "-");
        ROUTINGS
            .iter()
            .find(|routing| routing.name.eq_ignore_ascii_case(&name))
    }
}
