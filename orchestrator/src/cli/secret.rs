//! The secret that `controller` and `agent` share.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use testbed_labfile::BadInput;

/// A shorter one could be guessed from one overheard connection.
const LENGTHS: RangeInclusive<usize> = 16..=1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What editors add around the text is not part of the secret.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, BadInput> {
    let mut content = Vec::new();
    let most = 2 * *LENGTHS.end() as u64;
    File::open(path)
        .and_then(|file| file.take(most).read_to_end(&mut content))
        .map_err(|why| BadInput(format!("cannot read {}: {why}", path.display())))?;

    let text = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&content);
    let secret = text.trim_ascii();
    if !LENGTHS.contains(&secret.len()) {
        return Err(BadInput(format!(
            "the secret in {} must have {} to {} bytes; make one with \
             `head -c 24 /dev/urandom | base64`",
            path.display(),
            LENGTHS.start(),
            LENGTHS.end()
        )));
    }
    Ok(secret.into())
}
