//! Messages about flow entries: changing (section 7.3.4.1), listing (7.3.5.2) and losing them (7.4.2).

use std::ops::AddAssign;
use std::time::Duration;

use bytes::BufMut;

use crate::wire::{Parsed, Reader, put_duration, put_sized};
use crate::{Action, ErrorCode, GroupId, Instruction, Match, NO_BUFFER, PortNo};

/// A pair of counters. They wrap, as OpenFlow's do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
}

impl Traffic {
    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        Ok(Self { packets: r.u64()?, bytes: r.u64()? })
    }

    pub(crate) fn emit(self, out: &mut Vec<u8>) {
        out.put_u64(self.packets);
        out.put_u64(self.bytes);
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

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let table = r.u8()?;
        r.skip(3)?;
        let (out_port, out_group) = (PortNo(r.u32()?), GroupId(r.u32()?));
        r.skip(4)?;
        let (cookie, cookie_mask) = (r.u64()?, r.u64()?);
        Ok(Self { table, out_port, out_group, cookie, cookie_mask, matching: Match::parse(r)? })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_slice(&[self.table, 0, 0, 0]);
        out.put_u32(self.out_port.0);
        out.put_u32(self.out_group.0);
        out.put_u32(0);
        out.put_u64(self.cookie);
        out.put_u64(self.cookie_mask);
        self.matching.emit(out);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowCommand {
    Add,
    Modify,
    ModifyStrict,
    Delete,
    DeleteStrict,
}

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
        Self { instructions, ..Self::new(FlowCommand::Add, priority, matching) }
    }

    /// A command on table 0, with no instruction, timeout or flag.
    pub fn new(command: FlowCommand, priority: u16, matching: Match) -> Self {
        Self {
            command,
            filter: FlowFilter { table: 0, ..FlowFilter::covered_by(matching) },
            priority,
            idle_timeout: 0,
            hard_timeout: 0,
            buffer: NO_BUFFER,
            flags: 0,
            instructions: Vec::new(),
        }
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        use FlowCommand::*;
        let (cookie, cookie_mask, table) = (r.u64()?, r.u64()?, r.u8()?);
        let commands = [Add, Modify, ModifyStrict, Delete, DeleteStrict];
        let command = r.one_of(1, &commands, ErrorCode::FLOW_BAD_COMMAND)?;
        let (idle_timeout, hard_timeout, priority) = (r.u16()?, r.u16()?, r.u16()?);
        let (buffer, out_port, out_group) = (r.u32()?, PortNo(r.u32()?), GroupId(r.u32()?));
        let flags = r.u16()?;
        r.skip(2)?;
        let matching = Match::parse(r)?;
        Ok(Self {
            command,
            filter: FlowFilter { table, out_port, out_group, cookie, cookie_mask, matching },
            priority,
            idle_timeout,
            hard_timeout,
            buffer,
            flags,
            instructions: r.list(Instruction::parse)?,
        })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u64(self.filter.cookie);
        out.put_u64(self.filter.cookie_mask);
        out.put_slice(&[self.filter.table, self.command as u8]);
        out.put_u16(self.idle_timeout);
        out.put_u16(self.hard_timeout);
        out.put_u16(self.priority);
        out.put_u32(self.buffer);
        out.put_u32(self.filter.out_port.0);
        out.put_u32(self.filter.out_group.0);
        out.put_u16(self.flags);
        out.put_u16(0);
        self.filter.matching.emit(out);
        self.instructions.iter().for_each(|instruction| instruction.emit(out));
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

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let r = &mut r.sized(0, ErrorCode::BAD_LENGTH)?;
        let table = r.u8()?;
        r.skip(1)?;
        let (age, priority) = (r.duration()?, r.u16()?);
        let (idle_timeout, hard_timeout, flags) = (r.u16()?, r.u16()?, r.u16()?);
        r.skip(4)?;
        Ok(Self {
            table,
            age,
            priority,
            idle_timeout,
            hard_timeout,
            flags,
            cookie: r.u64()?,
            traffic: Traffic::parse(r)?,
            matching: Match::parse(r)?,
            instructions: r.list(Instruction::parse)?,
        })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| {
            out.put_slice(&[self.table, 0]);
            put_duration(out, self.age);
            for word in [self.priority, self.idle_timeout, self.hard_timeout, self.flags, 0, 0] {
                out.put_u16(word);
            }
            out.put_u64(self.cookie);
            self.traffic.emit(out);
            self.matching.emit(out);
            self.instructions.iter().for_each(|instruction| instruction.emit(out));
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalReason {
    IdleTimeout,
    HardTimeout,
    Delete,
    GroupDelete,
}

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

impl FlowRemoved {
    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        use RemovalReason::*;
        let reasons = [IdleTimeout, HardTimeout, Delete, GroupDelete];
        Ok(Self {
            cookie: r.u64()?,
            priority: r.u16()?,
            reason: r.one_of(1, &reasons, ErrorCode::BAD_TYPE)?,
            table: r.u8()?,
            age: r.duration()?,
            idle_timeout: r.u16()?,
            hard_timeout: r.u16()?,
            traffic: Traffic::parse(r)?,
            matching: Match::parse(r)?,
        })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u64(self.cookie);
        out.put_u16(self.priority);
        out.put_slice(&[self.reason as u8, self.table]);
        put_duration(out, self.age);
        out.put_u16(self.idle_timeout);
        out.put_u16(self.hard_timeout);
        self.traffic.emit(out);
        self.matching.emit(out);
    }
}
