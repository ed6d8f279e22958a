//! What follows from an experiment's runs, tested on runs whose figures are fixed.

mod answers;
mod expectations;
mod fixed_runs;
mod jobs;
mod metrics;
mod outputs;
mod reports;
