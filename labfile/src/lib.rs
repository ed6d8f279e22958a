//! What a lab is, and how the file that a user wrote becomes a checked [`Lab`]. Nothing here
//! touches the kernel.
//!
//! Start with `model.rs`, which defines the lab. Then follow [`load`] in `source.rs`: `yaml` parses
//! the text into a `document`, `overlay` applies `extends:` and `--set`, and `reader` turns the
//! document into a lab or into a list of `problems`. The way back is [`lab_file`], in `writer`.

mod bad_input;
pub mod bundled;
mod defaults;
mod devices;
mod disk;
mod document;
pub mod edit;
mod event;
mod event_meaning;
mod failure;
mod flow_paths;
mod generators;
mod host;
mod ids;
pub mod import;
pub mod incident;
mod labels;
pub mod limits;
mod link;
mod lookup;
pub mod mechanisms;
pub mod metric;
mod model;
pub mod names;
mod overlay;
mod own_files;
mod own_metric;
mod position;
mod problems;
mod programs;
mod queues;
mod reader;
mod routing;
mod scenarios;
mod segments;
mod source;
mod speed;
pub mod study;
mod switch;
pub mod tc_link;
mod text_file;
pub mod tiers;
mod writer;
mod yaml;

pub use bad_input::BadInput;
pub use defaults::{DefaultDisk, Defaults};
pub use devices::DeviceName;
pub use disk::{Disk, DiskChange};
pub use event::{Event, EventAction};
pub use failure::{Failure, ServiceMode};
pub use flow_paths::BestPaths;
pub use host::{Host, HostKind, Interface, StaticRoute, Sysctl};
pub use ids::{DiskId, LinkId, Node, TraceId};
pub use link::{Aqm, Ecn, Lacking, Link, LinkChange, Queue, Shape, ShapeChange, Shaper};
pub use model::{Emulated, Lab, Precision, Real, RealLab, SwitchKind};
pub use own_files::OwnFile;
pub use position::Position;
pub use programs::{AgentKind, FileUse, Framework, Readiness, ReadySign, Service};
pub use queues::{AQM_WITH_QUEUES, QueueChoice, Queues, TRACE_WITH_QUEUES};
pub use reader::values;
pub use routing::{OwnRouting, ProgramKind};
pub use source::{load, load_saved, load_study, load_text};
pub use switch::{Control, Switch};
pub use writer::lab_file;

/// The JSON Schema of lab files.
pub fn schema() -> String {
    let routings = Vec::from_iter(testbed_units::Routing::names());
    include_str!("schema.json").replace(r#"["BUILT-IN ROUTINGS"]"#, &format!("{routings:?}"))
}
