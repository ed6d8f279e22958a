//! Matches (section 5.2.3). One has twelve fields at fixed places, and a bit for each that says
//! whether it is a wildcard.

use bytes::BufMut;

use super::ports;
use crate::codec::{Parsed, Reader, put_padding};
use crate::protocol_numbers::{
    ETH_TYPE_ARP, ETH_TYPE_IPV4, IP_PROTO_ICMP, IP_PROTO_TCP, IP_PROTO_UDP,
};
use crate::{Condition, Field, Match, PortNo};

pub(super) const ALL_WILDCARDS: u32 = (1 << 22) - 1;
/// The VLAN id that stands for a packet without a tag.
const UNTAGGED: u128 = 0xffff;
const VLAN_ID_MASK: u128 = 0xfff;
/// The DSCP is the upper six bits of the type of service.
pub(super) const DSCP_SHIFT: u32 = 2;

#[derive(Clone, Copy)]
enum Wildcard {
    Bit(u32),
    /// Six bits from this one on count the low bits of an address that are not tested.
    Count(u32),
}

/// One of the twelve places.
struct Slot {
    bytes: usize,
    /// The padding that follows it.
    padding: usize,
    wildcard: Wildcard,
    /// What it stands for. Where there are several, the protocol that the match names decides.
    fields: &'static [Field],
}

const fn slot(bytes: usize, padding: usize, wildcard: Wildcard, fields: &'static [Field]) -> Slot {
    Slot {
        bytes,
        padding,
        wildcard,
        fields,
    }
}

const SLOTS: [Slot; 12] = {
    use Field::*;
    use Wildcard::{Bit, Count};
    [
        slot(2, 0, Bit(0), &[InPort]),
        slot(6, 0, Bit(2), &[EthSrc]),
        slot(6, 0, Bit(3), &[EthDst]),
        slot(2, 0, Bit(1), &[VlanVid]),
        slot(1, 1, Bit(20), &[VlanPcp]),
        slot(2, 0, Bit(4), &[EthType]),
        slot(1, 0, Bit(21), &[IpDscp]),
        slot(1, 2, Bit(5), &[IpProto, ArpOp]),
        slot(4, 0, Count(8), &[Ipv4Src, ArpSpa]),
        slot(4, 0, Count(14), &[Ipv4Dst, ArpTpa]),
        slot(2, 0, Bit(6), &[TcpSrc, UdpSrc, IcmpType]),
        slot(2, 0, Bit(7), &[TcpDst, UdpDst, IcmpCode]),
    ]
};

pub(super) struct ReadMatch {
    pub matching: Match,
    /// Such a rule wins over all others, whatever its priority (section 3.4).
    pub has_no_wildcard: bool,
}

/// A field that the named protocol lacks is ignored, as `nw_src` is without a `dl_type`.
pub(super) fn read(reader: &mut Reader) -> Parsed<ReadMatch> {
    let wildcards: u32 = reader.read()?;
    let mut matching = Match::any();
    for slot in &SLOTS {
        let value = reader.read_uint(slot.bytes)?;
        reader.skip(slot.padding)?;
        let mask = match slot.wildcard {
            Wildcard::Bit(bit) if wildcards & (1 << bit) != 0 => continue,
            Wildcard::Bit(_) => u128::MAX,
            Wildcard::Count(shift) => u128::MAX << (wildcards >> shift & 0x3f),
        };
        if let Some(&field) = slot.fields.iter().find(|&&it| has_field(&matching, it)) {
            matching = add_condition(matching, field, value, mask);
        }
    }
    Ok(ReadMatch {
        matching,
        has_no_wildcard: wildcards & ALL_WILDCARDS == 0,
    })
}

fn has_field(matching: &Match, field: Field) -> bool {
    use Field::*;
    let is = |other, value| matching.get(other).is_some_and(|it| it.value == value);
    match field {
        VlanPcp => !is(VlanVid, 0),
        IpDscp | IpProto | Ipv4Src | Ipv4Dst => is(EthType, ETH_TYPE_IPV4),
        ArpOp | ArpSpa | ArpTpa => is(EthType, ETH_TYPE_ARP),
        TcpSrc | TcpDst => is(IpProto, IP_PROTO_TCP),
        UdpSrc | UdpDst => is(IpProto, IP_PROTO_UDP),
        IcmpType | IcmpCode => is(IpProto, IP_PROTO_ICMP),
        _ => true,
    }
}

fn add_condition(matching: Match, field: Field, value: u128, mask: u128) -> Match {
    match field {
        Field::InPort => matching.with(field, ports::widen(value as u16).0),
        Field::VlanVid if value == UNTAGGED => matching.with(field, 0u16),
        Field::VlanVid => matching.with(field, value & VLAN_ID_MASK | Field::TAGGED),
        Field::VlanPcp if matching.get(Field::VlanVid).is_none() => matching
            .with_masked(Field::VlanVid, Field::TAGGED, Field::TAGGED)
            .with(field, value),
        Field::IpDscp => matching.with(field, value >> DSCP_SHIFT),
        _ => matching.with_masked(field, value, mask),
    }
}

/// `None` if 1.0 cannot say what the match says.
pub(super) fn to_bytes(matching: &Match) -> Option<Vec<u8>> {
    let mut wildcards = ALL_WILDCARDS;
    let mut values = Vec::new();
    for slot in &SLOTS {
        let mut value = 0;
        if let Some(condition) = slot.fields.iter().find_map(|&field| matching.get(field))
            && !only_asks_for_a_tag(condition)
        {
            value = wire_value(condition)?;
            wildcards = match slot.wildcard {
                Wildcard::Bit(bit) => wildcards & !(1 << bit),
                Wildcard::Count(shift) => {
                    wildcards & !(0x3f << shift) | condition.mask.trailing_zeros() << shift
                }
            };
        }
        values.put_uint(value as u64, slot.bytes);
        put_padding(&mut values, slot.padding);
    }
    let bytes = [&wildcards.to_be_bytes()[..], &values].concat();

    // Whatever has been lost on the way, such as a mask or a field without a place, shows here.
    let mut reader = Reader::new(&bytes, crate::ErrorCode::BAD_LENGTH);
    let read_back = read(&mut reader).ok()?.matching;
    (read_back == *matching).then_some(bytes)
}

fn only_asks_for_a_tag(condition: &Condition) -> bool {
    condition.field == Field::VlanVid && condition.mask == Field::TAGGED
}

fn wire_value(condition: &Condition) -> Option<u128> {
    let value = condition.value;
    Some(match condition.field {
        Field::InPort => ports::narrow(PortNo(value as u32))?.into(),
        Field::VlanVid if value == 0 => UNTAGGED,
        Field::VlanVid => value & VLAN_ID_MASK,
        Field::IpDscp => value << DSCP_SHIFT,
        // The opcode of ARP has two bytes, of which there is room for one.
        Field::ArpOp => value & 0xff,
        _ => value,
    })
}
