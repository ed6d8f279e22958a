//! How values become bytes and bytes become values.
//!
//! Every structure of the protocol implements [`Codec`]. Numbers are big-endian. The bytes come
//! from a peer, so [`Reader`] returns a refusal where indexing a slice would panic.

use std::time::Duration;

use bytes::BufMut;

use crate::{ErrorCode, Refusal};

/// Many structures begin with a 16-bit type and a 16-bit length, and the length counts both.
pub(crate) const TYPE_AND_LENGTH_BYTES: usize = TYPE_BYTES + LENGTH_BYTES;
pub(crate) const TYPE_BYTES: usize = 2;
const LENGTH_BYTES: usize = 2;

/// The 16-bit type that marks a vendor's extension.
pub(crate) const EXPERIMENTER_TYPE: u16 = 0xffff;

/// Structures of varying length are padded to a multiple of this many bytes.
const ALIGNMENT: usize = 8;

pub(crate) type Parsed<T> = Result<T, Refusal>;

/// A value that has a form on the wire.
pub(crate) trait Codec: Sized {
    fn parse(reader: &mut Reader) -> Parsed<Self>;

    /// Appends the value's bytes to `out`.
    fn emit(&self, out: &mut Vec<u8>);
}

/// The bytes of one structure that have yet to be read.
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// The error for having too few or too many bytes, which differs from structure to structure.
    length_error: ErrorCode,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], length_error: ErrorCode) -> Self {
        Self {
            rest: bytes,
            length_error,
        }
    }

    /// The number of bytes that are left.
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// Reads one value of whichever type the caller expects.
    pub fn read<T: Codec>(&mut self) -> Parsed<T> {
        T::parse(self)
    }

    /// Reads an unsigned number that is `width` bytes long.
    pub fn read_uint(&mut self, width: usize) -> Parsed<u128> {
        let mut value = 0;
        for &byte in self.take(width)? {
            value = (value << 8) | u128::from(byte);
        }
        Ok(value)
    }

    /// Reads a string that is padded with NULs to `width` bytes.
    pub fn read_text(&mut self, width: usize) -> Parsed<String> {
        let padded = self.take(width)?;
        let end = padded.iter().position(|&byte| byte == 0).unwrap_or(width);
        Ok(String::from_utf8_lossy(&padded[..end]).into_owned())
    }

    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(count) else {
            let missing = count - self.remaining();
            return self
                .length_error
                .refuse(format!("{missing} bytes are missing"));
        };
        self.rest = rest;
        Ok(taken)
    }

    pub fn take_rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.rest)
    }

    /// Reads a structure's 16-bit length, and returns a reader of the rest of that structure.
    ///
    /// The length is that of the whole structure, so it also counts itself and the `length_offset`
    /// bytes that come before it.
    pub fn take_sized(&mut self, length_offset: usize, length_error: ErrorCode) -> Parsed<Self> {
        let length = usize::from(self.read::<u16>()?);
        let already_read = length_offset + LENGTH_BYTES;
        if length < already_read || length > already_read + self.remaining() {
            return length_error.refuse(format!("a length of {length} does not fit its place"));
        }
        let body = self.take(length - already_read)?;
        Ok(Self::new(body, length_error))
    }

    pub fn skip(&mut self, count: usize) -> Parsed<()> {
        self.take(count)?;
        Ok(())
    }

    /// Checks that every byte has been read.
    pub fn finish(&self) -> Parsed<()> {
        let extra = self.remaining();
        if extra > 0 {
            return self
                .length_error
                .refuse(format!("{extra} bytes are left over"));
        }
        Ok(())
    }
}

/// Writes a 16-bit length, and then whatever `put_body` writes. It is the counterpart of
/// [`Reader::take_sized`], and `length_offset` means the same.
pub(crate) fn put_sized(
    out: &mut Vec<u8>,
    length_offset: usize,
    put_body: impl FnOnce(&mut Vec<u8>),
) {
    // The length is known only once the body is written, so a zero holds its place.
    let length_at = out.len();
    out.put_u16(0);
    put_body(out);

    // If the length overflows, the whole message is too long, and `Envelope::emit` refuses it.
    let length = (out.len() - length_at + length_offset) as u16;
    out[length_at..length_at + LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
}

/// Writes `text` in exactly `width` bytes. A long text is cut so that it still ends with a NUL.
pub(crate) fn put_text(out: &mut Vec<u8>, text: &str, width: usize) {
    let end = text.floor_char_boundary(width - 1);
    out.put_slice(&text.as_bytes()[..end]);
    put_padding(out, width - end);
}

pub(crate) fn put_padding(out: &mut Vec<u8>, count: usize) {
    out.put_bytes(0, count);
}

/// How many bytes of padding follow a structure of `length` bytes, so that the next is aligned.
pub(crate) fn padding_after(length: usize) -> usize {
    length.next_multiple_of(ALIGNMENT) - length
}

macro_rules! impl_codec_for_integers {
    ($($integer:ty),*) => {$(
        impl Codec for $integer {
            fn parse(reader: &mut Reader) -> Parsed<Self> {
                Ok(reader.read_uint(size_of::<Self>())? as Self)
            }

            fn emit(&self, out: &mut Vec<u8>) {
                out.put_slice(&self.to_be_bytes());
            }
        }
    )*};
}
impl_codec_for_integers!(u8, u16, u32, u64);

impl Codec for Duration {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        const MAX_NANOSECONDS: u32 = 999_999_999;

        let seconds: u32 = reader.read()?;
        let nanoseconds: u32 = reader.read()?;
        Ok(Self::new(seconds.into(), nanoseconds.min(MAX_NANOSECONDS)))
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(self.as_secs() as u32);
        out.put_u32(self.subsec_nanos());
    }
}

/// A list has no count: it runs to the end of the structure that it is in.
impl<T: Codec> Codec for Vec<T> {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut items = Vec::new();
        while reader.remaining() > 0 {
            items.push(reader.read()?);
        }
        Ok(items)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        for item in self {
            item.emit(out);
        }
    }
}

impl<T: Codec + Copy + Default, const N: usize> Codec for [T; N] {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = reader.read()?;
        }
        Ok(items)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        for item in self {
            item.emit(out);
        }
    }
}
