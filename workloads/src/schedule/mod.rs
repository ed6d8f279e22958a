//! Which task starts where, and when. Jobs are served in order of arrival, or share the slots.
//! Reducers wait for maps, but a map never needs a reducer's slot, so there can be no deadlock.
//!
//! The schedule does no I/O and reads no clock: it is given the time, the finished tasks and the
//! silent hosts, and returns dispatches. The tracker and the simulation can therefore share it.
//!
//! `state.rs` has what it knows, and `steps.rs` the order in which a step deals with that. The
//! other files each decide one thing.

mod recovery;
mod slots;
mod speculation;
mod state;
mod steps;

pub use state::{Dispatch, Schedule};
