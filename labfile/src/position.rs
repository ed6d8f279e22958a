//! Where a node is drawn.

use serde::{Deserialize, Serialize};

/// Only proportions matter, so any unit will do. Longitude and latitude give a map.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Grows to the right.
    pub x: f64,
    /// Grows upwards.
    pub y: f64,
}
