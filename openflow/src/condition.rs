//! A test of one field of a packet. The specification calls it an OXM TLV (section 7.2.3).

use std::fmt;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader};
use crate::field::CLASS_BASIC;
use crate::protocol_numbers::{
    ETH_TYPE_ARP, ETH_TYPE_IPV4, ETH_TYPE_IPV6, IP_PROTO_ICMP, IP_PROTO_TCP, IP_PROTO_UDP,
};
use crate::{ErrorCode, Field};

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

    /// Whether every bit of the field is tested.
    pub fn is_exact(&self) -> bool {
        self.mask == self.field.full_mask()
    }

    /// The one word that stands for the condition, if it selects a common protocol.
    fn protocol_name(&self) -> Option<&'static str> {
        match (self.field, self.value) {
            (Field::EthType, ETH_TYPE_IPV4) => Some("ip"),
            (Field::EthType, ETH_TYPE_ARP) => Some("arp"),
            (Field::EthType, ETH_TYPE_IPV6) => Some("ipv6"),
            (Field::IpProto, IP_PROTO_ICMP) => Some("icmp"),
            (Field::IpProto, IP_PROTO_TCP) => Some("tcp"),
            (Field::IpProto, IP_PROTO_UDP) => Some("udp"),
            _ => None,
        }
    }

    /// The length of the prefix that the mask selects, if it is the mask of an IP subnet.
    fn prefix_length(&self) -> Option<u32> {
        let unused_bits = u128::BITS - self.field.bits();
        let leading_ones = (self.mask << unused_bits).leading_ones();
        let is_prefix = self.mask.count_ones() == leading_ones;
        (self.field.is_ip_address() && is_prefix).then_some(leading_ones)
    }
}

impl Codec for Condition {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        // These four bytes are what `Field::header` builds.
        let class: u16 = reader.read()?;
        let number_and_mask_bit: u8 = reader.read()?;
        let length: u8 = reader.read()?;
        let number = usize::from(number_and_mask_bit >> 1);
        let has_mask = number_and_mask_bit & 1 == 1;

        if class != CLASS_BASIC || number >= Field::ALL.len() {
            return ErrorCode::MATCH_BAD_FIELD.refuse(format!(
                "field {number} of class {class:#x} is not supported"
            ));
        }
        let field = Field::ALL[number];
        if usize::from(length) != field.payload_length(has_mask) {
            let name = field.info().name;
            return ErrorCode::MATCH_BAD_LENGTH.refuse(format!("{name} is not {length} bytes"));
        }

        let value = reader.read_uint(field.width())?;
        let mut mask = field.full_mask();
        if has_mask {
            mask &= reader.read_uint(field.width())?;
        }
        Ok(Self { field, value, mask })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let has_mask = !self.is_exact();
        out.put_u32(self.field.header(has_mask));
        put_uint(out, self.value, self.field.width());
        if has_mask {
            put_uint(out, self.mask, self.field.width());
        }
    }
}

/// Writes the low `width` bytes of `value`.
fn put_uint(out: &mut Vec<u8>, value: u128, width: usize) {
    let bytes = value.to_be_bytes();
    out.put_slice(&bytes[bytes.len() - width..]);
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, value, mask } = *self;
        if let Some(name) = self.protocol_name() {
            return f.write_str(name);
        }
        if field == Field::VlanVid && value >= Field::TAGGED && self.is_exact() {
            return write!(f, "vlan={}", value - Field::TAGGED);
        }

        write!(f, "{}={}", field.info().name, field.format_value(value))?;
        if self.is_exact() {
            return Ok(());
        }
        match self.prefix_length() {
            Some(length) => write!(f, "/{length}"),
            None => write!(f, "/{}", field.format_value(mask)),
        }
    }
}
