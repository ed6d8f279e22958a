//! The files of the Python package, and the commands that stand in for the machine's.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use testbed_labfile::OwnFile;

/// In a lab's folder, this is the one that goes on Python's search path.
pub const FOLDER: &str = "python";

static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../python/mininet");

/// Each of these would otherwise act on the machine, or leave the lab's environment behind.
const STAND_INS: [&str; 3] = ["mn", "ovs-vsctl", "sudo"];
/// A shell's patterns for the arguments with which `tc` may add or remove a netem.
const CHANGES_OF_QDISCS: &str = r#"*" netem "* | *" qdisc del"* | *" qdisc rep"*"#;

pub fn unpack(lab_folder: &Path) -> Result<()> {
    let folder = lab_folder.join(FOLDER).join("mininet");
    fs::create_dir_all(&folder)?;
    for file in PACKAGE.files() {
        fs::write(folder.join(file.path()), file.contents())
            .context("write the mininet package")?;
    }
    Ok(())
}

/// These come first on the `PATH` of everything in the lab.
pub fn commands() -> Vec<OwnFile> {
    let mut commands = Vec::new();
    for name in STAND_INS {
        commands.push(command(name, &in_python(name)));
    }
    // Scripts call these two in tight loops, so Python starts only where it has something to do.
    for (name, patterns) in [
        ("tc", CHANGES_OF_QDISCS),
        ("sysctl", "*tcp_congestion_control*"),
    ] {
        let stand_in = in_python(name);
        let text = format!(
            "case \" $* \" in {patterns}) {stand_in} ;; esac\n\
             exec \"$(PATH=/usr/sbin:/sbin:/usr/bin:/bin command -v {name})\" \"$@\""
        );
        commands.push(command(name, &text));
    }
    commands
}

fn in_python(name: &str) -> String {
    format!("exec \"$TESTBED_PYTHON\" -m mininet._commands {name} \"$@\"")
}

fn command(name: &str, text: &str) -> OwnFile {
    OwnFile {
        path: format!("bin/{name}"),
        text: format!("#!/bin/sh\n{text}\n"),
    }
}
