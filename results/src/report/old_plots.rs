//! Removes the plots of an earlier report, which might be taken for a part of the new one.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files;

const SINGLE_PLOTS: [&str; 7] = [
    "routings",
    "job-changes",
    "mean-slowdown",
    "p99-slowdown",
    "job-times",
    "transfers",
    "reroutes",
];
/// Each routing has one of these, as in `load-ecmp` or `load-point2-ecmp`.
const PLOTS_OF_ROUTINGS: [&str; 13] = [
    "shares",
    "fairness",
    "trace1",
    "trace2",
    "trace3",
    "trace4",
    "jobs",
    "load",
    "use",
    "tasks",
    "window",
    "rtt",
    "retransmissions",
];

/// The part of an earlier `summary.json` that names its routings and metrics.
#[derive(Deserialize)]
struct Summary {
    means: Vec<Mean>,
}

#[derive(Deserialize)]
struct Mean {
    point: usize,
    #[serde(default)]
    metrics: BTreeMap<String, IgnoredAny>,
    routing: String,
}

impl Mean {
    fn has_file_key(&self, key: &str) -> bool {
        key == self.routing || key == format!("point{}-{}", self.point, self.routing)
    }
}

/// Only files with names that the earlier report could have given go. Any other is the user's.
pub(super) fn remove(plots: &Path, summary: &Path) -> Result<()> {
    let text = files::read_text(summary).unwrap_or_default();
    let Ok(summary) = serde_json::from_str::<Summary>(&text) else {
        return Ok(());
    };
    for path in files::visible_entries(plots) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(stem) = name.strip_suffix(".svg")
            && is_plot_of(&summary, stem)
        {
            fs::remove_file(&path).with_context(|| format!("remove {}", path.display()))?;
        }
    }
    Ok(())
}

fn is_plot_of(summary: &Summary, stem: &str) -> bool {
    if SINGLE_PLOTS.contains(&stem) {
        return true;
    }
    match stem.split_once('-') {
        Some(("sweep", number)) => number.parse::<usize>().is_ok(),
        Some(("metric", rest)) => {
            let names = summary.means.iter().flat_map(|mean| mean.metrics.keys());
            let mut plain = names.filter_map(|name| rest.strip_prefix(name)?.strip_prefix('-'));
            plain.any(|plain| is_plot_of(summary, plain))
        }
        Some((kind, key)) => {
            PLOTS_OF_ROUTINGS.contains(&kind) && summary.means.iter().any(|it| it.has_file_key(key))
        }
        None => false,
    }
}
