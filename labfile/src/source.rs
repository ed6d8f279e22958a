//! Finds the document that `LAB` stands for: a file, a bundled lab or a generator.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::document::{self, Item, Value};
use crate::problems::Place;
use crate::study::Study;
use crate::{BadInput, Lab, bundled, generators, limits, names, overlay, reader};

/// Reads and checks a lab, leaving its sweep aside. Each of `settings` is a `key=value` that overrides
/// the file.
pub fn load(lab: &str, settings: &[String]) -> Result<Lab, BadInput> {
    reader::read(&document_of(lab, settings)?, name_of(lab))
}

/// Reads and checks a lab at every point of its sweep.
pub fn load_study(lab: &str, settings: &[String]) -> Result<Study, BadInput> {
    let pinned: Vec<_> = settings
        .iter()
        .filter_map(|setting| setting.split_once('='))
        .collect();
    reader::read_study(document_of(lab, settings)?, &name_of(lab), &pinned)
}

/// Reads what [`super::lab_file`] wrote, which was found at `origin`.
pub fn load_saved(origin: &Path, text: &str) -> Result<Lab, BadInput> {
    let root = document::parse_saved(origin.display().to_string(), text)?;
    // Results may come from anybody, and must not make root read other files.
    match root.get("extends").or(root
        .get("workload")
        .and_then(|workload| workload.get("swim")))
    {
        Some(reference) => Err(reference
            .place
            .mistake("a saved lab cannot refer to another file")),
        None => reader::read(&root, "lab".into()),
    }
}

fn name_of(lab: &str) -> String {
    names::nearest_allowed(
        &Path::new(lab)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy(),
    )
}

fn document_of(lab: &str, settings: &[String]) -> Result<Item, BadInput> {
    let mut root = find(lab, Path::new(""), &Place::named(lab.into()), 0)?;
    settings
        .iter()
        .try_for_each(|assignment| overlay::set(&mut root, assignment))?;
    Ok(root)
}

/// `asked_at` is where the name was written, and `folder` what it is relative to.
fn find(name: &str, folder: &Path, asked_at: &Place, depth: usize) -> Result<Item, BadInput> {
    let path = folder.join(name);
    // A folder of results may well have the name of a bundled lab.
    let is_file = path.exists() && !path.is_dir();
    let document = match bundled::lab(name) {
        Some((name, text)) if !is_file => document::parse(format!("{name}.yaml"), text)?,
        None if !is_file && generators::recognises(name) => {
            let entry = (Item::text(asked_at, "topology"), Item::text(asked_at, name));
            return Ok(Item {
                place: asked_at.clone(),
                value: Value::Map(vec![entry]),
            });
        }
        _ => {
            let text =
                read_text(&path).map_err(|error| asked_at.mistake(&explain(name, &error)))?;
            document::parse(path.display().to_string(), &text)?
        }
    };
    let Some(parent) = document.get("extends") else {
        return Ok(document);
    };
    let Some(parent_name) = parent.as_text() else {
        return Err(parent
            .place
            .mistake("extends takes one file, bundled lab or generator"));
    };
    if depth == limits::EXTENDS_DEPTH {
        return Err(parent.place.mistake(&format!(
            "over {depth} files extend each other; is there a cycle?"
        )));
    }
    let mut base = find(
        parent_name,
        path.parent().unwrap_or(folder),
        &parent.place,
        depth + 1,
    )?;
    if let Value::Map(entries) = &mut base.value {
        // A variant is a lab of its own.
        entries.retain(|(key, _)| !key.is_key("name"));
    }
    overlay::merge(&mut base, document);
    Ok(base)
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(limits::FILE_SIZE.0 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::FILE_SIZE.0 {
        return Err(io::Error::other(format!(
            "it is over the limit of {}",
            limits::FILE_SIZE
        )));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

fn explain(name: &str, error: &io::Error) -> String {
    if error.kind() != io::ErrorKind::NotFound || name.contains(['/', '.']) {
        return format!("cannot read the file: {error}");
    }
    let known = bundled::names().chain(generators::names());
    names::unknown(
        "file, bundled lab or generator",
        name.split(',').next().unwrap_or(name),
        known,
    )
}
