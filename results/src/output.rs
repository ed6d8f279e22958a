//! Writes to a path that the user named, such as that of `graph -o`, without destroying anything.
//!
//! [`Output::check`] looks at what is there and changes nothing, so a command can refuse before it
//! does any work. Only an earlier output of the same kind is ever replaced.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use testbed_labfile::BadInput;

use crate::files::create_draft;
pub use crate::files::create_folders;

const STDOUT_NAMES: [&str; 4] = ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];
/// These folders have a link for each file that the shell has opened for this process.
const DESCRIPTOR_FOLDERS: [&str; 2] = ["/dev/fd", "/proc/self/fd"];

/// How much of a file is read to tell its kind.
const START_BYTES: u64 = 4096;
const SVG_START: &str = "<svg xmlns='http://www.w3.org/2000/svg' class='lab'";
/// A pcapng section header of 28 bytes. Wireshark's and tcpdump's own files start differently.
const CAPTURE_START: &[u8] = b"\x0a\x0d\x0d\x0a\x1c\0\0\0\x4d\x3c\x2b\x1a";
const MAN_PAGE_START: &str = r".ie \n(.g .ds Aq";
/// The bits of a mode that say who may read, write and run a file.
const ACCESS_BITS: u32 = 0o777;

/// Whether a path stands for standard output, which the caller then writes to as it usually does.
pub fn is_stdout(path: &Path) -> bool {
    STDOUT_NAMES.iter().any(|name| path.as_os_str() == *name)
}

/// What is to be written. That decides which files it may replace.
#[derive(Clone, Copy)]
pub enum Kind {
    Picture,
    Capture,
    ManPage,
    ReportPage,
    /// A lab file, for example. The user may have edited an earlier one, so it replaces nothing.
    Other,
}

impl Kind {
    /// Whether `start` is how this program begins a file of this kind.
    fn is_start_of_one(self, start: &[u8]) -> bool {
        let text = String::from_utf8_lossy(start);
        match self {
            Self::Picture => is_picture(&text),
            Self::Capture => start.starts_with(CAPTURE_START),
            Self::ManPage => text.starts_with(MAN_PAGE_START) && text.contains("testbed"),
            Self::ReportPage => text.contains("testbed report</title>"),
            Self::Other => false,
        }
    }

    fn refusal(self) -> &'static str {
        match self {
            Self::Picture => "exists already, and is not a picture that testbed drew",
            Self::Capture => "exists already, and is not a capture that testbed made",
            Self::ManPage => "exists already, and is not a man page of testbed",
            Self::ReportPage => "exists already, and is not a report of testbed",
            Self::Other => "exists already",
        }
    }
}

fn is_picture(text: &str) -> bool {
    let is_dot = text.starts_with("graph \"") && text.contains("\"\n  rankdir=BT\n  { rank=same;");
    let is_mermaid = text.starts_with("---\ntitle: \"") && text.contains("\n---\nflowchart BT\n");
    text.starts_with(SVG_START) || is_dot || is_mermaid
}

/// What was at the path when it was checked.
enum Found {
    Nothing,
    /// The new file gets the permissions of the earlier one, which the user may have made private.
    EarlierOutput(Permissions),
    /// A pipe, a device or an empty file. It is written in place, as another program may have it
    /// open.
    Receiver(Metadata),
}

/// A path that may be written to.
pub struct Output {
    path: PathBuf,
    found: Found,
}

impl Output {
    /// Fails with [`BadInput`] if something is at `path` that must be kept.
    pub fn check(path: &Path, kind: Kind) -> Result<Self> {
        let found = examine(path, kind)?;
        let path = path.into();
        Ok(Self { path, found })
    }

    /// Whether writing will replace an earlier output.
    pub fn replaces(&self) -> bool {
        matches!(self.found, Found::EarlierOutput(_))
    }

    /// Writes a file that appears whole or not at all.
    pub fn write(&self, content: &[u8]) -> Result<()> {
        let opened = self.open()?;
        opened.fill(content).with_context(|| self.writing())?;
        opened.publish()
    }

    /// Opens a file for output that goes on for a while. What is at the path stays until
    /// [`OpenOutput::publish`].
    pub fn open(&self) -> Result<OpenOutput<'_>> {
        let sink = self.open_sink().with_context(|| self.writing())?;
        Ok(OpenOutput { output: self, sink })
    }

    fn open_sink(&self) -> io::Result<Sink> {
        match &self.found {
            Found::Nothing => Ok(Sink::Draft(create_draft(&self.path)?)),
            Found::EarlierOutput(permissions) => {
                let draft = create_draft(&self.path)?;
                // Some file systems have no permissions, so a refusal is no failure.
                let _ = draft.as_file().set_permissions(permissions.clone());
                Ok(Sink::Draft(draft))
            }
            Found::Receiver(checked) => {
                let file = File::options().append(true).open(&self.path)?;
                let opened = file.metadata()?;
                if opened.dev() != checked.dev() || opened.ino() != checked.ino() {
                    return Err(io::Error::other("another file has taken its place"));
                }
                Ok(Sink::InPlace(file))
            }
        }
    }

    fn writing(&self) -> String {
        format!("write {}", self.path.display())
    }
}

enum Sink {
    Draft(NamedTempFile),
    InPlace(File),
}

/// An output that is being written. Dropping it removes its draft.
pub struct OpenOutput<'a> {
    output: &'a Output,
    sink: Sink,
}

impl OpenOutput<'_> {
    pub fn file(&self) -> &File {
        match &self.sink {
            Sink::Draft(draft) => draft.as_file(),
            Sink::InPlace(file) => file,
        }
    }

    fn fill(&self, content: &[u8]) -> io::Result<()> {
        self.file().write_all(content)?;
        if let Sink::Draft(draft) = &self.sink {
            draft.as_file().sync_all()?;
        }
        Ok(())
    }

    /// Gives the file its name. Whoever else has it open can go on writing.
    pub fn publish(self) -> Result<()> {
        let Sink::Draft(draft) = self.sink else {
            return Ok(());
        };
        let output = self.output;
        let renamed = if output.replaces() {
            draft.persist(&output.path)
        } else {
            draft.persist_noclobber(&output.path)
        };
        renamed.with_context(|| output.writing())?;
        Ok(())
    }
}

fn examine(path: &Path, kind: Kind) -> Result<Found> {
    let name = path.display();
    let refusal = |why: &str| BadInput(format!("{name} {why}; choose another name, or move it"));
    let entry = match path.symlink_metadata() {
        Ok(entry) => entry,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
        Err(error) => return Err(error).with_context(|| format!("write {name}")),
    };
    if let Ok(target) = path.metadata()
        && is_stream(path, &target)
    {
        return Ok(Found::Receiver(target));
    }
    if entry.is_symlink() {
        bail!(refusal("is a symbolic link"));
    }
    if !entry.is_file() {
        bail!(refusal("is not an ordinary file"));
    }
    let Ok(start) = read_start(path) else {
        bail!(refusal("exists already, and cannot be read"));
    };
    if start.is_empty() {
        return Ok(Found::Receiver(entry));
    }
    if !kind.is_start_of_one(&start) {
        bail!(refusal(kind.refusal()));
    }
    if entry.permissions().readonly() {
        bail!(refusal("is read-only"));
    }
    let permissions = Permissions::from_mode(entry.mode() & ACCESS_BITS);
    Ok(Found::EarlierOutput(permissions))
}

/// Whether `path` leads to a pipe, a device such as `/dev/null`, or a file that the shell has
/// opened for this output, as with `-o /dev/fd/3 3>file`.
fn is_stream(path: &Path, target: &Metadata) -> bool {
    let file_type = target.file_type();
    if file_type.is_fifo() || file_type.is_char_device() || path == Path::new("/dev/stderr") {
        return true;
    }
    let mut folders = DESCRIPTOR_FOLDERS.iter().map(Path::new);
    let is_descriptor = folders.any(|folder| path.parent() == Some(folder));
    is_descriptor && target.is_file() && target.len() == 0
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?
        .take(START_BYTES)
        .read_to_end(&mut start)?;
    Ok(start)
}
