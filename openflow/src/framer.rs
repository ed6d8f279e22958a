//! Cuts the byte stream of a channel into messages, by the length in each one's header.

use bytes::{Bytes, BytesMut};

use crate::envelope::HEADER_BYTES;
use crate::{ErrorCode, Refusal};

/// Holds the bytes that have been received until they make a whole message.
#[derive(Debug, Default)]
pub struct Framer {
    buffer: BytesMut,
}

impl Framer {
    pub fn push(&mut self, received: &[u8]) {
        self.buffer.extend_from_slice(received);
    }

    /// Takes the bytes of the next message, if all of them have arrived. After an error the stream
    /// is of no more use, since nothing tells where the next message begins.
    pub fn pop(&mut self) -> Result<Option<Bytes>, Refusal> {
        let Some(&[_version, _kind, length_high, length_low]) = self.buffer.first_chunk() else {
            return Ok(None);
        };
        let length = usize::from(u16::from_be_bytes([length_high, length_low]));
        if length < HEADER_BYTES {
            return ErrorCode::BAD_LENGTH
                .refuse(format!("a message cannot be {length} bytes long"));
        }
        if self.buffer.len() < length {
            return Ok(None);
        }
        Ok(Some(self.buffer.split_to(length).freeze()))
    }
}
