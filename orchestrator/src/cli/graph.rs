//! `graph`.

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;
use testbed_labfile::{BadInput, RealLab};
use testbed_results::drawing;
use testbed_results::output::{Kind, Output, is_stdout};

use super::arguments::live::{Graph, GraphFormat};
use super::exit::Exit;
use super::output::{Format, note};

/// Has one key: the drawing itself, or the file that it was written to.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum GraphJson<'a> {
    Graph(&'a str),
    File(&'a str),
}

pub(super) fn draw(graph: &Graph, format: Format) -> Result<Exit> {
    let lab = lab_to_draw(graph)?;
    let drawing = match file_format(graph)? {
        GraphFormat::Svg => drawing::svg(&lab),
        GraphFormat::Dot => drawing::dot(&lab),
        GraphFormat::Mermaid => drawing::mermaid(&lab),
    };
    if let Some(path) = &graph.out
        && !is_stdout(path)
    {
        let name = path.to_string_lossy();
        let output = Output::check(path, Kind::Picture)?;
        output.write(drawing.as_bytes())?;
        if output.replaces() {
            note(&format!("replaced the earlier picture in {name}"));
        }
        format.print(&GraphJson::File(&name), &format!("wrote {name}"))?;
    } else {
        format.print(&GraphJson::Graph(&drawing), &drawing)?;
    }
    Ok(Exit::DONE)
}

fn lab_to_draw(graph: &Graph) -> Result<RealLab> {
    let settings = &graph.settings.set;
    if let Some(source) = &graph.source {
        return Ok(testbed_labfile::load(source, settings)?.ignoring_speed());
    }
    if !settings.is_empty() {
        bail!(BadInput("--set changes a file; name one".into()));
    }
    Ok(graph.target.find()?.describe()?.lab)
}

fn file_format(graph: &Graph) -> Result<GraphFormat, BadInput> {
    if let Some(format) = graph.format {
        return Ok(format);
    }
    let Some(ending) = graph.out.as_ref().and_then(|path| path.extension()) else {
        return Ok(GraphFormat::Svg);
    };
    let ending = ending.to_string_lossy();
    GraphFormat::from_str(&ending, true).map_err(|_| {
        BadInput(format!(
            "cannot draw a .{ending} file; end it in .svg, .dot or .mmd, or give --format"
        ))
    })
}
