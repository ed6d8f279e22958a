//! Changes of rules (section 5.3.3), in the form of 1.0 and in that of Open vSwitch.

use super::session::{Extensions, Switch, ask};
use super::{actions, matching, nicira, ports};
use crate::codec::{Parsed, Reader};
use crate::{
    ErrorCode, FlowCommand, FlowFilter, FlowMod, Match, MultipartReply, MultipartRequest, PortNo,
};

/// The flag of a rule for the emergency table, which the switch does not have.
const EMERGENCY: u16 = 1 << 2;
/// With this in place of a cookie, a modified rule keeps its own.
const NO_COOKIE: u64 = u64::MAX;

pub(super) fn read_plain(reader: &mut Reader, extensions: Extensions) -> Parsed<FlowMod> {
    let read_match = matching::read(reader)?;
    let mut change = read_settings(reader, extensions)?;
    change.filter.matching = read_match.matching;
    change.instructions = actions::read_instructions(reader.take_rest())?;
    if read_match.has_no_wildcard {
        change.priority = u16::MAX;
    }
    Ok(change)
}

pub(super) fn read_extended(reader: &mut Reader, extensions: Extensions) -> Parsed<FlowMod> {
    let mut change = read_settings(reader, extensions)?;
    let match_length = reader.read()?;
    reader.skip(6)?;
    let filter = nicira::read_filter(reader, match_length)?;
    change.filter.matching = filter.matching;
    if filter.cookie_mask != 0 {
        if change.command == FlowCommand::Add {
            return ErrorCode::FLOW_BAD_FLAGS.refuse("a new rule's cookie takes no mask");
        }
        change.filter.cookie = filter.cookie;
        change.filter.cookie_mask = filter.cookie_mask;
    }
    change.instructions = actions::read_instructions(reader.take_rest())?;
    Ok(change)
}

/// Reads the part from the cookie to the flags, which both forms have.
fn read_settings(reader: &mut Reader, extensions: Extensions) -> Parsed<FlowMod> {
    let cookie = reader.read()?;
    let table = reader.read()?;
    let mut change = FlowMod::new(reader.read()?, 0, Match::any());
    change.idle_timeout = reader.read()?;
    change.hard_timeout = reader.read()?;
    change.priority = reader.read()?;
    change.buffer = reader.read()?;
    change.filter.out_port = ports::read_number(reader)?;
    change.flags = reader.read()?;
    if change.flags & EMERGENCY != 0 {
        return ErrorCode::FLOW_TABLE_FULL.refuse("there is no emergency table");
    }

    change.filter.cookie = cookie;
    change.filter.table = if extensions.names_tables {
        table
    } else {
        FlowFilter::ALL_TABLES
    };
    if matches!(
        change.command,
        FlowCommand::Modify | FlowCommand::ModifyStrict
    ) {
        change.new_cookie = Some(cookie).filter(|&it| it != NO_COOKIE);
    }
    Ok(change)
}

/// The changes of 1.3 that do the same. That version can only delete in all tables at once.
pub(super) fn translate(change: FlowMod, switch: Switch) -> Parsed<Vec<FlowMod>> {
    match change.command {
        FlowCommand::Add => return Ok(vec![as_addition(change)]),
        FlowCommand::Delete | FlowCommand::DeleteStrict => return Ok(vec![change]),
        FlowCommand::Modify | FlowCommand::ModifyStrict => {}
    }
    let tables = tables_modified_by(&change, switch)?;
    // A command to modify adds its rule if it finds none (section 4.6).
    if tables.is_empty() && change.filter.cookie_mask == 0 {
        return Ok(vec![as_addition(change)]);
    }
    let mut changes = Vec::new();
    for table in tables {
        let mut in_table = change.clone();
        in_table.filter.table = table;
        changes.push(in_table);
    }
    Ok(changes)
}

fn as_addition(mut change: FlowMod) -> FlowMod {
    change.command = FlowCommand::Add;
    change.flags |= FlowMod::RESET_COUNTS;
    if change.filter.table == FlowFilter::ALL_TABLES {
        change.filter.table = 0;
    }
    change
}

fn tables_modified_by(change: &FlowMod, switch: Switch) -> Parsed<Vec<u8>> {
    let filter = FlowFilter {
        // Only deletions are filtered by where a rule sends.
        out_port: PortNo::ANY,
        ..change.filter.clone()
    };
    let mut tables = Vec::new();
    for page in ask(MultipartRequest::Flows(filter), switch)? {
        let MultipartReply::Flows(rules) = page else {
            continue;
        };
        for rule in rules {
            let is_same =
                rule.priority == change.priority && rule.matching == change.filter.matching;
            let is_modified = is_same || change.command == FlowCommand::Modify;
            if is_modified && !tables.contains(&rule.table) {
                tables.push(rule.table);
            }
        }
    }
    Ok(tables)
}
