//! What a rule does with the packets that it matches (section 7.2.4).

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, by_kind, layout, put_sized};
use crate::{Action, ErrorCode, MeterId};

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
    WriteActions(Vec<Action>),
    ApplyActions(Vec<Action>),
    ClearActions,
    Meter(MeterId),
}

by_kind!(Instruction: u16 {
    1 => GotoTable(table + 3),
    2 => WriteMetadata(bits),
    3 => WriteActions(actions),
    4 => ApplyActions(actions),
    5 => ClearActions + 4,
    6 => Meter(meter),
});

impl Instruction {
    pub fn actions(&self) -> &[Action] {
        match self {
            Self::WriteActions(actions) | Self::ApplyActions(actions) => actions,
            _ => &[],
        }
    }

    /// A rule's instructions are carried out in this order, whichever they were given in (section 5.9).
    pub fn turn(&self) -> u8 {
        match self {
            Self::Meter(_) => 0,
            Self::ApplyActions(_) => 1,
            Self::ClearActions => 2,
            Self::WriteActions(_) => 3,
            Self::WriteMetadata(_) => 4,
            Self::GotoTable(_) => 5,
        }
    }

    /// A phrase for each thing that it does, with `action` for the words of an action.
    pub fn phrases(&self, action: impl Fn(&Action) -> String) -> Vec<String> {
        let actions: Vec<_> = self.actions().iter().map(action).collect();
        vec![match self {
            Self::ApplyActions(_) => return actions,
            Self::GotoTable(table) => format!("goto_table:{table}"),
            Self::WriteMetadata(MaskedBits { value, mask }) => {
                format!("write_metadata:{value:#x}/{mask:#x}")
            }
            Self::WriteActions(_) => format!("write_actions({})", actions.join(",")),
            Self::ClearActions => "clear_actions".into(),
            Self::Meter(meter) => format!("meter:{}", meter.0),
        }]
    }
}

/// Some bodies are aligned by padding ahead of them.
fn leading_padding(kind: u16) -> usize {
    if (2..=4).contains(&kind) { 4 } else { 0 }
}

impl Wire for Instruction {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let kind = r.get()?;
        let mut body = r.sized(2, ErrorCode::INSTRUCTION_BAD_LENGTH)?;
        body.skip(leading_padding(kind))?;
        match Self::parse_body(kind, &mut body)? {
            Some(instruction) => body.finish().map(|()| instruction),
            None if kind == u16::MAX => {
                ErrorCode::INSTRUCTION_BAD_EXPERIMENTER.refuse("no extension is supported")
            }
            None => {
                ErrorCode::INSTRUCTION_UNKNOWN.refuse(format!("instruction {kind} is undefined"))
            }
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.kind());
        put_sized(out, 2, |out| {
            out.put_bytes(0, leading_padding(self.kind()));
            self.emit_body(out);
        });
    }
}
