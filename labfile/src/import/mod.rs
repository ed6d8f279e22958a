//! Turns other tools' topologies into lab files. Only the graph is taken, and nothing in a file is
//! ever run.
//!
//! `graphml` or `containerlab` reads the file into a `Graph`. `adapt` makes that fit the rules of
//! a lab, and `output` writes it. `script` is for a Mininet script, which has been run already.

mod adapt;
mod containerlab;
mod graph;
mod graphml;
mod graphml_data;
mod graphml_links;
mod line_speed;
mod output;
mod script;
mod variables;

use std::path::Path;

use crate::text_file::{read_text, without_byte_order_mark};
use crate::{BadInput, limits, source};
use graph::UNKNOWN_FORMAT;
pub use script::import_script;

pub struct Imported {
    pub lab_file: String,
    /// What has been assumed or left out.
    pub notes: Vec<String>,
}

/// Imports a GraphML or containerlab file. Its content tells which of the two it is.
pub fn import(path: &Path) -> Result<Imported, BadInput> {
    let origin = path.display().to_string();
    let text = read_text(path, limits::FILE_SIZE)
        .map_err(|why| BadInput(format!("{origin}: cannot read the file: {why}")))?;
    let is_xml = without_byte_order_mark(&text).trim_start().starts_with('<');
    let mut graph = if is_xml {
        graphml::read(&origin, &text)?
    } else if containerlab::may_be(&text) {
        containerlab::read(&origin, &text)?
    } else {
        return Err(BadInput(format!("{origin}: {UNKNOWN_FORMAT}")));
    };
    if graph.vertices.is_empty() {
        return Err(BadInput(format!("{origin}: the graph has no node")));
    }

    adapt::to_lab_rules(&mut graph);
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let lab_file = output::lab_file(&graph, &file_name);

    // The graph may still be over one of the limits, which the reader knows.
    if let Err(why) = source::load_saved(Path::new("the imported lab"), &lab_file) {
        return Err(BadInput(format!("{origin}: {why}")));
    }
    Ok(Imported {
        lab_file,
        notes: graph.notes,
    })
}
