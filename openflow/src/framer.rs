//! Cuts the byte stream of a channel into messages.

use bytes::{Bytes, BytesMut};

use crate::{ErrorCode, Refusal};

const HEADER_BYTES: usize = 8;

#[derive(Debug, Default)]
pub struct Framer(BytesMut);

impl Framer {
    pub fn push(&mut self, received: &[u8]) {
        self.0.extend_from_slice(received);
    }

    /// The bytes of the next whole message. After an error the stream cannot be resynchronised.
    pub fn pop(&mut self) -> Result<Option<Bytes>, Refusal> {
        let Some(&[_, _, high, low]) = self.0.first_chunk() else {
            return Ok(None);
        };
        let length = usize::from(u16::from_be_bytes([high, low]));
        if length < HEADER_BYTES {
            return ErrorCode::BAD_LENGTH
                .refuse(format!("a message cannot be {length} bytes long"));
        }
        Ok((self.0.len() >= length).then(|| self.0.split_to(length).freeze()))
    }
}
