//! Messages about flow entries, which are also called rules: changing them (section 7.3.4.1),
//! listing them (section 7.3.5.2) and telling of their removal (section 7.4.2).

use std::time::Duration;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, put_padding, put_sized};
use crate::layout::layout;
use crate::{Action, ErrorCode, GroupId, Instruction, Match, MeterId, NO_BUFFER, PortNo, Traffic};

/// Selects flow entries, for a flow-mod or for statistics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowFilter {
    pub table: u8,
    /// The entries must send to this port, unless it is [`PortNo::ANY`].
    pub out_port: PortNo,
    /// The entries must send to this group, unless it is [`GroupId::ANY`].
    pub out_group: GroupId,
    pub cookie: u64,
    /// The bits in which an entry's cookie must equal `cookie`.
    pub cookie_mask: u64,
    pub matching: Match,
}
layout!(FlowFilter { table + pad(3), out_port, out_group + pad(4), cookie, cookie_mask, matching });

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

/// What a flow-mod does. A strict command applies only to the entry that has exactly its match and
/// priority. `Modify` and `Delete` apply to every entry that their match covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowCommand {
    Add = 0,
    Modify = 1,
    ModifyStrict = 2,
    Delete = 3,
    DeleteStrict = 4,
}

impl Codec for FlowCommand {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        match reader.read::<u8>()? {
            0 => Ok(Self::Add),
            1 => Ok(Self::Modify),
            2 => Ok(Self::ModifyStrict),
            3 => Ok(Self::Delete),
            4 => Ok(Self::DeleteStrict),
            number => ErrorCode::FLOW_BAD_COMMAND.refuse(format!("{number} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u8(*self as u8);
    }
}

/// A request to add, change or delete flow entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowMod {
    pub command: FlowCommand,
    /// For `Add`, this has the new entry's table, cookie and match.
    pub filter: FlowFilter,
    pub priority: u16,
    /// The entry expires after this many seconds without a packet, or never if it is 0.
    pub idle_timeout: u16,
    /// The entry expires this many seconds after it was added, or never if it is 0.
    pub hard_timeout: u16,
    pub buffer: u32,
    pub flags: u16,
    pub instructions: Vec<Instruction>,
    /// What modified entries get in place of their own. Only OpenFlow 1.0 can say this.
    pub new_cookie: Option<u64>,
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
            new_cookie: None,
        }
    }
}

/// The fields of the filter lie scattered among the others, so [`FlowFilter`]'s layout is not used.
impl Codec for FlowMod {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let cookie = reader.read()?;
        let cookie_mask = reader.read()?;
        let table = reader.read()?;
        let command = reader.read()?;
        let idle_timeout = reader.read()?;
        let hard_timeout = reader.read()?;
        let priority = reader.read()?;
        let buffer = reader.read()?;
        let out_port = reader.read()?;
        let out_group = reader.read()?;
        let flags = reader.read()?;
        reader.skip(2)?;
        let matching = reader.read()?;
        let instructions = reader.read()?;

        let filter = FlowFilter {
            table,
            out_port,
            out_group,
            cookie,
            cookie_mask,
            matching,
        };
        Ok(Self {
            command,
            filter,
            priority,
            idle_timeout,
            hard_timeout,
            buffer,
            flags,
            instructions,
            new_cookie: None,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.filter.cookie.emit(out);
        self.filter.cookie_mask.emit(out);
        self.filter.table.emit(out);
        self.command.emit(out);
        self.idle_timeout.emit(out);
        self.hard_timeout.emit(out);
        self.priority.emit(out);
        self.buffer.emit(out);
        self.filter.out_port.emit(out);
        self.filter.out_group.emit(out);
        self.flags.emit(out);
        put_padding(out, 2);
        self.filter.matching.emit(out);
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

    /// The meter that the rule sends its packets through, if any.
    pub fn meter(&self) -> Option<MeterId> {
        for instruction in &self.instructions {
            if let Instruction::Meter(id) = instruction {
                return Some(*id);
            }
        }
        None
    }

    /// A phrase for each thing that the rule does. The caller words the actions.
    pub fn describe(&self, describe_action: impl Fn(&Action) -> String) -> Vec<String> {
        self.instructions
            .iter()
            .flat_map(|instruction| instruction.describe(&describe_action))
            .collect()
    }
}

impl Codec for FlowStats {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut body = reader.take_sized(0, ErrorCode::BAD_LENGTH)?;
        let table = body.read()?;
        body.skip(1)?;
        let age = body.read()?;
        let priority = body.read()?;
        let idle_timeout = body.read()?;
        let hard_timeout = body.read()?;
        let flags = body.read()?;
        body.skip(4)?;
        let cookie = body.read()?;
        let traffic = body.read()?;
        let matching = body.read()?;
        let instructions = body.read()?;
        Ok(Self {
            table,
            age,
            priority,
            idle_timeout,
            hard_timeout,
            flags,
            cookie,
            traffic,
            matching,
            instructions,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| {
            self.table.emit(out);
            put_padding(out, 1);
            self.age.emit(out);
            self.priority.emit(out);
            self.idle_timeout.emit(out);
            self.hard_timeout.emit(out);
            self.flags.emit(out);
            put_padding(out, 4);
            self.cookie.emit(out);
            self.traffic.emit(out);
            self.matching.emit(out);
            self.instructions.emit(out);
        });
    }
}

/// Why a switch removed a flow entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalReason {
    IdleTimeout = 0,
    HardTimeout = 1,
    Delete = 2,
    GroupDelete = 3,
}

impl Codec for RemovalReason {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        match reader.read::<u8>()? {
            0 => Ok(Self::IdleTimeout),
            1 => Ok(Self::HardTimeout),
            2 => Ok(Self::Delete),
            3 => Ok(Self::GroupDelete),
            number => ErrorCode::BAD_TYPE.refuse(format!("{number} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u8(*self as u8);
    }
}

/// The message by which a switch tells that an entry is gone, with its final counters.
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
