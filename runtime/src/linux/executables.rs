//! Whether a preloaded library can reach a program.

use std::fs::{self, File};

use object::{Object, ReadCache};

/// How the files of the C libraries are named.
const LIBC_NAMES: [&str; 4] = ["libc.so", "libc-", "ld-musl", "libuClibc"];

/// Why the file of a running process is out of any preloaded library's reach, if it is.
pub fn why_out_of_reach(pid: i32) -> Option<&'static str> {
    let cache = ReadCache::new(File::open(format!("/proc/{pid}/exe")).ok()?);
    let program = object::File::parse(&cache).ok()?;
    if program.section_by_name(".go.buildinfo").is_some() {
        // Go makes its system calls itself, even where it is linked with libc.
        Some("is written in Go")
    } else if program.section_by_name(".interp").is_none() {
        Some("is linked statically")
    } else {
        None
    }
}

/// Whether the process has loaded the library of this path. `None` if it has ended, or is still
/// loading its libraries.
pub fn has_preloaded(pid: i32, path: &str) -> Option<bool> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    // A file of an overlay may be listed without its folder.
    let (_, name) = path.rsplit_once('/')?;
    is_preloaded_in(&String::from_utf8_lossy(&maps), name)
}

/// The loader maps a preloaded library before libc, so only libc shows that it is not to come.
fn is_preloaded_in(maps: &str, library: &str) -> Option<bool> {
    let mut has_libc = false;
    for name in maps.lines().filter_map(|line| line.rsplit('/').next()) {
        if name.ends_with(library) {
            return Some(true);
        }
        has_libc |= LIBC_NAMES.iter().any(|start| name.starts_with(start));
    }
    has_libc.then_some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_is_still_loading_is_not_judged() {
        let maps_of = |files: &[&str]| {
            let line = |file| format!("7f00-7f10 r--p 00000000 fe:00 12    /usr/lib/{file}\n");
            String::from_iter(files.iter().map(line))
        };
        for (files, verdict) in [
            (&[][..], None),
            (&["ld-linux-x86-64.so.2"], None),
            (&["libc.so.6", "clock.so"], Some(true)),
            (&["libc.so.6"], Some(false)),
            (&["ld-musl-x86_64.so.1"], Some(false)),
        ] {
            assert_eq!(is_preloaded_in(&maps_of(files), "clock.so"), verdict);
        }
    }
}
