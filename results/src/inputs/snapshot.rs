//! Reads the files that commands name, notices when they change, and saves copies of small ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use testbed_labfile::BadInput;
use testbed_units::Bytes;

use super::commands::Command;
use super::digests::{COPIES_FOLDER, Digest, Digests};
use super::words::possible_inputs;
use crate::files;

/// Files are read again after each run, so a digest covers only this much of one.
const MOST_DIGESTED: Bytes = Bytes(64_000_000);
const LARGEST_COPY: Bytes = Bytes(256_000);
/// What is in these belongs to the machine, and may differ between those that make the shards.
const SYSTEM_FOLDERS: [&str; 11] = [
    "/bin",
    "/sbin",
    "/lib",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/share",
    "/etc",
    "/proc",
    "/sys",
    "/dev",
];
const SCRIPT_EXTENSIONS: [&str; 7] = ["py", "sh", "pl", "rb", "js", "lua", "awk"];
const EXECUTABLE_BITS: u32 = 0o111;
const READABLE_BY_OTHERS_BITS: u32 = 0o044;

pub(super) struct NamedFile {
    pub digest: Digest,
    /// The start of the file, which is all of a small one.
    pub content: Vec<u8>,
    mode: u32,
}

impl NamedFile {
    /// Returns `None` for all but a regular file of the user's. A FIFO is never opened.
    pub fn read(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let metadata = path.metadata().ok()?;
        if !metadata.is_file() || SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system)) {
            return None;
        }
        let mut content = Vec::new();
        let mut start = File::open(path).ok()?.take(MOST_DIGESTED.0);
        start.read_to_end(&mut content).ok()?;
        let hash = hmac_sha256::Hash::hash(&content);
        Some(Self {
            digest: Digest {
                bytes: Bytes(metadata.len()),
                sha256: hash.iter().map(|byte| format!("{byte:02x}")).collect(),
            },
            content,
            mode: metadata.permissions().mode(),
        })
    }

    fn is_program(&self, path: &str) -> bool {
        let extension = path.rsplit_once('.').map_or("", |(_, end)| end);
        // Some file systems mark every file as executable, so the mark is not enough.
        let is_binary = self.mode & EXECUTABLE_BITS != 0 && self.content.starts_with(b"\x7fELF");
        is_binary || self.content.starts_with(b"#!") || SCRIPT_EXTENSIONS.contains(&extension)
    }

    /// Results get passed around, so a file that only its owner may read, such as a key, stays out.
    fn may_be_copied(&self) -> bool {
        self.digest.bytes <= LARGEST_COPY && self.mode & READABLE_BY_OTHERS_BITS != 0
    }
}

/// Whether a path stays in the folder that it counts from.
pub(super) fn leads_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    parts.all(|part| matches!(part, Component::Normal(_)))
}

/// The files that commands name, as they were before the first run.
pub struct Snapshot {
    pub digests: Digests,
    working_folder: PathBuf,
    /// These include the words that name no file yet.
    paths: BTreeSet<String>,
    programs: BTreeSet<String>,
    copies: BTreeMap<String, Vec<u8>>,
}

impl Snapshot {
    pub fn take(commands: &BTreeSet<Command>, working_folder: &Path) -> Self {
        let mut snapshot = Self {
            digests: Digests::default(),
            working_folder: working_folder.into(),
            paths: possible_inputs(commands.iter().map(|command| command.line.as_str())),
            programs: BTreeSet::new(),
            copies: BTreeMap::new(),
        };
        for path in &snapshot.paths {
            let Some(file) = NamedFile::read(&working_folder.join(path)) else {
                continue;
            };
            if file.is_program(path) {
                snapshot.programs.insert(path.clone());
            }
            if file.may_be_copied() && leads_inside(path) {
                snapshot.copies.insert(path.clone(), file.content);
            }
            snapshot.digests.read.insert(path.clone(), file.digest);
        }
        snapshot
    }

    /// The content of a file that is small enough to be saved, if it is text.
    pub fn text_of(&self, path: &str) -> Option<&str> {
        str::from_utf8(self.copies.get(path)?).ok()
    }

    /// Reads the files again after a run. A program that has changed was edited, which is an error.
    /// Any other file that has changed or appeared is taken for the commands' output from now on.
    /// Returns those that had been taken for input.
    pub fn check_after_run(&mut self) -> Result<Vec<String>, BadInput> {
        let mut former_inputs = Vec::new();
        for path in &self.paths - &self.digests.written {
            let file = NamedFile::read(&self.working_folder.join(&path));
            let before = self.digests.read.get(&path);
            if file.as_ref().map(|file| &file.digest) == before {
                continue;
            }
            if self.programs.contains(&path) {
                return Err(BadInput(format!(
                    "{path} changed during the run, which is dropped; undo the change to go on, \
                     or start again with a new folder for --out"
                )));
            }
            if self.digests.read.remove(&path).is_some() {
                former_inputs.push(path.clone());
            } else if file.is_some_and(|file| file.is_program(&path)) {
                // A missing script has been supplied, and a resume will record it.
                continue;
            }
            self.digests.written.insert(path);
        }
        Ok(former_inputs)
    }

    /// Saves the small files in the folder of an experiment or of a run.
    pub(crate) fn save_copies(&self, folder: &Path) -> Result<()> {
        for (path, digest) in &self.digests.read {
            if let Some(content) = self.copies.get(path) {
                let copies = files::subfolder(folder, COPIES_FOLDER)?;
                files::create_once(&copies.join(digest.name_of_copy(path)), content)?;
            }
        }
        Ok(())
    }
}
