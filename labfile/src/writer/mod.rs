//! Writes a lab as a lab file that stands alone, with nothing left to generators, profiles or
//! traces.
//!
//! Each map of the file is a struct here, and serde derives its text. The model is taken apart
//! without `..`, so a field that is added to the model does not compile until it is written too.

mod coflows;
mod events;
mod file;
mod flows;
mod links;
mod nodes;
mod services;
mod values;
mod workload;

pub use file::lab_file;
