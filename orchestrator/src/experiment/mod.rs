//! Runs of a workload.
//!
//! A `campaign` makes the runs that `choices` has picked, and `attempts` makes one again while the
//! machine falls behind. Each `run` gets a recording from the runtime, which `measures` turns into
//! a result and `rows` into its tables. `forecast` asks the models what a run would give.

mod announced;
mod attempts;
pub mod campaign;
pub mod choices;
mod clock;
mod flow_times;
pub mod forecast;
pub mod intervals;
mod measures;
pub mod path_names;
mod prediction;
mod rows;
mod run;
mod shares;
