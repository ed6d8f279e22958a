//! Error messages (section 5.4.4). There are fewer codes than in 1.3, and most have other numbers.

use bytes::BufMut;

use super::wire::{self, Outgoing};
use crate::codec::Codec;
use crate::{ErrorCode, Refusal};

const QUOTED_BYTES: usize = 64;

const BAD_REQUEST: u16 = 1;
const BAD_ACTION: u16 = 2;
const FLOW_MOD_FAILED: u16 = 3;
const PORT_MOD_FAILED: u16 = 4;
const QUEUE_OP_FAILED: u16 = 5;

const NOT_PERMITTED: ErrorCode = ErrorCode(BAD_REQUEST, 5);
const BAD_ARGUMENT: ErrorCode = ErrorCode(BAD_ACTION, 5);
const UNSUPPORTED_RULE: ErrorCode = ErrorCode(FLOW_MOD_FAILED, 5);

/// The error that answers `request`. That versions do not agree is told in words.
pub(super) fn error_for(request: &[u8], refusal: &Refusal) -> Outgoing {
    let data = if refusal.code == ErrorCode::HELLO_INCOMPATIBLE {
        refusal.detail.as_bytes()
    } else {
        &request[..request.len().min(QUOTED_BYTES)]
    };
    Outgoing::new(wire::ERROR, |out| {
        nearest_code(refusal.code).emit(out);
        out.put_slice(data);
    })
}

fn nearest_code(code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::FLOW_TABLE_FULL => ErrorCode(FLOW_MOD_FAILED, 0),
        ErrorCode::FLOW_OVERLAP => ErrorCode(FLOW_MOD_FAILED, 1),
        ErrorCode::FLOW_BAD_COMMAND => ErrorCode(FLOW_MOD_FAILED, 4),
        ErrorCode::FLOW_BAD_FLAGS | ErrorCode::MATCH_BAD_VALUE => UNSUPPORTED_RULE,
        ErrorCode::PORT_UNKNOWN => ErrorCode(PORT_MOD_FAILED, 0),
        ErrorCode::PORT_BAD_ADDRESS => ErrorCode(PORT_MOD_FAILED, 1),
        ErrorCode::QUEUE_BAD_PORT => ErrorCode(QUEUE_OP_FAILED, 0),
        ErrorCode::QUEUE_UNKNOWN => ErrorCode(QUEUE_OP_FAILED, 1),
        // The first nine codes of these types are the same in both versions.
        ErrorCode::HELLO_INCOMPATIBLE | ErrorCode(BAD_REQUEST | BAD_ACTION, 0..=8) => code,
        ErrorCode(BAD_ACTION, _) => BAD_ARGUMENT,
        _ => NOT_PERMITTED,
    }
}
