//! Flow matches (section 7.2.3).

use std::fmt;

use bytes::BufMut;

use crate::field::Traits;
use crate::wire::{Parsed, Reader, Wire, padding, put_sized};
use crate::{ErrorCode, Field, Refusal};

const MATCH_TYPE_OXM: u16 = 1;
const CLASS_BASIC: u16 = 0x8000;

/// A field must equal `value` in the bits of `mask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    pub field: Field,
    pub value: u128,
    pub mask: u128,
}

impl Condition {
    pub fn exactly(field: Field, value: u128) -> Self {
        Self {
            field,
            value,
            mask: field.full_mask(),
        }
    }

    pub fn is_exact(&self) -> bool {
        self.mask == self.field.full_mask()
    }
}

impl Wire for Condition {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let (class, [number, length]): (u16, [u8; 2]) = (r.get()?, r.get()?);
        let (number, masked) = (usize::from(number >> 1), number & 1 == 1);
        let Some(&field) = Field::ALL.get(number).filter(|_| class == CLASS_BASIC) else {
            return ErrorCode::MATCH_BAD_FIELD.refuse(format!(
                "field {number} of class {class:#x} is not supported"
            ));
        };
        if usize::from(length) != field.width() << u8::from(masked) {
            return ErrorCode::MATCH_BAD_LENGTH
                .refuse(format!("{} is not {length} bytes", field.traits().name));
        }
        let value = r.uint(field.width())?;
        let mask = if masked {
            r.uint(field.width())?
        } else {
            u128::MAX
        };
        Ok(Self {
            field,
            value,
            mask: mask & field.full_mask(),
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(self.field.header(!self.is_exact()));
        for bits in [self.value]
            .into_iter()
            .chain((!self.is_exact()).then_some(self.mask))
        {
            out.put_slice(&bits.to_be_bytes()[16 - self.field.width()..]);
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, value, mask } = *self;
        match (field, value) {
            (Field::EthType, 0x0800) => return f.write_str("ip"),
            (Field::EthType, 0x0806) => return f.write_str("arp"),
            (Field::EthType, 0x86dd) => return f.write_str("ipv6"),
            (Field::IpProto, 1) => return f.write_str("icmp"),
            (Field::IpProto, 6) => return f.write_str("tcp"),
            (Field::IpProto, 17) => return f.write_str("udp"),
            (Field::VlanVid, Field::TAGGED..) if self.is_exact() => {
                return write!(f, "vlan={}", value - Field::TAGGED);
            }
            _ => write!(f, "{}={}", field.traits().name, field.show(value))?,
        }
        let prefix = (mask << (128 - field.bits())).leading_ones();
        match mask {
            _ if self.is_exact() => Ok(()),
            _ if field.is_ip_address() && mask.count_ones() == prefix => write!(f, "/{prefix}"),
            _ => write!(f, "/{}", field.show(mask)),
        }
    }
}

/// Conditions that a packet must all meet. They keep the order that a peer gave them, which does not
/// count in comparisons.
#[derive(Clone, Debug, Default, Eq)]
pub struct Match(Vec<Condition>);

impl PartialEq for Match {
    fn eq(&self, other: &Self) -> bool {
        let within = |a: &Self, b: &Self| a.0.iter().all(|condition| b.0.contains(condition));
        within(self, other) && within(other, self)
    }
}

impl Match {
    /// The match of every packet.
    pub fn any() -> Self {
        Self::default()
    }

    pub fn with(self, field: Field, value: impl Into<u128>) -> Self {
        self.with_masked(field, value.into(), u128::MAX)
    }

    pub fn with_masked(mut self, field: Field, value: u128, mask: u128) -> Self {
        let mask = mask & field.full_mask();
        self.0.retain(|condition| condition.field != field);
        // An all-zero mask is the same as leaving the field out (section 7.2.3.5).
        if mask != 0 {
            let place = self.0.partition_point(|condition| condition.field < field);
            self.0.insert(
                place,
                Condition {
                    field,
                    value: value & mask,
                    mask,
                },
            );
        }
        self
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.0
    }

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
        self.0.iter().all(|wide| {
            narrower.get(wide.field).is_some_and(|narrow| {
                narrow.mask & wide.mask == wide.mask && narrow.value & wide.mask == wide.value
            })
        })
    }

    /// Whether some packet could meet both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().all(|a| {
            other
                .get(a.field)
                .is_none_or(|b| (a.value ^ b.value) & a.mask & b.mask == 0)
        })
    }

    /// Refuses what is well formed but makes no sense in a rule, and drops conditions that test no bit.
    pub fn validate(&mut self) -> Result<(), Refusal> {
        let mut seen = 0u64;
        for condition @ &Condition { field, value, mask } in &self.0 {
            let Traits {
                name,
                maskable,
                needs,
                ..
            } = field.traits();
            let has_prerequisite = match field {
                Field::InPhyPort => self.get(Field::InPort).is_some(),
                Field::VlanPcp => self.get(Field::VlanVid).is_some_and(|vlan| vlan.value != 0),
                _ => needs.is_none_or(|(other, values)| {
                    self.get(other).is_some_and(|c| values.contains(&c.value))
                }),
            };
            let faults = [
                (
                    seen & 1 << field as u8 != 0,
                    ErrorCode::MATCH_DUPLICATE_FIELD,
                    "appears twice",
                ),
                (
                    !maskable && !condition.is_exact(),
                    ErrorCode::MATCH_BAD_MASK,
                    "takes no mask",
                ),
                (
                    value > field.full_mask(),
                    ErrorCode::MATCH_BAD_VALUE,
                    "is too large",
                ),
                (
                    value & !mask != 0,
                    ErrorCode::MATCH_BAD_WILDCARDS,
                    "has bits outside its mask",
                ),
                (
                    !has_prerequisite,
                    ErrorCode::MATCH_BAD_PREREQUISITE,
                    "lacks its prerequisite",
                ),
            ];
            if let Some((_, code, why)) = faults.into_iter().find(|fault| fault.0) {
                return code.refuse(format!("{name} {why}"));
            }
            seen |= 1 << field as u8;
        }
        self.0.retain(|condition| condition.mask != 0);
        Ok(())
    }
}

impl Wire for Match {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        if r.get::<u16>()? != MATCH_TYPE_OXM {
            return ErrorCode::MATCH_BAD_TYPE.refuse("only OXM matches exist in OpenFlow 1.3");
        }
        let mut body = r.sized(2, ErrorCode::MATCH_BAD_LENGTH)?;
        r.skip(padding(body.len() + 4))?;
        Ok(Self(body.get()?))
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u16(MATCH_TYPE_OXM);
        put_sized(out, 2, |out| self.0.emit(out));
        out.put_bytes(0, padding(out.len() - start));
    }
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions: Vec<_> = self.sorted().iter().map(Condition::to_string).collect();
        f.pad(&if conditions.is_empty() {
            "any".into()
        } else {
            conditions.join(",")
        })
    }
}
