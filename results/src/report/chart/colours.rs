//! The colours of charts.

use testbed_units::Routing;

pub const BLUE: &str = "#0072b2";
pub const ORANGE: &str = "#e69f00";
pub const GREEN: &str = "#009e73";
pub const PURPLE: &str = "#cc79a7";
pub const VERMILION: &str = "#d55e00";
pub const SKY_BLUE: &str = "#56b4e9";
const BROWN: &str = "#7a4a12";
pub const BLACK: &str = "#000000";
const INDIGO: &str = "#4b2fa8";
const OLIVE: &str = "#8f8f1f";
pub const CRIMSON: &str = "#a3123a";
pub const GREY: &str = "#666666";

/// The first six are Okabe and Ito's, which people with any common colour blindness can tell apart.
const PALETTE: [&str; 11] = [
    BLUE, ORANGE, GREEN, PURPLE, VERMILION, SKY_BLUE, BROWN, BLACK, INDIGO, OLIVE, CRIMSON,
];

/// The number of a routing's colour. A built-in one has the same in every report. A user's own take
/// those that the other routings of the experiment leave free.
pub fn style_of(routing: &str, all_routings: &[String]) -> usize {
    let fixed = |routing: &str| Routing::names().position(|known| known == routing);
    if let Some(number) = fixed(routing) {
        return number;
    }
    let taken: Vec<usize> = all_routings.iter().filter_map(|it| fixed(it)).collect();
    let own_routings = all_routings.iter().filter(|it| fixed(it).is_none());
    let rank = own_routings.take_while(|it| *it != routing).count();
    let mut free = (0..).filter(|number| !taken.contains(number));
    free.nth(rank).unwrap_or_default()
}

pub fn numbered(number: usize) -> &'static str {
    PALETTE[number % PALETTE.len()]
}
