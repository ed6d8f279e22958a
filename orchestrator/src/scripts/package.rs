//! The files of the Python package, and the commands that stand in for the machine's.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use testbed_labfile::OwnFile;

/// In a lab's folder, this is the one that goes on Python's search path.
pub const FOLDER: &str = "python";

macro_rules! modules {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../python/mininet/", $name, ".py")))),*]
    };
}

const MODULES: &[(&str, &str)] = modules!(
    "__init__" "_commands" "_controllers" "_export" "_host" "_interface" "_lab" "_node" "_shaping"
    "_shell" "_switches" "_tests" "clean" "cli" "examples" "link" "log" "moduledeps" "net" "node"
    "nodelib" "term" "topo" "topolib" "util"
);

/// Each of these would otherwise act on the machine, or leave the lab's environment behind.
const STAND_INS: [&str; 3] = ["mn", "ovs-vsctl", "sudo"];

pub fn unpack(lab_folder: &Path) -> Result<()> {
    let folder = lab_folder.join(FOLDER).join("mininet");
    fs::create_dir_all(&folder)?;
    for (name, text) in MODULES {
        fs::write(folder.join(format!("{name}.py")), text).context("write the mininet package")?;
    }
    Ok(())
}

/// These come first on the `PATH` of everything in the lab.
pub fn commands() -> Vec<OwnFile> {
    let command = |name| OwnFile {
        path: format!("bin/{name}"),
        text: format!("#!/bin/sh\nexec \"$TESTBED_PYTHON\" -m mininet._commands {name} \"$@\"\n"),
    };
    STAND_INS.map(command).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_carries_every_module_of_the_package() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../python/mininet");
        for entry in fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            if let Some(module) = file.strip_suffix(".py") {
                assert!(MODULES.iter().any(|(name, _)| *name == module), "{module}");
            }
        }
    }
}
