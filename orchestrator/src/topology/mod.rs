//! From what the user wrote to a checked [`Lab`]. Nothing here touches the kernel.

mod document;
mod generators;
pub mod limits;
mod link;
mod model;
pub mod names;
mod overlay;
mod problems;
mod reader;
mod source;
mod speed;
pub mod study;
pub mod tiers;
mod writer;

pub use link::{Link, LinkChange, Queue, Shape, ShapeChange};
pub use model::{
    Address, Disk, DiskChange, DiskId, Event, Happening, Host, HostId, Lab, LinkId, Node, SwitchId,
};
pub use reader::values;
pub use source::{load, load_saved, load_study};
pub use writer::lab_file;

/// The JSON Schema of lab files.
pub const SCHEMA: &str = include_str!("schema.json");
