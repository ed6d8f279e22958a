//! Messages about flow entries: changing (section 7.3.4.1), listing (7.3.5.2) and losing them (7.4.2).

use std::ops::AddAssign;
use std::time::Duration;

use crate::wire::{Parsed, Reader, Wire, layout, numbered};
use crate::{Action, GroupId, Instruction, Match, MeterId, NO_BUFFER, PortNo};

/// A pair of counters. They wrap, as OpenFlow's do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
}
layout!(Traffic { packets, bytes });

impl Traffic {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            packets: self.packets.wrapping_sub(earlier.packets),
            bytes: self.bytes.wrapping_sub(earlier.bytes),
        }
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Self) {
        self.packets = self.packets.wrapping_add(more.packets);
        self.bytes = self.bytes.wrapping_add(more.bytes);
    }
}

/// Selects flow entries, for a flow-mod or for statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowFilter {
    pub table: u8,
    pub out_port: PortNo,
    pub out_group: GroupId,
    pub cookie: u64,
    pub cookie_mask: u64,
    pub matching: Match,
}

impl FlowFilter {
    pub const ALL_TABLES: u8 = 0xff;

    /// Every entry of every table that `matching` covers.
    pub fn covered_by(matching: Match) -> Self {
        Self {
            table: Self::ALL_TABLES,
            out_port: PortNo::ANY,
            out_group: GroupId::ANY,
            cookie: 0,
            cookie_mask: 0,
            matching,
        }
    }
}

layout!(FlowFilter { table + 3, out_port, out_group + 4, cookie, cookie_mask, matching });

numbered!(FlowCommand: u8, FLOW_BAD_COMMAND { Add, Modify, ModifyStrict, Delete, DeleteStrict });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowMod {
    pub command: FlowCommand,
    /// For `Add`, the new entry's table, cookie and match.
    pub filter: FlowFilter,
    pub priority: u16,
    /// Seconds, or 0 for never.
    pub idle_timeout: u16,
    pub hard_timeout: u16,
    pub buffer: u32,
    pub flags: u16,
    pub instructions: Vec<Instruction>,
}

impl FlowMod {
    pub const SEND_FLOW_REMOVED: u16 = 1;
    pub const CHECK_OVERLAP: u16 = 1 << 1;
    pub const RESET_COUNTS: u16 = 1 << 2;
    pub const DEFINED_FLAGS: u16 = 0x1f;

    /// Adds a permanent entry to table 0.
    pub fn add(priority: u16, matching: Match, actions: Vec<Action>) -> Self {
        let instructions = vec![Instruction::ApplyActions(actions)];
        Self {
            instructions,
            ..Self::new(FlowCommand::Add, priority, matching)
        }
    }

    /// A command on table 0, with no instruction, timeout or flag.
    pub fn new(command: FlowCommand, priority: u16, matching: Match) -> Self {
        Self {
            command,
            filter: FlowFilter {
                table: 0,
                ..FlowFilter::covered_by(matching)
            },
            priority,
            idle_timeout: 0,
            hard_timeout: 0,
            buffer: NO_BUFFER,
            flags: 0,
            instructions: Vec::new(),
        }
    }
}

impl Wire for FlowMod {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let ([cookie, cookie_mask], table, command) = (r.get()?, r.get()?, r.get()?);
        let [idle_timeout, hard_timeout, priority] = r.get()?;
        let (buffer, out_port, out_group, [flags, _]) = (r.get()?, r.get()?, r.get()?, r.get()?);
        let filter = FlowFilter {
            table,
            out_port,
            out_group,
            cookie,
            cookie_mask,
            matching: r.get()?,
        };
        Ok(Self {
            command,
            filter,
            priority,
            idle_timeout,
            hard_timeout,
            buffer,
            flags,
            instructions: r.get()?,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let filter = &self.filter;
        [filter.cookie, filter.cookie_mask].emit(out);
        [filter.table, self.command as u8].emit(out);
        [self.idle_timeout, self.hard_timeout, self.priority].emit(out);
        [self.buffer, filter.out_port.0, filter.out_group.0].emit(out);
        [self.flags, 0].emit(out);
        filter.matching.emit(out);
        self.instructions.emit(out);
    }
}

/// A flow entry and its counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowStats {
    pub table: u8,
    pub age: Duration,
    pub priority: u16,
    pub idle_timeout: u16,
    pub hard_timeout: u16,
    pub flags: u16,
    pub cookie: u64,
    pub traffic: Traffic,
    pub matching: Match,
    pub instructions: Vec<Instruction>,
}

impl FlowStats {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.instructions.iter().flat_map(Instruction::actions)
    }

    pub fn meter(&self) -> Option<MeterId> {
        self.instructions.iter().find_map(|it| {
            if let Instruction::Meter(id) = it {
                Some(*id)
            } else {
                None
            }
        })
    }

    /// What the rule does, with `action` for the words of an action.
    pub fn phrases(&self, action: impl Fn(&Action) -> String) -> Vec<String> {
        self.instructions
            .iter()
            .flat_map(|instruction| instruction.phrases(&action))
            .collect()
    }
}

layout!(FlowStats sized(BAD_LENGTH) + 0 {
    table + 1, age, priority, idle_timeout, hard_timeout, flags + 4, cookie, traffic, matching, instructions,
});

numbered!(RemovalReason: u8, BAD_TYPE { IdleTimeout, HardTimeout, Delete, GroupDelete });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowRemoved {
    pub cookie: u64,
    pub priority: u16,
    pub reason: RemovalReason,
    pub table: u8,
    pub age: Duration,
    pub idle_timeout: u16,
    pub hard_timeout: u16,
    pub traffic: Traffic,
    pub matching: Match,
}
layout!(FlowRemoved {
    cookie,
    priority,
    reason,
    table,
    age,
    idle_timeout,
    hard_timeout,
    traffic,
    matching
});
