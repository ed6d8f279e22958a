//! `python`, `mn`, and the import of a Mininet script's network.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use testbed_labfile::import::Imported;
use testbed_labfile::{BadInput, SwitchKind};
use testbed_runtime::protocol::Options;

use super::arguments::lifecycle::Python;
use super::exit::Exit;
use super::output::note;
use crate::scripts::{self, ScriptLab, python2};

/// Python's exit code after a syntax error or an exception.
const PYTHONS_FAILURE: u8 = 1;

pub(super) fn run(command: &Python) -> Result<Exit> {
    let name = match &command.name {
        Some(name) => name.clone(),
        None => scripts::lab_name_for(&command.arguments[0])?,
    };
    let switch = command
        .build
        .switch
        .map(|choice| choice.kind)
        .unwrap_or_default();
    let exit = run_in_lab(name, switch, command.build.options()?, &command.arguments)?;
    if exit.0 == PYTHONS_FAILURE {
        mention_python2(Path::new(&command.arguments[0]));
    }
    Ok(exit)
}

pub(super) fn mn(flags: &[OsString]) -> Result<Exit> {
    let name = scripts::lab_name_for("mn".as_ref())?;
    let mut arguments = vec!["-m".into(), "mininet.mn".into()];
    arguments.extend_from_slice(flags);
    run_in_lab(name, SwitchKind::Builtin, Options::default(), &arguments)
}

fn run_in_lab(
    name: String,
    switch: SwitchKind,
    options: Options,
    arguments: &[OsString],
) -> Result<Exit> {
    let lab = ScriptLab::start(name, switch, options)?;
    for text in &lab.description.notes {
        note(text);
    }
    Ok(Exit(lab.run_python(arguments)?))
}

fn mention_python2(script: &Path) {
    if script.is_file()
        && let Ok(bytes) = std::fs::read(script)
        && let Some(line) = python2::first_line_in(&String::from_utf8_lossy(&bytes))
    {
        note(&format!(
            "line {line} of {} is Python 2, and only Python 3 is supported; `2to3 -w` converts \
             most scripts",
            script.display()
        ));
    }
}

pub(super) fn is_script(file: &Path) -> bool {
    file.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("py"))
}

/// The caller is left inside some namespaces of a lab that is gone, and can start no other.
pub(super) fn import(script: &Path, topo: Option<&str>, link: Option<&str>) -> Result<Imported> {
    let origin = script.display().to_string();
    if !script.is_file() {
        bail!(BadInput(format!("{origin}: there is no such file")));
    }
    note(&format!(
        "running {origin}, which is a program, to learn its network"
    ));
    let name = scripts::lab_name_for("import".as_ref())?;
    let lab = ScriptLab::start(name, SwitchKind::Builtin, Options::default())?;
    let imported = lab.export(script, topo, link)?;
    testbed_labfile::load_text(&format!("the network of {origin}"), &imported.lab_file, &[])?;
    Ok(imported)
}
