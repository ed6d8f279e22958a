//! Shows what `rerun` is about to run, since the folder may have come from someone else.

use super::output::inform;
use crate::experiment::campaign::Campaign;

/// Of a longer file, only the start is shown.
const MOST_LINES: usize = 200;

/// Prints the commands, and the files that they name, to stderr.
pub(super) fn show(campaign: &Campaign) {
    let commands = campaign.experiment.commands();
    if commands.is_empty() {
        return;
    }
    inform("the saved lab runs these commands, with your rights:");
    for command in &commands {
        let line = command.line.replace('\n', "\n    ");
        inform(&format!("  {}: {line}", command.role));
    }

    let inputs = campaign.read_inputs();
    for (path, digest) in &inputs.digests.read {
        let Some(text) = inputs.text_of(path) else {
            inform(&format!("they use {path} ({}, not shown)", digest.bytes));
            continue;
        };
        inform(&format!("they use {path}:"));
        for line in text.lines().take(MOST_LINES) {
            inform(&format!("  | {line}"));
        }
        let lines = text.lines().count();
        if lines > MOST_LINES {
            inform(&format!("  (the first {MOST_LINES} of {lines} lines)"));
        }
    }
}
