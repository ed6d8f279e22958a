//! Flow tables' settings (section 7.3.3), statistics (7.3.5.4) and features (7.3.5.5).

use bytes::BufMut;

use crate::codec::{
    Codec, Parsed, Reader, TYPE_AND_LENGTH_BYTES, TYPE_BYTES, padding_after, put_padding,
    put_sized, put_text,
};
use crate::layout::layout;
use crate::{Action, ErrorCode, Field, instruction};

const NAME_BYTES: usize = 32;

/// A request to change a table's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableMod {
    pub table: u8,
    pub config: u32,
}
layout!(TableMod { table + pad(3), config });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableStats {
    pub table: u8,
    pub entries: u32,
    pub lookups: u64,
    pub matches: u64,
}
layout!(TableStats { table + pad(3), entries, lookups, matches });

/// One list of what a table can do, as the bytes of its entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableProperty {
    pub kind: u16,
    pub entries: Vec<u8>,
}

impl TableProperty {
    // Each of these type numbers is followed by an odd one, for the same list of the table-miss
    // rule. A switch may leave that list out where the two do not differ.
    const INSTRUCTIONS: u16 = 0;
    const NEXT_TABLES: u16 = 2;
    const WRITE_ACTIONS: u16 = 4;
    const APPLY_ACTIONS: u16 = 6;
    const MATCH: u16 = 8;
    const WILDCARDS: u16 = 10;
    const WRITE_SET_FIELD: u16 = 12;
    const APPLY_SET_FIELD: u16 = 14;

    fn new(kind: u16, entries: Vec<u8>) -> Self {
        Self { kind, entries }
    }
}

impl Codec for TableProperty {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind = reader.read()?;
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::BAD_LENGTH)?;
        let entries: Vec<u8> = body.read()?;
        reader.skip(padding_after(TYPE_AND_LENGTH_BYTES + entries.len()))?;
        Ok(Self { kind, entries })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.kind);
        put_sized(out, TYPE_BYTES, |out| out.put_slice(&self.entries));
        let length = TYPE_AND_LENGTH_BYTES + self.entries.len();
        put_padding(out, padding_after(length));
    }
}

/// What one table can match and do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableFeatures {
    pub table: u8,
    pub name: String,
    pub metadata_match: u64,
    pub metadata_write: u64,
    pub config: u32,
    pub max_entries: u32,
    pub properties: Vec<TableProperty>,
}

impl TableFeatures {
    /// The features of a table that takes every instruction, action and field of this crate, in a
    /// switch that has `table_count` tables.
    pub fn unrestricted(table: u8, table_count: u8, max_entries: u32) -> Self {
        let later_tables = (table + 1..table_count).collect();
        let is_last_table = table + 1 == table_count;
        let actions = action_ids();
        let settable_fields = settable_field_ids();
        let properties = vec![
            TableProperty::new(TableProperty::INSTRUCTIONS, instruction_ids(is_last_table)),
            TableProperty::new(TableProperty::NEXT_TABLES, later_tables),
            TableProperty::new(TableProperty::WRITE_ACTIONS, actions.clone()),
            TableProperty::new(TableProperty::APPLY_ACTIONS, actions),
            TableProperty::new(TableProperty::MATCH, match_field_ids()),
            TableProperty::new(TableProperty::WILDCARDS, wildcard_field_ids()),
            TableProperty::new(TableProperty::WRITE_SET_FIELD, settable_fields.clone()),
            TableProperty::new(TableProperty::APPLY_SET_FIELD, settable_fields),
        ];
        Self {
            table,
            name: String::new(),
            metadata_match: u64::MAX,
            metadata_write: u64::MAX,
            config: 0,
            max_entries,
            properties,
        }
    }
}

impl Codec for TableFeatures {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let mut body = reader.take_sized(0, ErrorCode::BAD_LENGTH)?;
        let table = body.read()?;
        body.skip(5)?;
        let name = body.read_text(NAME_BYTES)?;
        let metadata_match = body.read()?;
        let metadata_write = body.read()?;
        let config = body.read()?;
        let max_entries = body.read()?;
        let properties = body.read()?;
        Ok(Self {
            table,
            name,
            metadata_match,
            metadata_write,
            config,
            max_entries,
            properties,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        put_sized(out, 0, |out| {
            self.table.emit(out);
            put_padding(out, 5);
            put_text(out, &self.name, NAME_BYTES);
            self.metadata_match.emit(out);
            self.metadata_write.emit(out);
            self.config.emit(out);
            self.max_entries.emit(out);
            self.properties.emit(out);
        });
    }
}

/// A table takes every instruction, except that the last one has no table to go to.
fn instruction_ids(is_last_table: bool) -> Vec<u8> {
    let mut ids = Vec::new();
    if !is_last_table {
        put_id(&mut ids, instruction::GOTO_TABLE);
    }
    for kind in instruction::WRITE_METADATA..=instruction::METER {
        put_id(&mut ids, kind);
    }
    ids
}

fn action_ids() -> Vec<u8> {
    let mut ids = Vec::new();
    for kind in 0..u32::BITS {
        if Action::TYPE_BITMAP & (1 << kind) != 0 {
            put_id(&mut ids, kind as u16);
        }
    }
    ids
}

/// An instruction or an action is listed as its header alone: a type, and the header's length.
fn put_id(out: &mut Vec<u8>, kind: u16) {
    out.put_u16(kind);
    out.put_u16(TYPE_AND_LENGTH_BYTES as u16);
}

/// The fields that a rule can match. Each one's header says whether it may have a mask.
fn match_field_ids() -> Vec<u8> {
    let mut ids = Vec::new();
    for field in Field::ALL {
        ids.put_u32(field.header(field.info().maskable));
    }
    ids
}

/// The fields that a rule can leave out, which are all of them.
fn wildcard_field_ids() -> Vec<u8> {
    let mut ids = Vec::new();
    for field in Field::ALL {
        ids.put_u32(field.header(false));
    }
    ids
}

fn settable_field_ids() -> Vec<u8> {
    let mut ids = Vec::new();
    for field in Field::ALL {
        if field.is_settable() {
            ids.put_u32(field.header(false));
        }
    }
    ids
}
