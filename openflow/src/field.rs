//! The fields that a rule can match or set: the basic class of OpenFlow's extensible match, or OXM
//! (section 7.2.3.7).

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::MacAddress;
use crate::protocol_numbers::{
    ETH_TYPE_ARP, ETH_TYPE_IPV4, ETH_TYPE_IPV6, ETH_TYPE_MPLS_MULTICAST, ETH_TYPE_MPLS_UNICAST,
    ETH_TYPE_PBB, ICMPV6_NEIGHBOUR_ADVERTISEMENT, ICMPV6_NEIGHBOUR_SOLICITATION, IP_PROTO_ICMP,
    IP_PROTO_ICMPV6, IP_PROTO_SCTP, IP_PROTO_TCP, IP_PROTO_UDP,
};

/// The OXM class of the fields that the specification itself defines.
pub(crate) const CLASS_BASIC: u16 = 0x8000;

const MAC_ADDRESS_BITS: u32 = 48;

/// One row of the table of fields.
pub(crate) struct FieldInfo {
    pub name: &'static str,
    bits: u32,
    pub maskable: bool,
    pub prerequisite: Option<Prerequisite>,
}

impl FieldInfo {
    const fn needs(self, prerequisite: Prerequisite) -> Self {
        Self {
            prerequisite: Some(prerequisite),
            ..self
        }
    }
}

/// A field that can only be matched as a whole.
const fn exact(name: &'static str, bits: u32) -> FieldInfo {
    FieldInfo {
        name,
        bits,
        maskable: false,
        prerequisite: None,
    }
}

/// A field of which a match may test only some bits.
const fn maskable(name: &'static str, bits: u32) -> FieldInfo {
    FieldInfo {
        maskable: true,
        ..exact(name, bits)
    }
}

/// Another field, which a match must fix at one of these values.
pub(crate) struct Prerequisite {
    pub field: Field,
    pub values: &'static [u128],
}

const fn one_of(field: Field, values: &'static [u128]) -> Prerequisite {
    Prerequisite { field, values }
}

const IP: Prerequisite = one_of(Field::EthType, &[ETH_TYPE_IPV4, ETH_TYPE_IPV6]);
const IPV4: Prerequisite = one_of(Field::EthType, &[ETH_TYPE_IPV4]);
const IPV6: Prerequisite = one_of(Field::EthType, &[ETH_TYPE_IPV6]);
const ARP: Prerequisite = one_of(Field::EthType, &[ETH_TYPE_ARP]);
const PBB: Prerequisite = one_of(Field::EthType, &[ETH_TYPE_PBB]);
const MPLS: Prerequisite = one_of(
    Field::EthType,
    &[ETH_TYPE_MPLS_UNICAST, ETH_TYPE_MPLS_MULTICAST],
);

const ICMP: Prerequisite = one_of(Field::IpProto, &[IP_PROTO_ICMP]);
const TCP: Prerequisite = one_of(Field::IpProto, &[IP_PROTO_TCP]);
const UDP: Prerequisite = one_of(Field::IpProto, &[IP_PROTO_UDP]);
const ICMPV6: Prerequisite = one_of(Field::IpProto, &[IP_PROTO_ICMPV6]);
const SCTP: Prerequisite = one_of(Field::IpProto, &[IP_PROTO_SCTP]);

// ND is IPv6's neighbour discovery.
const ND_SOLICITATION: Prerequisite = one_of(Field::Icmpv6Type, &[ICMPV6_NEIGHBOUR_SOLICITATION]);
const ND_ADVERTISEMENT: Prerequisite = one_of(Field::Icmpv6Type, &[ICMPV6_NEIGHBOUR_ADVERTISEMENT]);
const ND: Prerequisite = one_of(
    Field::Icmpv6Type,
    &[
        ICMPV6_NEIGHBOUR_SOLICITATION,
        ICMPV6_NEIGHBOUR_ADVERTISEMENT,
    ],
);

/// Declares the enum [`Field`], the list of its variants and the table of fields from one list, so
/// that all three have the same order.
macro_rules! fields {
    ($($field:ident => $info:expr,)*) => {
        /// A field of a packet's headers, or a fact about the packet such as where it came in. The
        /// discriminant is the field's OXM number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field {
            $($field,)*
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field,)*];
        }

        const FIELD_TABLE: &[FieldInfo] = &[$($info,)*];
    };
}

// Each row has the field's name and its size in bits. The rows are in the order of the OXM numbers.
// Masks on transport ports go beyond the specification's table, as Open vSwitch's do.
fields! {
    InPort => exact("in_port", 32),
    InPhyPort => exact("in_phy_port", 32),
    Metadata => maskable("metadata", 64),
    EthDst => maskable("eth_dst", 48),
    EthSrc => maskable("eth_src", 48),
    EthType => exact("eth_type", 16),
    VlanVid => maskable("vlan_vid", 13),
    VlanPcp => exact("vlan_pcp", 3),
    IpDscp => exact("ip_dscp", 6).needs(IP),
    IpEcn => exact("ip_ecn", 2).needs(IP),
    IpProto => exact("ip_proto", 8).needs(IP),
    Ipv4Src => maskable("ipv4_src", 32).needs(IPV4),
    Ipv4Dst => maskable("ipv4_dst", 32).needs(IPV4),
    TcpSrc => maskable("tcp_src", 16).needs(TCP),
    TcpDst => maskable("tcp_dst", 16).needs(TCP),
    UdpSrc => maskable("udp_src", 16).needs(UDP),
    UdpDst => maskable("udp_dst", 16).needs(UDP),
    SctpSrc => maskable("sctp_src", 16).needs(SCTP),
    SctpDst => maskable("sctp_dst", 16).needs(SCTP),
    IcmpType => exact("icmp_type", 8).needs(ICMP),
    IcmpCode => exact("icmp_code", 8).needs(ICMP),
    ArpOp => exact("arp_op", 16).needs(ARP),
    ArpSpa => maskable("arp_spa", 32).needs(ARP),
    ArpTpa => maskable("arp_tpa", 32).needs(ARP),
    ArpSha => maskable("arp_sha", 48).needs(ARP),
    ArpTha => maskable("arp_tha", 48).needs(ARP),
    Ipv6Src => maskable("ipv6_src", 128).needs(IPV6),
    Ipv6Dst => maskable("ipv6_dst", 128).needs(IPV6),
    Ipv6Label => maskable("ipv6_label", 20).needs(IPV6),
    Icmpv6Type => exact("icmpv6_type", 8).needs(ICMPV6),
    Icmpv6Code => exact("icmpv6_code", 8).needs(ICMPV6),
    NdTarget => maskable("nd_target", 128).needs(ND),
    NdSll => maskable("nd_sll", 48).needs(ND_SOLICITATION),
    NdTll => maskable("nd_tll", 48).needs(ND_ADVERTISEMENT),
    MplsLabel => exact("mpls_label", 20).needs(MPLS),
    MplsTc => exact("mpls_tc", 3).needs(MPLS),
    MplsBos => exact("mpls_bos", 1).needs(MPLS),
    PbbIsid => maskable("pbb_isid", 24).needs(PBB),
    TunnelId => maskable("tunnel_id", 64),
    Ipv6Extensions => maskable("ipv6_exthdr", 9).needs(IPV6),
}

impl Field {
    /// The bit of [`Self::VlanVid`] which says that there is a tag.
    pub const TAGGED: u128 = 0x1000;

    pub(crate) fn info(self) -> &'static FieldInfo {
        &FIELD_TABLE[self as usize]
    }

    pub fn bits(self) -> u32 {
        self.info().bits
    }

    /// The mask that selects the whole field.
    pub fn full_mask(self) -> u128 {
        u128::MAX >> (u128::BITS - self.bits())
    }

    /// Whether a set-field action may change the field.
    pub fn is_settable(self) -> bool {
        !matches!(
            self,
            Self::InPort | Self::InPhyPort | Self::Metadata | Self::Ipv6Extensions
        )
    }

    /// How many bytes a value of the field takes in a message.
    pub(crate) fn width(self) -> usize {
        match self {
            // These have 20 bits, but travel in four bytes rather than three.
            Self::Ipv6Label | Self::MplsLabel => 4,
            _ => self.bits().div_ceil(8) as usize,
        }
    }

    /// How many bytes follow the field's header: a value, and perhaps a mask of the same width.
    pub(crate) fn payload_length(self, has_mask: bool) -> usize {
        if has_mask {
            2 * self.width()
        } else {
            self.width()
        }
    }

    /// The OXM header: 16 bits of class, 7 of field number, 1 for having a mask, and 8 of length.
    pub(crate) fn header(self, has_mask: bool) -> u32 {
        let class = u32::from(CLASS_BASIC);
        let number = self as u32;
        let mask_bit = u32::from(has_mask);
        let length = self.payload_length(has_mask) as u32;
        (class << 16) | (number << 9) | (mask_bit << 8) | length
    }

    pub(crate) fn is_ip_address(self) -> bool {
        self.is_ipv4_address() || self.is_ipv6_address()
    }

    fn is_ipv4_address(self) -> bool {
        matches!(
            self,
            Self::Ipv4Src | Self::Ipv4Dst | Self::ArpSpa | Self::ArpTpa
        )
    }

    fn is_ipv6_address(self) -> bool {
        matches!(self, Self::Ipv6Src | Self::Ipv6Dst | Self::NdTarget)
    }

    /// A value or a mask of the field, as people write it.
    pub(crate) fn format_value(self, value: u128) -> String {
        if self.bits() == MAC_ADDRESS_BITS {
            MacAddress::from_bits(value as u64).to_string()
        } else if self.is_ipv6_address() {
            Ipv6Addr::from(value).to_string()
        } else if self.is_ipv4_address() {
            Ipv4Addr::from(value as u32).to_string()
        } else if matches!(self, Self::EthType | Self::VlanVid | Self::Metadata) {
            format!("{value:#06x}")
        } else {
            value.to_string()
        }
    }
}
