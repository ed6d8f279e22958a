//! The first message from each end of a channel, by which they agree on a version (section 6.3.1).

use bytes::BufMut;

use crate::ErrorCode;
use crate::codec::{
    Codec, Parsed, Reader, TYPE_AND_LENGTH_BYTES, TYPE_BYTES, padding_after, put_sized,
};

/// The number that stands for OpenFlow 1.3 on the wire.
pub const VERSION: u8 = 4;

/// The type of the element of a hello that lists versions.
const VERSION_BITMAP: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    /// A bit for each version that the sender speaks, if it says.
    pub versions: Option<u32>,
}

impl Hello {
    pub const OURS: Self = Self {
        versions: Some(1 << VERSION),
    };

    /// Whether the sender and we can agree on OpenFlow 1.3.
    pub fn is_compatible(self) -> bool {
        match self.versions {
            Some(versions) => versions & (1 << VERSION) != 0,
            None => true,
        }
    }

    /// Without a bitmap, two ends settle on the lower of the versions in their headers. So a sender
    /// whose header is older than 1.3 counts as speaking that version alone.
    pub(crate) fn fall_back_on(&mut self, header_version: u8) {
        if self.versions.is_none() && header_version < VERSION {
            self.versions = Some(1 << header_version);
        }
    }
}

impl Codec for Hello {
    /// A hello is never refused: elements that are unknown or damaged are passed over.
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let versions = find_version_bitmap(reader.take_rest()).ok();
        Ok(Self { versions })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        if let Some(versions) = self.versions {
            out.put_u16(VERSION_BITMAP);
            put_sized(out, TYPE_BYTES, |out| out.put_u32(versions));
        }
    }
}

/// Fails if the elements end, or are damaged, before a bitmap is found.
fn find_version_bitmap(elements: &[u8]) -> Parsed<u32> {
    let mut reader = Reader::new(elements, ErrorCode::BAD_LENGTH);
    loop {
        let kind: u16 = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::BAD_LENGTH)?;
        if kind == VERSION_BITMAP {
            return body.read();
        }
        reader.skip(padding_after(TYPE_AND_LENGTH_BYTES + body.remaining()))?;
    }
}
