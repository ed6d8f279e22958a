//! Reads the text files that a user names: lab files, traces and other tools' topologies.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use testbed_units::Bytes;

/// Reads a UTF-8 file that is no larger than `limit`.
pub(crate) fn read_text(path: &Path, limit: Bytes) -> io::Result<String> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    // One byte more than the limit shows that a file is too large, without reading all of it.
    file.take(limit.0 + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit.0 {
        return Err(io::Error::other(format!("it is over the limit of {limit}")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

/// Some editors put this invisible mark at the start of a file.
pub(crate) fn without_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
