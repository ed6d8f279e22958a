//! `python`, and the import of a Mininet script's network.

use std::path::Path;

use anyhow::{Result, bail};
use testbed_labfile::import::Imported;
use testbed_labfile::{BadInput, SwitchKind};
use testbed_runtime::protocol::Options;

use super::arguments::lifecycle::Python;
use super::exit::Exit;
use super::output::note;
use crate::scripts::{self, ScriptLab};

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
    let lab = ScriptLab::start(name, switch, command.build.options()?)?;
    for text in &lab.description.notes {
        note(text);
    }
    Ok(Exit(lab.run_python(&command.arguments)?))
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
    let lab_file = lab.export(script, topo, link)?;
    testbed_labfile::load_text(&format!("the network of {origin}"), &lab_file, &[])?;
    Ok(Imported {
        lab_file,
        notes: Vec::new(),
    })
}
