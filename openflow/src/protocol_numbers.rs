//! The numbers by which one header of a packet says what follows it. They are `u128`s because the
//! value of every match field is.

pub(crate) const ETH_TYPE_IPV4: u128 = 0x0800;
pub(crate) const ETH_TYPE_ARP: u128 = 0x0806;
pub(crate) const ETH_TYPE_IPV6: u128 = 0x86dd;
pub(crate) const ETH_TYPE_MPLS_UNICAST: u128 = 0x8847;
pub(crate) const ETH_TYPE_MPLS_MULTICAST: u128 = 0x8848;
pub(crate) const ETH_TYPE_PBB: u128 = 0x88e7;

pub(crate) const IP_PROTO_ICMP: u128 = 1;
pub(crate) const IP_PROTO_TCP: u128 = 6;
pub(crate) const IP_PROTO_UDP: u128 = 17;
pub(crate) const IP_PROTO_ICMPV6: u128 = 58;
pub(crate) const IP_PROTO_SCTP: u128 = 132;

pub(crate) const ICMPV6_NEIGHBOUR_SOLICITATION: u128 = 135;
pub(crate) const ICMPV6_NEIGHBOUR_ADVERTISEMENT: u128 = 136;
