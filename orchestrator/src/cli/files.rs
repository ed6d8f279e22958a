//! Commands that write something to start from: `init`, `import`, `completions` and `man`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use serde_json::json;
use testbed_labfile::{BadInput, bundled, import, names};

use super::Exit;
use super::arguments::Cli;
use super::output::{Format, note, say};

/// Writes all of the files or none, and never over another.
fn write_new(files: &[(PathBuf, &str)]) -> Result<()> {
    if let Some((path, _)) = files
        .iter()
        .find(|(path, _)| path.symlink_metadata().is_ok())
    {
        bail!(BadInput(format!(
            "{} exists already; move it away first",
            path.display()
        )));
    }
    files.iter().try_for_each(|(path, text)| {
        File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("write {}", path.display()))
    })
}

pub(super) fn init(wanted: &str, format: Format) -> Result<Exit> {
    let unknown = || BadInput(names::unknown("bundled lab", wanted, bundled::names()));
    let (name, text) = bundled::lab(wanted).ok_or_else(unknown)?;
    let mut files = vec![(PathBuf::from(format!("{name}.yaml")), text)];
    files.extend(bundled::programs_of(text).map(|(file, text)| (file.into(), text)));
    write_new(&files)?;
    let written = Vec::from_iter(files.iter().map(|(path, _)| path.display().to_string()));
    format.print(&json!({"files": written}), || {
        format!(
            "wrote {}; after a change, try `testbed check {name}.yaml`",
            written.join(" and ")
        )
    })
}

pub(super) fn import(file: &Path, out: Option<PathBuf>, format: Format) -> Result<Exit> {
    let import::Imported { lab_file, notes } = import::import(file)?;
    out.iter()
        .try_for_each(|out| write_new(&[(out.clone(), &lab_file)]))?;
    notes.iter().for_each(|text| note(text));
    let data = json!({"lab": lab_file, "notes": notes});
    format.print(&data, || {
        out.map_or(lab_file, |out| format!("wrote {}", out.display()))
    })
}

pub(super) fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "testbed", &mut script);
    Ok(say(&String::from_utf8(script)?).map(|()| Exit::DONE)?)
}

pub(super) fn manual(folder: &Path, format: Format) -> Result<Exit> {
    let written =
        fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("write to {}", folder.display()))?;
    let page = folder.join("testbed.1");
    format.print(&json!({"file": page}), || {
        format!("wrote {}, and a page for each command", page.display())
    })
}
