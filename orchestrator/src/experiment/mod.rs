//! Runs of a workload.
//!
//! A `campaign` makes the runs that `choices` has picked. Each `run` gets a recording from the
//! runtime, which `measures` turns into a result and its tables. `forecast` asks the models what a
//! run would give.

pub mod campaign;
pub mod choices;
pub mod forecast;
pub mod intervals;
mod measures;
mod prediction;

mod run;
