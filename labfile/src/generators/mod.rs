//! Topologies that are made from a few numbers, such as `tree,depth=2,fanout=4`. Those that Mininet
//! has take the same parameters, and give the same names and port numbers.
//!
//! To add one, write its function in `topologies.rs` and list it in `catalogue.rs`.

mod catalogue;
mod graph;
mod topologies;

pub(crate) use catalogue::{generate, names, recognises};
