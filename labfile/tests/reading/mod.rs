//! Reads lab files that a test gives as text.

use testbed_labfile::study::Study;
use testbed_labfile::{self as labfile, Lab};

/// Reads the first of `files`. Messages have the folder taken out.
pub fn read_study(files: &[(&str, &str)], settings: &[&str]) -> Result<Study, String> {
    let folder = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let settings: Vec<_> = settings.iter().map(|setting| setting.to_string()).collect();
    let study = labfile::load_study(folder.path().join(files[0].0).to_str().unwrap(), &settings);
    study.map_err(|why| why.0.replace(&format!("{}/", folder.path().display()), ""))
}

pub fn read_files(files: &[(&str, &str)], settings: &[&str]) -> Result<Lab, String> {
    read_study(files, settings).map(|study| study.lab)
}

pub fn read(text: &str) -> Result<Lab, String> {
    read_files(&[("lab.yaml", text)], &[])
}
