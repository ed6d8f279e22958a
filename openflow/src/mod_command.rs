//! The command that group-mod and meter-mod messages have in common.

use bytes::BufMut;

use crate::ErrorCode;
use crate::codec::{Parsed, Reader};

/// What a message does to a group or a meter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModCommand {
    Add = 0,
    Modify = 1,
    Delete = 2,
}

impl ModCommand {
    /// Groups and meters have different errors for an undefined command, so the caller gives it.
    pub(crate) fn parse(reader: &mut Reader, bad_command: ErrorCode) -> Parsed<Self> {
        match reader.read::<u16>()? {
            0 => Ok(Self::Add),
            1 => Ok(Self::Modify),
            2 => Ok(Self::Delete),
            _ => bad_command.refuse("the command is undefined"),
        }
    }

    pub(crate) fn emit(self, out: &mut Vec<u8>) {
        out.put_u16(self as u16);
    }
}
