//! How much room nodes and labels take.

use testbed_labfile::{Lab, Node};

use crate::drawing::geometry::{Point, Rectangle};

/// A little more than the width of an average letter at the picture's font size.
const LETTER_WIDTH: f64 = 7.6;
const BOX_PADDING: f64 = 14.0;
const NODE_HEIGHT: f64 = 26.0;
/// A lab with more hosts than this has a dot for each, without its name.
const MOST_NAMED_HOSTS: usize = 24;
const DOT_SIZE: f64 = 12.0;

/// The width of a box around `text`.
pub fn box_width(text: &str) -> f64 {
    text.chars().count() as f64 * LETTER_WIDTH + BOX_PADDING
}

/// What a layout leaves room for.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    ForNodes,
    ForLinkLabels,
}

pub fn shows_name<Time>(lab: &Lab<Time>, node: Node) -> bool {
    match node {
        Node::Switch(_) => true,
        Node::Host(host) => lab.hosts.len() <= MOST_NAMED_HOSTS || lab.hosts[host.0].is_router,
    }
}

/// The node's box, which has no place yet.
pub(super) fn size_of<Time>(lab: &Lab<Time>, node: Node) -> Rectangle {
    let (width, height) = if shows_name(lab, node) {
        (box_width(lab.name_of(node)), NODE_HEIGHT)
    } else {
        (DOT_SIZE, DOT_SIZE)
    };
    Rectangle {
        centre: Point::default(),
        width,
        height,
    }
}
