//! Flow matches: the OXM fields of section 7.2.3, their masks and their prerequisites.

use std::fmt;
use std::net::Ipv4Addr;

use bytes::BufMut;

use crate::wire::{Parsed, Reader, put_sized};
use crate::{ErrorCode, MacAddress};

const MATCH_TYPE_OXM: u16 = 1;
const CLASS_BASIC: u16 = 0x8000;

struct Layout {
    name: &'static str,
    bits: u32,
    maskable: bool,
    /// Another field that the match must fix at one of these values.
    needs: Option<(Field, &'static [u128])>,
}

macro_rules! fields {
    ($($field:ident = $number:literal, $name:literal, $bits:literal, $maskable:literal, $needs:expr;)*) => {
        /// A header field. The discriminant is its OXM number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field {
            $($field = $number,)*
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field,)*];

            fn layout(self) -> Layout {
                match self {
                    $(Self::$field => Layout { name: $name, bits: $bits, maskable: $maskable, needs: $needs },)*
                }
            }
        }
    };
}

const IPV4: Option<(Field, &[u128])> = Some((Field::EthType, &[0x0800]));
const ARP: Option<(Field, &[u128])> = Some((Field::EthType, &[0x0806]));
const ICMP: Option<(Field, &[u128])> = Some((Field::IpProto, &[1]));
const TCP: Option<(Field, &[u128])> = Some((Field::IpProto, &[6]));
const UDP: Option<(Field, &[u128])> = Some((Field::IpProto, &[17]));

fields! {
    InPort = 0, "in_port", 32, false, None;
    EthDst = 3, "eth_dst", 48, true, None;
    EthSrc = 4, "eth_src", 48, true, None;
    EthType = 5, "eth_type", 16, false, None;
    IpDscp = 8, "ip_dscp", 6, false, IPV4;
    IpEcn = 9, "ip_ecn", 2, false, IPV4;
    IpProto = 10, "ip_proto", 8, false, IPV4;
    Ipv4Src = 11, "ipv4_src", 32, true, IPV4;
    Ipv4Dst = 12, "ipv4_dst", 32, true, IPV4;
    // Masks on ports go beyond the specification's table, as Open vSwitch's do.
    TcpSrc = 13, "tcp_src", 16, true, TCP;
    TcpDst = 14, "tcp_dst", 16, true, TCP;
    UdpSrc = 15, "udp_src", 16, true, UDP;
    UdpDst = 16, "udp_dst", 16, true, UDP;
    IcmpType = 19, "icmp_type", 8, false, ICMP;
    IcmpCode = 20, "icmp_code", 8, false, ICMP;
    ArpOp = 21, "arp_op", 16, false, ARP;
    ArpSpa = 22, "arp_spa", 32, true, ARP;
    ArpTpa = 23, "arp_tpa", 32, true, ARP;
    ArpSha = 24, "arp_sha", 48, true, ARP;
    ArpTha = 25, "arp_tha", 48, true, ARP;
}

impl Field {
    /// The mask that selects the whole field.
    pub fn full_mask(self) -> u128 {
        u128::MAX >> (128 - self.layout().bits)
    }

    fn width(self) -> usize {
        self.layout().bits.div_ceil(8) as usize
    }
}

/// A field must equal `value` in the bits of `mask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Condition {
    pub field: Field,
    pub value: u128,
    pub mask: u128,
}

impl Condition {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let (class, number, length) = (r.u16()?, r.u8()?, usize::from(r.u8()?));
        let (number, masked) = (number >> 1, number & 1 == 1);
        let known = Field::ALL.iter().find(|&&field| class == CLASS_BASIC && field as u8 == number);
        let Some(&field) = known else {
            return ErrorCode::MATCH_BAD_FIELD
                .refuse(format!("field {number} of class {class:#x} is not supported"));
        };
        let Layout { name, maskable, .. } = field.layout();
        if length != field.width() << u8::from(masked) {
            return ErrorCode::MATCH_BAD_LENGTH.refuse(format!("{name} is not {length} bytes"));
        }
        if masked && !maskable {
            return ErrorCode::MATCH_BAD_MASK.refuse(format!("{name} takes no mask"));
        }
        let value = r.uint(field.width())?;
        let mask = if masked { r.uint(field.width())? } else { field.full_mask() };
        if value > field.full_mask() {
            return ErrorCode::MATCH_BAD_VALUE.refuse(format!("{name} cannot be {value}"));
        }
        if value & !mask != 0 {
            return ErrorCode::MATCH_BAD_WILDCARDS
                .refuse(format!("{name} has bits outside its mask"));
        }
        Ok(Self { field, value, mask })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        let (width, masked) = (self.field.width(), self.mask != self.field.full_mask());
        out.put_u16(CLASS_BASIC);
        out.put_u8((self.field as u8) << 1 | u8::from(masked));
        out.put_u8((width as u8) << u8::from(masked));
        out.put_slice(&self.value.to_be_bytes()[16 - width..]);
        if masked {
            out.put_slice(&self.mask.to_be_bytes()[16 - width..]);
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Field::*;
        let is_ipv4 = matches!(self.field, Ipv4Src | Ipv4Dst | ArpSpa | ArpTpa);
        let show = |bits: u128| match self.field {
            EthDst | EthSrc | ArpSha | ArpTha => MacAddress::from_bits(bits as u64).to_string(),
            EthType => format!("{bits:#06x}"),
            _ if is_ipv4 => Ipv4Addr::from(bits as u32).to_string(),
            _ => bits.to_string(),
        };
        match (self.field, self.value) {
            (EthType, 0x0800) => return f.write_str("ip"),
            (EthType, 0x0806) => return f.write_str("arp"),
            (IpProto, 1) => return f.write_str("icmp"),
            (IpProto, 6) => return f.write_str("tcp"),
            (IpProto, 17) => return f.write_str("udp"),
            _ => write!(f, "{}={}", self.field.layout().name, show(self.value))?,
        }
        let prefix = (self.mask as u32).leading_ones();
        match self.mask {
            mask if mask == self.field.full_mask() => Ok(()),
            mask if is_ipv4 && mask.count_ones() == prefix => write!(f, "/{prefix}"),
            mask => write!(f, "/{}", show(mask)),
        }
    }
}

/// Conditions that a packet must all meet, in field order. Equal matches compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Match(Vec<Condition>);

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
            self.0.insert(place, Condition { field, value: value & mask, mask });
        }
        self
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.0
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
        self.0
            .iter()
            .all(|a| other.get(a.field).is_none_or(|b| (a.value ^ b.value) & a.mask & b.mask == 0))
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        if r.u16()? != MATCH_TYPE_OXM {
            return ErrorCode::MATCH_BAD_TYPE.refuse("only OXM matches exist in OpenFlow 1.3");
        }
        let mut body = r.sized(2, ErrorCode::MATCH_BAD_LENGTH)?;
        r.skip(padding(body.len() + 4))?;
        let mut conditions = body.list(Condition::parse)?;
        conditions.sort();
        if let Some(pair) = conditions.windows(2).find(|pair| pair[0].field == pair[1].field) {
            let name = pair[0].field.layout().name;
            return ErrorCode::MATCH_DUPLICATE_FIELD.refuse(format!("{name} appears twice"));
        }
        conditions.retain(|condition| condition.mask != 0);
        let parsed = Self(conditions);
        for Layout { name, needs, .. } in parsed.0.iter().map(|c| c.field.layout()) {
            if let Some((other, values)) = needs
                && !parsed.get(other).is_some_and(|c| values.contains(&c.value))
            {
                return ErrorCode::MATCH_BAD_PREREQUISITE
                    .refuse(format!("{name} needs a suitable {}", other.layout().name));
            }
        }
        Ok(parsed)
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u16(MATCH_TYPE_OXM);
        put_sized(out, 2, |out| self.0.iter().for_each(|condition| condition.emit(out)));
        out.put_bytes(0, padding(out.len() - start));
    }
}

fn padding(length: usize) -> usize {
    length.next_multiple_of(8) - length
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions: Vec<_> = self.0.iter().map(Condition::to_string).collect();
        f.pad(&if conditions.is_empty() { "any".into() } else { conditions.join(",") })
    }
}
