//! The queues of a port (section 7.2.2), and their statistics (section 7.3.5.8).

use std::time::Duration;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, put_padding, put_sized};
use crate::layout::layout;
use crate::{ErrorCode, PortNo};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    pub id: u32,
    pub port: PortNo,
    /// The properties are not parsed, but kept as they stand on the wire.
    pub properties: Vec<u8>,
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
            out.put_slice(&self.properties);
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
