//! Flow tables' settings (section 7.3.3), statistics (7.3.5.4) and features (7.3.5.5).

use bytes::BufMut;

use crate::wire::{Parsed, Reader, Wire, layout, padding, put_sized};
use crate::{Action, ErrorCode, Field};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableMod {
    pub table: u8,
    pub config: u32,
}
layout!(TableMod { table + 3, config });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableStats {
    pub table: u8,
    pub entries: u32,
    pub lookups: u64,
    pub matches: u64,
}
layout!(TableStats { table + 3, entries, lookups, matches });

/// One list of what a table can do, as the bytes of its entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableProperty {
    pub kind: u16,
    pub entries: Vec<u8>,
}

impl Wire for TableProperty {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let (kind, entries): (_, Vec<u8>) = (r.get()?, r.sized(2, ErrorCode::BAD_LENGTH)?.get()?);
        r.skip(padding(entries.len() + 4))?;
        Ok(Self { kind, entries })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u16(self.kind);
        put_sized(out, 2, |out| out.put_slice(&self.entries));
        out.put_bytes(0, padding(self.entries.len() + 4));
    }
}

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
layout!(TableFeatures sized(BAD_LENGTH) + 0 {
    table + 5, name[32], metadata_match, metadata_write, config, max_entries, properties,
});

impl TableFeatures {
    /// Of a table, among `tables`, that takes every instruction, action and field of this crate.
    pub fn unrestricted(table: u8, tables: u8, max_entries: u32) -> Self {
        fn words(words: impl Iterator<Item = u32>) -> Vec<u8> {
            words.flat_map(u32::to_be_bytes).collect()
        }
        let bare = |kind: u32| kind << 16 | 4;
        let actions = words(
            (0..32)
                .filter(|kind| Action::KINDS >> kind & 1 == 1)
                .map(bare),
        );
        let fields = Field::ALL.iter();
        let settable = words(
            fields
                .clone()
                .filter(|field| field.is_settable())
                .map(|field| field.header(false)),
        );
        // The odd kinds, for the table-miss rule, may be left out where they are the same.
        let properties = [
            (0, words((1 + u32::from(table + 1 == tables)..=6).map(bare))),
            (2, (table + 1..tables).collect()),
            (4, actions.clone()),
            (6, actions),
            (
                8,
                words(
                    fields
                        .clone()
                        .map(|field| field.header(field.traits().maskable)),
                ),
            ),
            (10, words(fields.map(|field| field.header(false)))),
            (12, settable.clone()),
            (14, settable),
        ];
        Self {
            table,
            name: String::new(),
            metadata_match: u64::MAX,
            metadata_write: u64::MAX,
            config: 0,
            max_entries,
            properties: properties
                .map(|(kind, entries)| TableProperty { kind, entries })
                .into(),
        }
    }
}
