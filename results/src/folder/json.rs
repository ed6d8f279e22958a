//! Reads and writes the JSON files of a folder of results.

use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_labfile::BadInput;

use crate::{FORMAT, files};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The one key that every format of a versioned file has.
#[derive(Deserialize)]
struct Header {
    format: u32,
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, BadInput> {
    serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))
        .map_err(|error| BadInput(format!("{} is damaged: {error}", path.display())))
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, BadInput> {
    let text = files::read_text(path)?;
    parse(path, &text)
}

/// Reads the format first, so that a file of a later format is refused as that, not as damaged.
pub(super) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T, BadInput> {
    let text = files::read_text(path)?;
    let Header { format } = parse(path, &text)?;
    if format != FORMAT {
        return Err(BadInput(format!(
            "{} has format {format}, and this testbed reads {FORMAT}; use a newer one",
            path.display()
        )));
    }
    parse(path, &text)
}

pub(super) fn pretty(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut text = serde_json::to_string_pretty(value)?;
    text.push('\n');
    Ok(text.into_bytes())
}
