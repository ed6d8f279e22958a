//! Files that appear whole or not at all. Under `sudo` they are given to the user who asked for them.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use tempfile::{Builder, NamedTempFile};
use testbed_labfile::BadInput;
use testbed_units::Bytes;

/// Starts the name of whatever is still being written.
pub(crate) const UNFINISHED: &str = ".unfinished-";
const LARGEST_FILE: Bytes = Bytes(4_000_000_000);

/// The user and group behind `sudo`, if any.
fn owner() -> [Option<u32>; 2] {
    ["SUDO_UID", "SUDO_GID"].map(|name| std::env::var(name).ok()?.parse().ok())
}

/// Some file systems have no owners, so a refusal is no failure.
pub(crate) fn hand_over(path: &Path) {
    let [user, group] = owner();
    let _ = lchown(path, user, group);
}

/// Only folders that this really makes are handed over.
pub(crate) fn create_folders(path: &Path) -> Result<()> {
    let mut so_far = PathBuf::new();
    for component in path.components() {
        so_far.push(component);
        match fs::create_dir(&so_far) {
            Ok(()) => hand_over(&so_far),
            Err(_) if so_far.is_dir() => {}
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("create the folder {}", so_far.display()));
            }
        }
    }
    Ok(())
}

/// A folder inside one of results. That may have come from a stranger, so no link is followed out of it.
pub fn subfolder(parent: &Path, name: &str) -> Result<PathBuf> {
    let path = parent.join(name);
    if path.is_symlink() {
        return Err(BadInput(format!("{} is a symbolic link; remove it", path.display())).into());
    }
    create_folders(&path).map(|()| path)
}

fn fill(mut file: &File, content: &[u8]) -> io::Result<()> {
    let [user, group] = owner();
    let _ = fchown(file, user, group);
    file.write_all(content)?;
    file.sync_all()
}

/// In a folder that does not have its final name yet.
pub(crate) fn create_file(path: &Path, content: &[u8]) -> io::Result<()> {
    fill(&File::create_new(path)?, content)
}

fn draft(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let file = Builder::new()
        .prefix(UNFINISHED)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))?;
    fill(file.as_file(), content).map(|()| file)
}

pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    draft(path, content)
        .and_then(|file| Ok(file.persist(path)?))
        .map(drop)
        .with_context(|| format!("write {}", path.display()))
}

/// Does nothing if the file is there already.
pub(crate) fn create_once(path: &Path, content: &[u8]) -> Result<()> {
    match draft(path, content).and_then(|file| Ok(file.persist_noclobber(path)?)) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(error).with_context(|| format!("write {}", path.display()))
        }
        _ => Ok(()),
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String, BadInput> {
    let read = || {
        let found = path.metadata()?;
        if !found.is_file() || found.len() > LARGEST_FILE.0 {
            return Err(io::Error::other(format!(
                "it is not a file of at most {LARGEST_FILE}"
            )));
        }
        let mut text = String::new();
        File::open(path)?.read_to_string(&mut text).map(|_| text)
    };
    read().map_err(|error| BadInput(format!("cannot read {}: {error}", path.display())))
}

pub(crate) fn parse_json<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, BadInput> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| BadInput(format!("{} is damaged: {error}", path.display())))
}
