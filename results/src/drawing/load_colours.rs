//! The colours that stand for how busy a link or a disk is.

/// The label and colour of each level of load. Each colour is darker than the last, so that their
/// order shows in black and white too.
pub const LOAD_COLOURS: [(&str, &str); 6] = [
    ("0–10%", "#e9e6d2"),
    ("10–30%", "#f2cf6b"),
    ("30–50%", "#f0973c"),
    ("50–70%", "#d1523f"),
    ("70–90%", "#8c2467"),
    ("90–100%", "#2a0f4f"),
];

/// The position in [`LOAD_COLOURS`] of `load`, which is a share of a rate.
pub fn load_level(load: f64) -> usize {
    let level = ((load + 0.1) * 5.0) as usize;
    level.min(LOAD_COLOURS.len() - 1)
}
