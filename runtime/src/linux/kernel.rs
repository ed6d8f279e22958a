//! Which kernel this is, and what it offers.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

pub const TUN: &str = "/dev/net/tun";

/// As `uname -r` prints it.
pub fn release() -> Result<String> {
    let system = nix::sys::utsname::uname()?;
    Ok(system.release().to_string_lossy().into())
}

/// The first two numbers of a release.
pub fn version(release: &str) -> [u32; 2] {
    let mut numbers = release
        .split(['.', '-', '+'])
        .map_while(|part| part.parse().ok());
    let major = numbers.next().unwrap_or(0);
    let minor = numbers.next().unwrap_or(0);
    [major, minor]
}

/// Whether it is loaded now.
pub fn has_module(name: &str) -> bool {
    Path::new("/sys/module").join(name).exists()
}

/// Tries the file through which a program makes tap devices.
pub fn open_tun() -> Result<()> {
    let file = File::options().read(true).write(true).open(TUN);
    file.map(drop).with_context(|| format!("open {TUN}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_is_read_whatever_follows_it() {
        let releases = [
            "6.1.0-53-amd64",
            "6.12-rc1",
            "5.15.167.4-microsoft-standard-WSL2",
            "",
        ];
        assert_eq!(
            releases.map(super::version),
            [[6, 1], [6, 12], [5, 15], [0, 0]]
        );
    }
}
