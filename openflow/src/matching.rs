//! Flow matches (section 7.2.3): the part of a rule that says which packets it applies to.

use std::fmt;

use bytes::BufMut;

use crate::codec::{
    Codec, Parsed, Reader, TYPE_AND_LENGTH_BYTES, TYPE_BYTES, padding_after, put_padding, put_sized,
};
use crate::{Condition, ErrorCode, Field, Refusal};

const MATCH_TYPE_OXM: u16 = 1;

/// Conditions that a packet must all meet. They keep the order that a peer gave them, but that
/// order does not count when two matches are compared.
#[derive(Clone, Debug, Default, Eq)]
pub struct Match(Vec<Condition>);

impl PartialEq for Match {
    fn eq(&self, other: &Self) -> bool {
        self.has_all_conditions_of(other) && other.has_all_conditions_of(self)
    }
}

impl Match {
    /// The match of every packet.
    pub fn any() -> Self {
        Self::default()
    }

    /// Requires `field` to equal `value`, in place of any earlier condition on it.
    pub fn with(self, field: Field, value: impl Into<u128>) -> Self {
        self.with_masked(field, value.into(), u128::MAX)
    }

    /// Is like [`Self::with`], but tests only the bits of `mask`.
    pub fn with_masked(mut self, field: Field, value: u128, mask: u128) -> Self {
        let mask = mask & field.full_mask();
        let value = value & mask;
        self.0.retain(|condition| condition.field != field);
        // An all-zero mask is the same as leaving the field out (section 7.2.3.5).
        if mask != 0 {
            let place = self.0.partition_point(|condition| condition.field < field);
            self.0.insert(place, Condition { field, value, mask });
        }
        self
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.0
    }

    /// The conditions in the order of their fields.
    pub fn sorted(&self) -> Vec<Condition> {
        let mut conditions = self.0.clone();
        conditions.sort();
        conditions
    }

    pub fn get(&self, field: Field) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.field == field)
    }

    /// Whether every packet of `narrower` is also one of `self`.
    pub fn covers(&self, narrower: &Self) -> bool {
        for wide in &self.0 {
            let Some(narrow) = narrower.get(wide.field) else {
                return false;
            };
            let tests_those_bits = narrow.mask & wide.mask == wide.mask;
            let agrees_on_them = narrow.value & wide.mask == wide.value;
            if !(tests_those_bits && agrees_on_them) {
                return false;
            }
        }
        true
    }

    /// Whether some packet could meet both.
    pub fn overlaps(&self, other: &Self) -> bool {
        for ours in &self.0 {
            let Some(theirs) = other.get(ours.field) else {
                continue;
            };
            let tested_by_both = ours.mask & theirs.mask;
            if ours.value & tested_by_both != theirs.value & tested_by_both {
                return false;
            }
        }
        true
    }

    /// Refuses what is well formed but makes no sense in a rule, and drops the conditions that test
    /// no bit.
    pub fn validate(&mut self) -> Result<(), Refusal> {
        let mut seen_fields = 0u64;
        for condition in &self.0 {
            let field_bit = 1 << (condition.field as u8);
            if seen_fields & field_bit != 0 {
                let name = condition.field.info().name;
                return ErrorCode::MATCH_DUPLICATE_FIELD.refuse(format!("{name} appears twice"));
            }
            seen_fields |= field_bit;
            self.validate_condition(condition)?;
        }
        self.0.retain(|condition| condition.mask != 0);
        Ok(())
    }

    fn validate_condition(&self, condition: &Condition) -> Result<(), Refusal> {
        let Condition { field, value, mask } = *condition;
        let name = field.info().name;
        if !field.info().maskable && !condition.is_exact() {
            return ErrorCode::MATCH_BAD_MASK.refuse(format!("{name} takes no mask"));
        }
        if value > field.full_mask() {
            return ErrorCode::MATCH_BAD_VALUE.refuse(format!("{name} is too large"));
        }
        if value & !mask != 0 {
            return ErrorCode::MATCH_BAD_WILDCARDS
                .refuse(format!("{name} has bits outside its mask"));
        }
        if !self.has_prerequisite_of(field) {
            return ErrorCode::MATCH_BAD_PREREQUISITE
                .refuse(format!("{name} lacks its prerequisite"));
        }
        Ok(())
    }

    /// Whether the match ensures that a packet has `field` at all. A rule may test a TCP port, for
    /// example, only if it also requires TCP.
    pub(crate) fn has_prerequisite_of(&self, field: Field) -> bool {
        // These two prerequisites are not lists of values, so the table of fields lacks them.
        if field == Field::InPhyPort {
            return self.get(Field::InPort).is_some();
        }
        if field == Field::VlanPcp {
            return self.get(Field::VlanVid).is_some_and(|vlan| vlan.value != 0);
        }

        let Some(prerequisite) = &field.info().prerequisite else {
            return true;
        };
        self.get(prerequisite.field)
            .is_some_and(|condition| prerequisite.values.contains(&condition.value))
    }

    fn has_all_conditions_of(&self, other: &Self) -> bool {
        other.0.iter().all(|condition| self.0.contains(condition))
    }
}

impl Codec for Match {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let kind: u16 = reader.read()?;
        if kind != MATCH_TYPE_OXM {
            return ErrorCode::MATCH_BAD_TYPE.refuse("only OXM matches exist in OpenFlow 1.3");
        }
        let mut body = reader.take_sized(TYPE_BYTES, ErrorCode::MATCH_BAD_LENGTH)?;
        // A match's length does not count the padding that follows it.
        reader.skip(padding_after(TYPE_AND_LENGTH_BYTES + body.remaining()))?;
        Ok(Self(body.read()?))
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u16(MATCH_TYPE_OXM);
        put_sized(out, TYPE_BYTES, |out| self.0.emit(out));
        let length = out.len() - start;
        put_padding(out, padding_after(length));
    }
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.pad("any");
        }
        let conditions: Vec<_> = self.sorted().iter().map(Condition::to_string).collect();
        f.pad(&conditions.join(","))
    }
}
