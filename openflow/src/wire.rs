//! Big-endian reading that fails instead of panicking, length fields written after the fact, and
//! macros that derive both directions from one statement of a layout.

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
        Self {
            rest: bytes,
            when_short,
        }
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
        let length = usize::from(self.get::<u16>()?);
        match length
            .checked_sub(before + 2)
            .and_then(|count| self.take(count).ok())
        {
            Some(body) => Ok(Reader::new(body, when_short)),
            None => when_short.refuse(format!("a length of {length} does not fit its place")),
        }
    }

    pub fn len(&self) -> usize {
        self.rest.len()
    }

    pub fn get<T: Wire>(&mut self) -> Parsed<T> {
        T::parse(self)
    }

    pub fn finish(&self) -> Parsed<()> {
        match self.rest.len() {
            0 => Ok(()),
            extra => self
                .when_short
                .refuse(format!("{extra} bytes are left over")),
        }
    }

    pub fn uint(&mut self, width: usize) -> Parsed<u128> {
        Ok(self
            .take(width)?
            .iter()
            .fold(0, |value, &byte| value << 8 | u128::from(byte)))
    }

    /// A NUL-padded string of fixed width.
    pub fn text(&mut self, width: usize) -> Parsed<String> {
        let bytes = self
            .take(width)?
            .split(|&byte| byte == 0)
            .next()
            .unwrap_or_default();
        Ok(String::from_utf8_lossy(bytes).into_owned())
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

/// The bytes that fill a structure of `length` up to a multiple of eight.
pub(crate) fn padding(length: usize) -> usize {
    length.next_multiple_of(8) - length
}

pub(crate) trait Wire: Sized {
    fn parse(r: &mut Reader) -> Parsed<Self>;
    fn emit(&self, out: &mut Vec<u8>);
}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl Wire for $kind {
            fn parse(r: &mut Reader) -> Parsed<Self> {
                Ok(r.uint(size_of::<Self>())? as Self)
            }

            fn emit(&self, out: &mut Vec<u8>) {
                out.put_slice(&self.to_be_bytes());
            }
        }
    )*};
}
integers!(u8, u16, u32, u64);

impl Wire for Duration {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        Ok(Self::new(
            r.get::<u32>()?.into(),
            r.get::<u32>()?.min(999_999_999),
        ))
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(self.as_secs() as u32);
        out.put_u32(self.subsec_nanos());
    }
}

/// A list has no count: it runs to the end of the structure that it is in.
impl<T: Wire> Wire for Vec<T> {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        std::iter::from_fn(|| (r.len() > 0).then(|| r.get())).collect()
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.emit(out));
    }
}

impl<T: Wire + Copy + Default, const N: usize> Wire for [T; N] {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = r.get()?;
        }
        Ok(items)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.emit(out));
    }
}

/// Implements [`Wire`] from a struct's fields in their order on the wire. `field + 2` is followed by two
/// bytes of padding, and `field[16]` is text of that width. With `sized`, a length and its padding come first.
macro_rules! layout {
    (@read $r:ident) => { $r.get()? };
    (@read $r:ident $width:literal) => { $r.text($width)? };
    (@write $out:ident $value:expr) => { $crate::wire::Wire::emit($value, $out) };
    (@write $out:ident $value:expr, $width:literal) => { $crate::wire::put_text($out, $value, $width) };
    (@open $r:ident) => {};
    (@open $r:ident $short:ident $gap:literal) => {
        let $r = &mut $r.sized(0, $crate::ErrorCode::$short)?;
        $r.skip($gap)?;
    };
    (@close $out:ident $body:ident) => { $body($out) };
    (@close $out:ident $body:ident $gap:literal) => {
        $crate::wire::put_sized($out, 0, |out| {
            out.extend([0u8; $gap]);
            $body(out);
        })
    };
    ($name:ident $(sized($short:ident) + $gap:literal)? { $($field:tt $([$width:literal])? $(+ $padding:literal)?),* $(,)? }) => {
        impl $crate::wire::Wire for $name {
            fn parse(r: &mut $crate::wire::Reader) -> $crate::wire::Parsed<Self> {
                layout!(@open r $($short $gap)?);
                Ok(Self { $($field: {
                    let value = layout!(@read r $($width)?);
                    $(r.skip($padding)?;)?
                    value
                }),* })
            }

            fn emit(&self, out: &mut Vec<u8>) {
                let body = |out: &mut Vec<u8>| {$(
                    layout!(@write out &self.$field $(, $width)?);
                    $(out.extend([0u8; $padding]);)?
                )*};
                layout!(@close out body $($gap)?);
            }
        }
    };
}
pub(crate) use layout;

/// Declares an enum whose variants are numbered from 0 on the wire. Other numbers are refused with `$bad`.
macro_rules! numbered {
    ($(#[$note:meta])* $name:ident: $width:ty, $bad:ident { $($variant:ident),* }) => {
        $(#[$note])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant),*
        }

        impl $crate::wire::Wire for $name {
            fn parse(r: &mut $crate::wire::Reader) -> $crate::wire::Parsed<Self> {
                let number = r.get::<$width>()? as usize;
                let undefined = || $crate::ErrorCode::$bad.refuse(format!("{number} is undefined"));
                [$(Self::$variant),*].get(number).copied().map_or_else(undefined, Ok)
            }

            fn emit(&self, out: &mut Vec<u8>) {
                $crate::wire::Wire::emit(&(*self as $width), out);
            }
        }
    };
}
pub(crate) use numbered;

/// Gives an enum whose variants have a type number, and at most one value with optional padding, the
/// methods `kind`, `parse_body` and `emit_body`. `parse_body` yields `None` for an unknown number.
macro_rules! by_kind {
    ($name:ident: $width:ty { $($kind:literal => $variant:ident $(($body:ident $(+ $padding:literal)?))? $(+ $only_padding:literal)?),* $(,)? }) => {
        impl $name {
            pub(crate) fn kind(&self) -> $width {
                match self {
                    $(Self::$variant { .. } => $kind),*
                }
            }

            fn parse_body(kind: $width, r: &mut $crate::wire::Reader) -> $crate::wire::Parsed<Option<Self>> {
                Ok(Some(match kind {
                    $($kind => {
                        $(let $body = r.get()?; $(r.skip($padding)?;)?)?
                        $(r.skip($only_padding)?;)?
                        Self::$variant $(($body))?
                    })*
                    _ => return Ok(None),
                }))
            }

            fn emit_body(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($body))? => {
                        $($crate::wire::Wire::emit($body, out); $(out.extend([0u8; $padding]);)?)?
                        $(out.extend([0u8; $only_padding]);)?
                    })*
                }
            }
        }
    };
}
pub(crate) use by_kind;
