//! The kernel's settings. Those under `net/` are of the calling thread's network namespace.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

fn file_of(setting: &str) -> PathBuf {
    Path::new("/proc/sys").join(setting)
}

/// `setting` is a path, such as `net/ipv4/tcp_ecn`.
pub fn set(setting: &str, value: impl ToString) -> io::Result<()> {
    let mut file = File::options().write(true).open(file_of(setting))?;
    file.write_all(value.to_string().as_bytes())
}

/// A folder of settings that is kept open. To find one, the kernel goes through the folders of that
/// name in all namespaces, which in a large lab takes longer than the setting itself.
pub struct Folder {
    path: &'static str,
    file: File,
}

impl Folder {
    pub fn open(path: &'static str) -> io::Result<Self> {
        let file = File::open(file_of(path))?;
        Ok(Self { path, file })
    }

    /// Like [`set`], and quicker for a setting in this folder.
    pub fn set(&self, setting: &str, value: impl ToString) -> io::Result<()> {
        let Ok(inside) = Path::new(setting).strip_prefix(self.path) else {
            return set(setting, value);
        };
        let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&self.file, inside, flags, Mode::empty())?);
        file.write_all(value.to_string().as_bytes())
    }
}

/// The value, with single spaces between its words.
pub fn get(setting: &str) -> io::Result<String> {
    let text = std::fs::read_to_string(file_of(setting))?;
    Ok(Vec::from_iter(text.split_whitespace()).join(" "))
}

/// Like [`set`], for a setting that not every kernel has.
pub fn set_if_there(setting: &str, value: impl ToString) -> io::Result<()> {
    match set(setting, value) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

pub fn exists(setting: &str) -> bool {
    file_of(setting).exists()
}
