//! `graph`.

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use serde_json::json;
use testbed_labfile::{self as labfile, BadInput};
use testbed_results::drawing;
use testbed_runtime::client::Client;

use super::Exit;
use super::arguments::live::{Graph, GraphFormat};
use super::output::Format;

pub(super) fn draw(graph: &Graph, format: Format) -> Result<Exit> {
    let lab = match &graph.source {
        Some(source) => labfile::load(source, &graph.settings.set)?.ignoring_speed(),
        None if !graph.settings.set.is_empty() => {
            bail!(BadInput("--set changes a file; name one".into()))
        }
        None => Client::find(graph.target.lab.as_deref())?.describe()?.lab,
    };
    let ending = graph
        .out
        .as_ref()
        .and_then(|path| path.extension())
        .map(|ending| ending.to_string_lossy());
    let kind = match (graph.format, ending) {
        (Some(kind), _) => kind,
        (None, None) => GraphFormat::Svg,
        (None, Some(ending)) => GraphFormat::from_str(&ending, true).map_err(|_| {
            BadInput(format!(
                "cannot draw a .{ending} file; end it in .svg, .dot or .mmd, or give --format"
            ))
        })?,
    };
    let text = match kind {
        GraphFormat::Svg => drawing::svg(&lab, None),
        GraphFormat::Dot => drawing::dot(&lab),
        GraphFormat::Mermaid => drawing::mermaid(&lab),
    };
    let Some(path) = &graph.out else {
        return format.print(&json!({"graph": text}), || text.clone());
    };
    std::fs::write(path, text).with_context(|| format!("write {}", path.display()))?;
    format.print(&json!({"file": path.to_string_lossy()}), || {
        format!("wrote {}", path.display())
    })
}
