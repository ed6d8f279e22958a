//! Reads lab files that a test gives as text.
//!
//! Test files declare this module `pub`, so that helpers which one does not use are not dead code.

use testbed_labfile::study::Study;
use testbed_labfile::{self as labfile, Lab};

/// The example of the docs, with one of everything.
pub fn example() -> &'static str {
    let manual = include_str!("../../../docs/lab-file.md");
    let (_, from_example) = manual.split_once("```yaml\n").unwrap();
    let (example, _) = from_example.split_once("```").unwrap();
    example
}

/// Writes `files`, each a name and a text, to a folder, and reads the first. Messages have the
/// folder taken out.
pub fn read_study(files: &[(&str, &str)], settings: &[&str]) -> Result<Study, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let (first_name, _) = files[0];
    let path = folder.path().join(first_name);
    let settings: Vec<_> = settings.iter().map(|setting| setting.to_string()).collect();
    let folder_prefix = format!("{}/", folder.path().display());
    labfile::load_study(path.to_str().unwrap(), &settings)
        .map_err(|why| why.0.replace(&folder_prefix, ""))
}

pub fn read_files(files: &[(&str, &str)], settings: &[&str]) -> Result<Lab, String> {
    read_study(files, settings).map(|study| study.lab)
}

pub fn read(text: &str) -> Result<Lab, String> {
    read_files(&[("lab.yaml", text)], &[])
}
