//! A whole message, with the header that all messages share (section 7.1).
//!
//! The header has the version (1 byte), the type (1), the length (2) and the transaction id (4).

use bytes::{Buf, BufMut};

use crate::codec::{Reader, put_sized};
use crate::message::{EXPERIMENTER, HELLO};
use crate::{ErrorCode, ErrorMessage, Message, Refusal, VERSION};

pub(crate) const HEADER_BYTES: usize = 8;
const LENGTH_OFFSET: usize = 2;
const XID_OFFSET: usize = 4;

/// How much of a request an error message quotes.
const QUOTED_BYTES: usize = 64;

/// A message with its transaction id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The transaction id. A reply has the same one as its request.
    pub xid: u32,
    pub message: Message,
}

impl Envelope {
    /// Parses exactly one message.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let mut reader = Reader::new(bytes, ErrorCode::BAD_LENGTH);
        let version: u8 = reader.read()?;
        let kind: u8 = reader.read()?;
        let mut body = reader.take_sized(LENGTH_OFFSET, ErrorCode::BAD_LENGTH)?;
        reader.finish()?;
        let xid = body.read()?;

        // A hello may be of any version, since it is how the two ends agree on one.
        if version != VERSION && kind != HELLO {
            return ErrorCode::BAD_VERSION.refuse(format!("wire version {version} is not 1.3"));
        }
        if kind == EXPERIMENTER {
            return ErrorCode::BAD_EXPERIMENTER.refuse("no extension is supported");
        }
        let Some(mut message) = Message::parse_body(kind, &mut body)? else {
            return ErrorCode::BAD_TYPE.refuse(format!("message type {kind} is undefined"));
        };
        body.finish()?;

        if let Message::Hello(hello) = &mut message {
            hello.fall_back_on(version);
        }
        Ok(Self { xid, message })
    }

    /// Appends the message to `out`, unless it exceeds the 64 KiB that a header can describe.
    pub fn emit(&self, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let start = out.len();
        out.put_u8(VERSION);
        out.put_u8(self.message.kind());
        put_sized(out, LENGTH_OFFSET, |out| {
            out.put_u32(self.xid);
            self.message.emit_body(out);
        });

        let length = out.len() - start;
        if length > usize::from(u16::MAX) {
            out.truncate(start);
            return ErrorCode::BAD_LENGTH
                .refuse(format!("a message of {length} bytes is too long"));
        }
        Ok(())
    }

    /// The error message that answers the raw `request`. It quotes the request's first 64 bytes.
    pub fn error_for(request: &[u8], code: ErrorCode) -> Self {
        let xid = match request.get(XID_OFFSET..HEADER_BYTES) {
            Some(mut xid_bytes) => xid_bytes.get_u32(),
            None => 0,
        };
        let quoted = request.len().min(QUOTED_BYTES);
        let data = request[..quoted].to_vec();
        Self {
            xid,
            message: Message::Error(ErrorMessage { code, data }),
        }
    }
}
