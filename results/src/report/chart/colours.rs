//! The colours of charts.

pub const BLUE: &str = "#0072b2";
pub const ORANGE: &str = "#e69f00";
pub const GREEN: &str = "#009e73";
pub const PURPLE: &str = "#cc79a7";
pub const VERMILION: &str = "#d55e00";
pub const SKY_BLUE: &str = "#56b4e9";
const YELLOW: &str = "#f0e442";
const BLACK: &str = "#000000";
pub const GREY: &str = "#666666";

/// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const PALETTE: [&str; 8] = [
    BLUE, ORANGE, GREEN, PURPLE, VERMILION, SKY_BLUE, YELLOW, BLACK,
];

/// The colour of the routing at position `index` in the experiment.
pub fn of_routing(index: usize) -> &'static str {
    of_series(index)
}

pub fn of_series(index: usize) -> &'static str {
    PALETTE[index % PALETTE.len()]
}
