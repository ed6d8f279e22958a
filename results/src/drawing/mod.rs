//! Pictures of a lab. Names need no escaping in any of the formats: `names::check` keeps them
//! plain.

mod geometry;
mod heading;
mod labels;
mod layout;
mod load_colours;
mod space;
mod svg;
mod text;

pub use geometry::{Curve, Point, Rectangle};
pub use heading::Heading;
pub use layout::{Layout, Room, shows_name};
pub use load_colours::{LOAD_COLOURS, load_level};
pub use svg::{load_map, svg};
pub use text::{dot, mermaid};
