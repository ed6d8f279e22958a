//! Big-endian reading that fails instead of panicking, and length fields written after the fact.

use std::time::Duration;

use bytes::BufMut;

use crate::{ErrorCode, Refusal};

pub(crate) type Parsed<T> = Result<T, Refusal>;

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// What running out of bytes means in the structure being read.
    when_short: ErrorCode,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], when_short: ErrorCode) -> Self {
        Self { rest: bytes, when_short }
    }

    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(count) else {
            return self
                .when_short
                .refuse(format!("{} bytes are missing", count - self.rest.len()));
        };
        self.rest = rest;
        Ok(taken)
    }

    pub fn skip(&mut self, count: usize) -> Parsed<()> {
        self.take(count).map(drop)
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.rest)
    }

    /// Reads a 16-bit length that also counts the `before` bytes ahead of it and itself, and
    /// returns a reader of what remains of that structure.
    pub fn sized(&mut self, before: usize, when_short: ErrorCode) -> Parsed<Reader<'a>> {
        let length = usize::from(self.u16()?);
        match length.checked_sub(before + 2).and_then(|count| self.take(count).ok()) {
            Some(body) => Ok(Reader::new(body, when_short)),
            None => when_short.refuse(format!("a length of {length} does not fit its place")),
        }
    }

    pub fn len(&self) -> usize {
        self.rest.len()
    }

    /// Parses items until no byte is left.
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.rest.is_empty() {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn finish(&self) -> Parsed<()> {
        match self.rest.len() {
            0 => Ok(()),
            extra => self.when_short.refuse(format!("{extra} bytes are left over")),
        }
    }

    pub fn uint(&mut self, width: usize) -> Parsed<u128> {
        Ok(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | u128::from(byte)))
    }

    pub fn u8(&mut self) -> Parsed<u8> {
        Ok(self.uint(1)? as u8)
    }

    pub fn u16(&mut self) -> Parsed<u16> {
        Ok(self.uint(2)? as u16)
    }

    pub fn u32(&mut self) -> Parsed<u32> {
        Ok(self.uint(4)? as u32)
    }

    pub fn u64(&mut self) -> Parsed<u64> {
        Ok(self.uint(8)? as u64)
    }

    pub fn duration(&mut self) -> Parsed<Duration> {
        Ok(Duration::new(self.u32()?.into(), self.u32()?.min(999_999_999)))
    }

    /// A NUL-padded string of fixed width.
    pub fn text(&mut self, width: usize) -> Parsed<String> {
        let bytes = self.take(width)?.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// The value that a protocol number indexes in `values`.
    pub fn one_of<T: Copy>(&mut self, width: usize, values: &[T], bad: ErrorCode) -> Parsed<T> {
        let number = self.uint(width)? as usize;
        values.get(number).map_or_else(|| bad.refuse(format!("{number} is undefined")), |v| Ok(*v))
    }
}

/// The counterpart of [`Reader::sized`]: a length field, then what `body` writes.
pub(crate) fn put_sized(out: &mut Vec<u8>, before: usize, body: impl FnOnce(&mut Vec<u8>)) {
    let field = out.len();
    out.put_u16(0);
    body(out);
    // A structure too long for its field makes the message too long, which `emit` refuses.
    let length = (out.len() - field + before) as u16;
    out[field..field + 2].copy_from_slice(&length.to_be_bytes());
}

pub(crate) fn put_text(out: &mut Vec<u8>, text: &str, width: usize) {
    let kept = &text.as_bytes()[..text.floor_char_boundary(width - 1)];
    out.put_slice(kept);
    out.put_bytes(0, width - kept.len());
}

pub(crate) fn put_duration(out: &mut Vec<u8>, duration: Duration) {
    out.put_u32(duration.as_secs() as u32);
    out.put_u32(duration.subsec_nanos());
}
