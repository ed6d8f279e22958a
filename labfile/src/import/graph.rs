//! What is taken from an imported file, whatever its format.

use std::time::Duration;

use testbed_units::Rate;

use crate::Position;

const MAX_LISTED: usize = 6;
const MAX_QUOTED_LENGTH: usize = 60;

#[derive(Default)]
pub(super) struct Graph {
    pub name: Option<String>,
    pub vertices: Vec<Vertex>,
    pub edges: Vec<Edge>,
    /// What has been assumed or left out.
    pub notes: Vec<String>,
}

pub(super) struct Vertex {
    /// This is the file's own text, until `adapt` makes it a name that a lab allows.
    pub name: String,
    pub kind: VertexKind,
    /// Its longitude and latitude, if the file has them.
    pub on_map: Option<Position>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum VertexKind {
    Host,
    Switch,
    /// A point where lines meet, which is no site. It is a switch that gets no host.
    Junction,
}

pub(super) struct Edge {
    /// These are positions in [`Graph::vertices`].
    pub ends: [usize; 2],
    /// From the first end, and back. Either both are known or neither.
    pub rates: [Option<Rate>; 2],
    pub delay: Option<Duration>,
}

impl Graph {
    /// Returns the new vertex's position.
    pub fn add_vertex(&mut self, name: String, kind: VertexKind) -> usize {
        self.vertices.push(Vertex {
            name,
            kind,
            on_map: None,
        });
        self.vertices.len() - 1
    }

    pub fn add_unshaped_edge(&mut self, ends: [usize; 2]) {
        self.edges.push(Edge {
            ends,
            rates: [None; 2],
            delay: None,
        });
    }

    pub fn names_of(&self, kinds: &[VertexKind]) -> Vec<&str> {
        self.vertices
            .iter()
            .filter(|vertex| kinds.contains(&vertex.kind))
            .map(|vertex| vertex.name.as_str())
            .collect()
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

/// The start of `text` for a message, quoted and escaped since a stranger wrote it.
pub(super) fn quote(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_LENGTH).collect();
    format!("{start:?}")
}

/// Lists the first few of `items`, and counts the rest.
pub(super) fn quote_some(items: &[impl AsRef<str>]) -> String {
    let quoted: Vec<String> = items
        .iter()
        .take(MAX_LISTED)
        .map(|item| quote(item.as_ref()))
        .collect();
    let list = quoted.join(", ");
    if items.len() > MAX_LISTED {
        return format!("{list} and {} more", items.len() - MAX_LISTED);
    }
    list
}
