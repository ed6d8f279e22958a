//! The fields that a rule can match or set: the basic OXM class of section 7.2.3.7.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::MacAddress;

pub(crate) struct Traits {
    pub name: &'static str,
    bits: u32,
    pub maskable: bool,
    /// Another field that a match must fix at one of these values.
    pub needs: Option<(Field, &'static [u128])>,
}

macro_rules! fields {
    ($($field:ident, $name:literal, $bits:literal, $maskable:literal, $needs:expr;)*) => {
        /// The discriminant is the field's OXM number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field {
            $($field,)*
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field,)*];

            pub(crate) fn traits(self) -> Traits {
                match self {
                    $(Self::$field => Traits { name: $name, bits: $bits, maskable: $maskable, needs: $needs },)*
                }
            }
        }
    };
}

type Need = Option<(Field, &'static [u128])>;
const IP: Need = Some((Field::EthType, &[0x0800, 0x86dd]));
const IPV4: Need = Some((Field::EthType, &[0x0800]));
const IPV6: Need = Some((Field::EthType, &[0x86dd]));
const ARP: Need = Some((Field::EthType, &[0x0806]));
const MPLS: Need = Some((Field::EthType, &[0x8847, 0x8848]));
const ICMP: Need = Some((Field::IpProto, &[1]));
const TCP: Need = Some((Field::IpProto, &[6]));
const UDP: Need = Some((Field::IpProto, &[17]));
const ICMPV6: Need = Some((Field::IpProto, &[58]));
const SCTP: Need = Some((Field::IpProto, &[132]));

// Masks on transport ports go beyond the specification's table, as Open vSwitch's do.
fields! {
    InPort, "in_port", 32, false, None;
    InPhyPort, "in_phy_port", 32, false, None;
    Metadata, "metadata", 64, true, None;
    EthDst, "eth_dst", 48, true, None;
    EthSrc, "eth_src", 48, true, None;
    EthType, "eth_type", 16, false, None;
    VlanVid, "vlan_vid", 13, true, None;
    VlanPcp, "vlan_pcp", 3, false, None;
    IpDscp, "ip_dscp", 6, false, IP;
    IpEcn, "ip_ecn", 2, false, IP;
    IpProto, "ip_proto", 8, false, IP;
    Ipv4Src, "ipv4_src", 32, true, IPV4;
    Ipv4Dst, "ipv4_dst", 32, true, IPV4;
    TcpSrc, "tcp_src", 16, true, TCP;
    TcpDst, "tcp_dst", 16, true, TCP;
    UdpSrc, "udp_src", 16, true, UDP;
    UdpDst, "udp_dst", 16, true, UDP;
    SctpSrc, "sctp_src", 16, true, SCTP;
    SctpDst, "sctp_dst", 16, true, SCTP;
    IcmpType, "icmp_type", 8, false, ICMP;
    IcmpCode, "icmp_code", 8, false, ICMP;
    ArpOp, "arp_op", 16, false, ARP;
    ArpSpa, "arp_spa", 32, true, ARP;
    ArpTpa, "arp_tpa", 32, true, ARP;
    ArpSha, "arp_sha", 48, true, ARP;
    ArpTha, "arp_tha", 48, true, ARP;
    Ipv6Src, "ipv6_src", 128, true, IPV6;
    Ipv6Dst, "ipv6_dst", 128, true, IPV6;
    Ipv6Label, "ipv6_label", 20, true, IPV6;
    Icmpv6Type, "icmpv6_type", 8, false, ICMPV6;
    Icmpv6Code, "icmpv6_code", 8, false, ICMPV6;
    NdTarget, "nd_target", 128, true, Some((Field::Icmpv6Type, &[135, 136]));
    NdSll, "nd_sll", 48, true, Some((Field::Icmpv6Type, &[135]));
    NdTll, "nd_tll", 48, true, Some((Field::Icmpv6Type, &[136]));
    MplsLabel, "mpls_label", 20, false, MPLS;
    MplsTc, "mpls_tc", 3, false, MPLS;
    MplsBos, "mpls_bos", 1, false, MPLS;
    PbbIsid, "pbb_isid", 24, true, Some((Field::EthType, &[0x88e7]));
    TunnelId, "tunnel_id", 64, true, None;
    Ipv6Extensions, "ipv6_exthdr", 9, true, IPV6;
}

impl Field {
    /// The bit of [`Self::VlanVid`] which says that there is a tag.
    pub const TAGGED: u128 = 0x1000;

    pub fn bits(self) -> u32 {
        self.traits().bits
    }

    /// The mask that selects the whole field.
    pub fn full_mask(self) -> u128 {
        u128::MAX >> (128 - self.bits())
    }

    pub fn is_settable(self) -> bool {
        !matches!(
            self,
            Self::InPort | Self::InPhyPort | Self::Metadata | Self::Ipv6Extensions
        )
    }

    /// In bytes, within a message.
    pub(crate) fn width(self) -> usize {
        if self.bits() == 20 {
            4
        } else {
            self.bits().div_ceil(8) as usize
        }
    }

    pub(crate) fn header(self, masked: bool) -> u32 {
        let masked = u32::from(masked);
        0x8000 << 16 | (self as u32) << 9 | masked << 8 | (self.width() as u32) << masked
    }

    pub(crate) fn is_ip_address(self) -> bool {
        use Field::*;
        matches!(
            self,
            Ipv4Src | Ipv4Dst | ArpSpa | ArpTpa | Ipv6Src | Ipv6Dst | NdTarget
        )
    }

    /// A value or a mask as people write it.
    pub(crate) fn show(self, bits: u128) -> String {
        match (self, self.bits()) {
            (_, 48) => MacAddress::from_bits(bits as u64).to_string(),
            (_, 128) => Ipv6Addr::from(bits).to_string(),
            _ if self.is_ip_address() => Ipv4Addr::from(bits as u32).to_string(),
            (Self::EthType | Self::VlanVid | Self::Metadata, _) => format!("{bits:#06x}"),
            _ => bits.to_string(),
        }
    }
}
