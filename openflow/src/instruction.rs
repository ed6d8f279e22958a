//! What a rule does with the packets that it matches (section 7.2.4).

use bytes::BufMut;

use crate::codec::{Codec, EXPERIMENTER_TYPE, Parsed, Reader, TYPE_BYTES, put_padding, put_sized};
use crate::layout::{layout, variant_layouts};
use crate::{Action, ErrorCode, MeterId};

// These are the type numbers of the instructions.
pub(crate) const GOTO_TABLE: u16 = 1;
pub(crate) const WRITE_METADATA: u16 = 2;
const WRITE_ACTIONS: u16 = 3;
const APPLY_ACTIONS: u16 = 4;
const CLEAR_ACTIONS: u16 = 5;
pub(crate) const METER: u16 = 6;

/// A value, of which only the bits of `mask` count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaskedBits {
    pub value: u64,
    pub mask: u64,
}
layout!(MaskedBits { value, mask });

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instruction {
    GotoTable(u8),
    WriteMetadata(MaskedBits),
    /// These actions join the packet's action set, which is carried out after the last table.
    WriteActions(Vec<Action>),
    /// These actions are carried out at once.
    ApplyActions(Vec<Action>),
    /// The packet's action set is emptied.
    ClearActions,
    Meter(MeterId),
}

variant_layouts!(Instruction: u16 {
    GOTO_TABLE => GotoTable(table) + pad(3),
    WRITE_METADATA => WriteMetadata(bits),
    WRITE_ACTIONS => WriteActions(actions),
    APPLY_ACTIONS => ApplyActions(actions),
    CLEAR_ACTIONS => ClearActions + pad(4),
    METER => Meter(meter),
});

impl Instruction {
    pub fn actions(&self) -> &[Action] {
        match self {
            Self::WriteActions(actions) | Self::ApplyActions(actions) => actions,
            _ => &[],
        }
    }

    /// The instruction's place in the order in which a rule's instructions are carried out,
    /// whichever order they were given in (section 5.9).
    pub fn execution_order(&self) -> u8 {
        match self {
            Self::Meter(_) => 0,
            Self::ApplyActions(_) => 1,
            Self::ClearActions => 2,
            Self::WriteActions(_) => 3,
            Self::WriteMetadata(_) => 4,
            Self::GotoTable(_) => 5,
        }
    }

    /// A phrase for each thing that the instruction does. The caller words the actions.
    pub fn describe(&self, describe_action: impl Fn(&Action) -> String) -> Vec<String> {
        let actions: Vec<_> = self.actions().iter().map(describe_action).collect();
        match self {
            Self::ApplyActions(_) => actions,
            Self::GotoTable(table) => vec![format!("goto_table:{table}")],
            Self::WriteMetadata(MaskedBits { value, mask }) => {
                vec![format!("write_metadata:{value:#x}/{mask:#x}")]
            }
            Self::WriteActions(_) => vec![format!("write_actions({})", actions.join(","))],
            Self::ClearActions => vec!["clear_actions".into()],
            Self::Meter(meter) => vec![format!("meter:{}", meter.0)],
        }
    }
}

/// Some instructions have padding between header and body, which aligns the body to eight bytes.
fn padding_before_body(kind: u16) -> usize {
    match kind {
        WRITE_METADATA | WRITE_ACTIONS | APPLY_ACTIONS => 4,
        _ => 0,
    }
}

impl Codec for Instruction {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind: u16 = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::INSTRUCTION_BAD_LENGTH)?;
        if kind == EXPERIMENTER_TYPE {
            return ErrorCode::INSTRUCTION_BAD_EXPERIMENTER.refuse("no extension is supported");
        }
        body.skip(padding_before_body(kind))?;
        let Some(instruction) = Self::parse_body(kind, &mut body)? else {
            return ErrorCode::INSTRUCTION_UNKNOWN
                .refuse(format!("instruction {kind} is undefined"));
        };
        body.finish()?;
        Ok(instruction)
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.kind());
        put_sized(out, TYPE_BYTES, |out| {
            put_padding(out, padding_before_body(self.kind()));
            self.emit_body(out);
        });
    }
}
