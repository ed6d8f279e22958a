//! Reads and writes the big-endian numbers in a frame, which may be cut short anywhere.

pub(crate) fn read_u16(bytes: &[u8], at: usize) -> Option<u16> {
    let word = bytes.get(at..)?.first_chunk()?;
    Some(u16::from_be_bytes(*word))
}

/// Writes nothing if `bytes` end too soon.
pub(crate) fn write_u16(bytes: &mut [u8], at: usize, value: u16) {
    if let Some(word) = bytes.get_mut(at..at + 2) {
        word.copy_from_slice(&value.to_be_bytes());
    }
}

/// The number that up to sixteen bytes make together.
pub(crate) fn to_number(bytes: &[u8]) -> u128 {
    let mut number = 0;
    for &byte in bytes {
        number = number << 8 | u128::from(byte);
    }
    number
}
