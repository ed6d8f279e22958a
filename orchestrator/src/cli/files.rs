//! Commands that write something to start from: `init`, `import`, `schema`, `completions`, `man`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use serde::Serialize;
use testbed_labfile::{BadInput, bundled, import, names};

use super::arguments::Cli;
use super::exit::Exit;
use super::output::{Format, note, say};

#[derive(Serialize)]
struct InitJson {
    files: Vec<String>,
}

#[derive(Serialize)]
struct ImportJson<'a> {
    /// The text of the lab file.
    lab: &'a str,
    notes: &'a [String],
}

#[derive(Serialize)]
struct ManJson {
    /// The first page.
    file: PathBuf,
}

/// Writes all of the files or none, and never over another.
fn write_new(files: &[(PathBuf, &str)]) -> Result<()> {
    for (path, _) in files {
        if path.symlink_metadata().is_ok() {
            let name = path.display();
            bail!(BadInput(format!(
                "{name} exists already; move it away first"
            )));
        }
    }
    for (path, text) in files {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("write {}", path.display()))?;
    }
    Ok(())
}

pub(super) fn init(wanted: &str, format: Format) -> Result<Exit> {
    let Some((name, lab_file)) = bundled::lab(wanted) else {
        bail!(BadInput(names::unknown(
            "bundled lab",
            wanted,
            bundled::names()
        )));
    };
    let mut contents = vec![(PathBuf::from(format!("{name}.yaml")), lab_file)];
    for (file, program) in bundled::programs_of(lab_file) {
        contents.push((file.into(), program));
    }
    write_new(&contents)?;

    let paths = contents.iter().map(|(path, _)| path.display().to_string());
    let files: Vec<String> = paths.collect();
    let text = format!(
        "wrote {}; after a change, try `testbed check {name}.yaml`",
        files.join(" and ")
    );
    format.print(&InitJson { files }, &text)?;
    Ok(Exit::DONE)
}

pub(super) fn import(file: &Path, out: Option<&Path>, format: Format) -> Result<Exit> {
    let imported = import::import(file)?;
    let text = match out {
        Some(out) => {
            write_new(&[(out.into(), &imported.lab_file)])?;
            format!("wrote {}", out.display())
        }
        None => imported.lab_file.clone(),
    };
    for remark in &imported.notes {
        note(remark);
    }
    let data = ImportJson {
        lab: &imported.lab_file,
        notes: &imported.notes,
    };
    format.print(&data, &text)?;
    Ok(Exit::DONE)
}

pub(super) fn schema() -> Result<Exit> {
    say(testbed_labfile::SCHEMA)?;
    Ok(Exit::DONE)
}

pub(super) fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "testbed", &mut script);
    say(&String::from_utf8(script)?)?;
    Ok(Exit::DONE)
}

pub(super) fn manual(folder: &Path, format: Format) -> Result<Exit> {
    let writing = || format!("write to {}", folder.display());
    fs::create_dir_all(folder).with_context(writing)?;
    clap_mangen::generate_to(Cli::command(), folder).with_context(writing)?;

    let file = folder.join("testbed.1");
    let text = format!("wrote {}, and a page for each command", file.display());
    format.print(&ManJson { file }, &text)?;
    Ok(Exit::DONE)
}
