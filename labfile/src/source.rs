//! Loads the lab that a command's `LAB` argument stands for: a file, a bundled lab or a generator.
//!
//! This file finds the document, and lays it over those that it `extends`. The reader checks it.

use std::io;
use std::path::Path;

use crate::document::{Item, Value};
use crate::problems::Place;
use crate::study::Study;
use crate::{BadInput, Lab, bundled, generators, limits, names, overlay, reader, scenarios, yaml};

use crate::text_file::read_text;

/// Reads and checks a lab, leaving its sweep aside. Each of `settings` is a `key=value` that
/// overrides the file.
pub fn load(lab: &str, settings: &[String]) -> Result<Lab, BadInput> {
    let root = document_of(lab, settings)?;
    let root = scenarios::apply(&root, root.get(scenarios::KEY), settings)?;
    reader::read(&root, default_name(lab))
}

/// Like [`load`], for a lab file that another program has printed. Messages call it `origin`.
pub fn load_text(origin: &str, text: &str, settings: &[String]) -> Result<Lab, BadInput> {
    let mut root = yaml::parse(origin.into(), text)?;
    for assignment in settings {
        overlay::set(&mut root, assignment)?;
    }
    reader::read(&root, default_name(origin))
}

/// Reads and checks a lab at every point of its sweep.
pub fn load_study(lab: &str, settings: &[String]) -> Result<Study, BadInput> {
    let root = document_of(lab, settings)?;
    reader::read_study(root, &default_name(lab), settings)
}

/// Reads what [`crate::lab_file`] wrote, which was found at `origin`.
pub fn load_saved(origin: &Path, text: &str) -> Result<Lab, BadInput> {
    let root = yaml::parse_saved(origin.display().to_string(), text)?;
    reader::read_saved(&root)
}

/// A lab without a `name:` is named after its file.
fn default_name(lab: &str) -> String {
    let stem = Path::new(lab).file_stem().unwrap_or_default();
    names::nearest_allowed(&stem.to_string_lossy())
}

fn document_of(lab: &str, settings: &[String]) -> Result<Item, BadInput> {
    let mut root = find_with_parents(lab, Path::new(""), &Place::named(lab.into()), 0)?;
    for assignment in settings {
        overlay::set(&mut root, assignment)?;
    }
    Ok(root)
}

/// The document called `name`, laid over all that it extends. The name was written at `named_at`,
/// and is relative to `folder`. `depth` counts the files that have led here.
fn find_with_parents(
    name: &str,
    folder: &Path,
    named_at: &Place,
    depth: usize,
) -> Result<Item, BadInput> {
    let path = folder.join(name);
    let document = find(name, &path, named_at)?;
    let Some(parent) = document.get("extends") else {
        return Ok(document);
    };
    let Some(parent_name) = parent.as_text() else {
        let message = "extends takes one file, bundled lab or generator";
        return Err(parent.place.mistake(message));
    };
    if depth == limits::EXTENDS_DEPTH {
        let message = format!("over {depth} files extend each other; is there a cycle?");
        return Err(parent.place.mistake(&message));
    }

    let own_folder = path.parent().unwrap_or(folder);
    let mut base = find_with_parents(parent_name, own_folder, &parent.place, depth + 1)?;
    if let Value::Map(entries) = &mut base.value {
        // A variant is a lab of its own, so it does not inherit the name.
        entries.retain(|(key, _)| !key.is_key("name"));
    }
    overlay::lay_over(&mut base, document);
    Ok(base)
}

/// The file at `path`, or else the bundled lab or the generator called `name`.
fn find(name: &str, path: &Path, named_at: &Place) -> Result<Item, BadInput> {
    // A folder does not count, since one of results may well have the name of a bundled lab.
    let is_file = path.exists() && !path.is_dir();
    if !is_file {
        if let Some((name, text)) = bundled::lab(name) {
            return yaml::parse(format!("{name}.yaml"), &bundled::with_programs(text));
        }
        if generators::recognises(name) {
            return Ok(generator_document(name, named_at));
        }
    }
    let text = read_text(path, limits::FILE_SIZE)
        .map_err(|error| named_at.mistake(&explain(name, &error)))?;
    yaml::parse(path.display().to_string(), &text)
}

/// The document `{topology: GENERATOR}`.
fn generator_document(generator: &str, place: &Place) -> Item {
    let entry = (Item::text(place, "topology"), Item::text(place, generator));
    Item {
        place: place.clone(),
        value: Value::Map(vec![entry]),
    }
}

/// Says why `name` could not be read. A bare word may be a misspelt bundled lab or generator.
fn explain(name: &str, error: &io::Error) -> String {
    let looks_like_path = name.contains(['/', '.']);
    if looks_like_path || error.kind() != io::ErrorKind::NotFound {
        return format!("cannot read the file: {error}");
    }
    let without_arguments = name.split(',').next().unwrap_or(name);
    let known = bundled::names().chain(generators::names());
    names::unknown("file, bundled lab or generator", without_arguments, known)
}
