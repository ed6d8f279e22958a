//! Pictures of a lab. Names need no escaping in any of the formats: `names::check` keeps them
//! plain.

mod labels;
mod layout;
mod svg;
mod text;

pub use layout::spread;
pub use svg::{LOAD_COLOURS, load_level, svg};
pub use text::{dot, mermaid};
