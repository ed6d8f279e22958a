//! The queues of a port (section 7.2.2), and their statistics (section 7.3.5.8).

use std::time::Duration;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, TYPE_BYTES, put_padding, put_sized};
use crate::layout::layout;
use crate::{ErrorCode, PortNo};

const PROPERTY_MIN_RATE: u16 = 1;
const PROPERTY_MAX_RATE: u16 = 2;

/// A rate is in thousandths of the port's rate, and one above 1,000 is not set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueProperty {
    MinRate(u16),
    MaxRate(u16),
    /// Any other property, with its body as it stands on the wire.
    Other(u16, Vec<u8>),
}

impl Codec for QueueProperty {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::BAD_LENGTH)?;
        body.skip(4)?;
        let property = match kind {
            PROPERTY_MIN_RATE => Self::MinRate(body.read()?),
            PROPERTY_MAX_RATE => Self::MaxRate(body.read()?),
            _ => return Ok(Self::Other(kind, body.read()?)),
        };
        body.skip(6)?;
        body.finish()?;
        Ok(property)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(match self {
            Self::MinRate(_) => PROPERTY_MIN_RATE,
            Self::MaxRate(_) => PROPERTY_MAX_RATE,
            Self::Other(kind, _) => *kind,
        });
        put_sized(out, TYPE_BYTES, |out| {
            put_padding(out, 4);
            match self {
                Self::MinRate(rate) | Self::MaxRate(rate) => {
                    rate.emit(out);
                    put_padding(out, 6);
                }
                Self::Other(_, body) => out.put_slice(body),
            }
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    pub id: u32,
    pub port: PortNo,
    pub properties: Vec<QueueProperty>,
}

impl Queue {
    /// The id and the port come before the length.
    const LENGTH_OFFSET: usize = 8;
}

impl Codec for Queue {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let id = reader.read()?;
        let port = reader.read()?;
        let mut body = reader.take_sized(Self::LENGTH_OFFSET, ErrorCode::BAD_LENGTH)?;
        body.skip(6)?;
        let properties = body.read()?;
        Ok(Self {
            id,
            port,
            properties,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.id.emit(out);
        self.port.emit(out);
        put_sized(out, Self::LENGTH_OFFSET, |out| {
            put_padding(out, 6);
            self.properties.emit(out);
        });
    }
}

/// All the queues of one port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueConfig {
    pub port: PortNo,
    pub queues: Vec<Queue>,
}
layout!(QueueConfig { port + pad(4), queues });

/// Selects queues for statistics. A number whose bits are all set means every port, or every queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueFilter {
    pub port: PortNo,
    pub queue: u32,
}
layout!(QueueFilter { port, queue });

impl QueueFilter {
    pub const ALL_QUEUES: u32 = u32::MAX;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueStats {
    pub port: PortNo,
    pub queue: u32,
    pub bytes: u64,
    pub packets: u64,
    /// How many packets were dropped because the queue was full.
    pub overruns: u64,
    pub age: Duration,
}
layout!(QueueStats {
    port,
    queue,
    bytes,
    packets,
    overruns,
    age
});
