//! The extensions of Open vSwitch to OpenFlow 1.0, in which `ovs-ofctl` says what 1.0 cannot.
//! Its `nicira-ext.h` and `meta-flow.h` define them.

use bytes::BufMut;

use super::matching::DSCP_SHIFT;
use super::ports;
use crate::codec::{Codec, Parsed, Reader, padding_after, put_padding};
use crate::field::CLASS_BASIC;
use crate::{Condition, ErrorCode, Field, FlowFilter, Match};

pub(super) const VENDOR: u32 = 0x2320;

/// The subtypes of messages.
pub(super) const SET_FLOW_FORMAT: u32 = 12;
pub(super) const FLOW_MOD: u32 = 13;
pub(super) const FLOW_MOD_TABLE_ID: u32 = 15;

/// The fields that have another form than in 1.3, each as its class and number.
const IN_PORT: (u16, u8) = (0, 0);
const VLAN_TAG: (u16, u8) = (0, 4);
const TYPE_OF_SERVICE: (u16, u8) = (0, 5);
const COOKIE: (u16, u8) = (1, 30);
/// The priority is the upper three bits of a tag.
const PRIORITY_SHIFT: u32 = 13;

/// The field of 1.3 that has the same form. One that Open vSwitch has no older name for keeps its
/// class and number.
fn plain_field(class: u16, number: u8) -> Option<Field> {
    use Field::*;
    Some(match (class, number) {
        (CLASS_BASIC, _) => *Field::ALL.get(usize::from(number))?,
        (0, 1) => EthDst,
        (0, 2) => EthSrc,
        (0, 3) => EthType,
        (0, 6) => IpProto,
        (0, 7) => Ipv4Src,
        (0, 8) => Ipv4Dst,
        (0, 9) => TcpSrc,
        (0, 10) => TcpDst,
        (0, 11) => UdpSrc,
        (0, 12) => UdpDst,
        (0, 13) => IcmpType,
        (0, 14) => IcmpCode,
        (0, 15) => ArpOp,
        (0, 16) => ArpSpa,
        (0, 17) => ArpTpa,
        (1, 16) => TunnelId,
        (1, 17) => ArpSha,
        (1, 18) => ArpTha,
        (1, 19) => Ipv6Src,
        (1, 20) => Ipv6Dst,
        (1, 21) => Icmpv6Type,
        (1, 22) => Icmpv6Code,
        (1, 23) => NdTarget,
        (1, 24) => NdSll,
        (1, 25) => NdTll,
        (1, 27) => Ipv6Label,
        (1, 28) => IpEcn,
        _ => return None,
    })
}

/// Reads the vendor with which a message or an action of an extension starts.
pub(super) fn read_vendor(reader: &mut Reader, code: ErrorCode) -> Parsed<()> {
    if reader.read::<u32>()? != VENDOR {
        return code.refuse("only some extensions of Open vSwitch are supported");
    }
    Ok(())
}

/// Reads a match of `length` bytes, and its padding. It may also test the cookie.
pub(super) fn read_filter(reader: &mut Reader, length: u16) -> Parsed<FlowFilter> {
    let mut entries = Reader::new(reader.take(length.into())?, ErrorCode::MATCH_BAD_LENGTH);
    reader.skip(padding_after(length.into()))?;
    let mut filter = FlowFilter::covered_by(Match::any());
    while entries.remaining() > 0 {
        read_entry(&mut entries, &mut filter)?;
    }
    Ok(filter)
}

fn read_entry(reader: &mut Reader, filter: &mut FlowFilter) -> Parsed<()> {
    let class: u16 = reader.read()?;
    let number_and_mask_bit: u8 = reader.read()?;
    let length: u8 = reader.read()?;
    let number = number_and_mask_bit >> 1;
    let has_mask = number_and_mask_bit & 1 == 1;

    let plain = plain_field(class, number);
    let width = match ((class, number), plain) {
        (_, Some(field)) => field.width(),
        (IN_PORT | VLAN_TAG, _) => size_of::<u16>(),
        (TYPE_OF_SERVICE, _) => size_of::<u8>(),
        (COOKIE, _) => size_of::<u64>(),
        _ => {
            let why = format!("field {number} of class {class:#x} is not supported");
            return ErrorCode::MATCH_BAD_FIELD.refuse(why);
        }
    };
    if usize::from(length) != width << u8::from(has_mask) {
        return ErrorCode::MATCH_BAD_LENGTH.refuse("a field has the wrong length");
    }
    let value = reader.read_uint(width)?;
    let mask = if has_mask {
        reader.read_uint(width)?
    } else {
        u128::MAX
    };

    let matching = std::mem::take(&mut filter.matching);
    filter.matching = match ((class, number), plain) {
        (_, Some(field)) => matching.with_masked(field, value, mask),
        (IN_PORT, _) => {
            matching.with_masked(Field::InPort, ports::widen(value as u16).0.into(), mask)
        }
        (VLAN_TAG, _) => with_tag(matching, value, mask),
        (TYPE_OF_SERVICE, _) => {
            matching.with_masked(Field::IpDscp, value >> DSCP_SHIFT, mask >> DSCP_SHIFT)
        }
        _ => {
            filter.cookie = value as u64;
            filter.cookie_mask = mask as u64;
            matching
        }
    };
    Ok(())
}

/// The lower bits of a tag are those of [`Field::VlanVid`], with the one that says it is there.
fn with_tag(matching: Match, value: u128, mask: u128) -> Match {
    let matching = matching.with_masked(Field::VlanVid, value, mask);
    if value & Field::TAGGED == 0 {
        return matching;
    }
    matching.with_masked(
        Field::VlanPcp,
        value >> PRIORITY_SHIFT,
        mask >> PRIORITY_SHIFT,
    )
}

/// Open vSwitch takes the fields of 1.3 here too, if each comes after its prerequisite.
pub(super) fn match_to_bytes(matching: &Match) -> Vec<u8> {
    let mut out = Vec::new();
    let conditions: Vec<Condition> = matching.sorted();
    conditions.emit(&mut out);
    out
}

pub(super) fn put_padded(out: &mut Vec<u8>, matching: &[u8]) {
    out.put_slice(matching);
    put_padding(out, padding_after(matching.len()));
}
