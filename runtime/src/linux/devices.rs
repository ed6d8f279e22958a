//! Requests about veths, addresses and routes.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::Result;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteMetric, RouteProtocol,
    RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use testbed_switch::DeviceIndex;
use testbed_units::{Address, Bytes};

use super::netlink::{Change, Netlink, find_attribute, u32_at, u64_at};
use crate::plan::Route;

pub const LOOPBACK: DeviceIndex = DeviceIndex(1);
const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;
const RTAX_RTO_MIN: u32 = 13;
/// The kernel's route for a subnet gets this high metric, so that one from [`add_route`] wins.
const SUBNET_ROUTE_METRIC: u32 = 1000;

pub struct VethEnd<'a> {
    pub index: DeviceIndex,
    pub name: &'a str,
    pub mac: [u8; 6],
    /// Another namespace than the socket's.
    pub namespace: Option<BorrowedFd<'a>>,
}

fn link_message(device: DeviceIndex) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.header.index = device.0.into();
    message
}

/// The first end must be the one that stays in the socket's namespace. Both start down, when adding
/// a qdisc is quick.
pub fn add_veth(ends: [VethEnd; 2], mtu: u32) -> Change {
    let what = format!("create the link from {} to {}", ends[0].name, ends[1].name);
    let [mut near, far] = ends.map(|end| {
        let mut message = link_message(end.index);
        message.attributes = vec![
            LinkAttribute::IfName(end.name.into()),
            LinkAttribute::Address(end.mac.into()),
            LinkAttribute::Mtu(mtu),
            LinkAttribute::NumTxQueues(1),
            LinkAttribute::NumRxQueues(1),
        ];
        if let Some(namespace) = end.namespace {
            let namespace = LinkAttribute::NetNsFd(namespace.as_raw_fd());
            message.attributes.push(namespace);
        }
        message
    });
    let peer = LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(far)));
    near.attributes.push(LinkAttribute::LinkInfo(vec![
        LinkInfo::Kind(InfoKind::Veth),
        peer,
    ]));
    Change {
        what,
        message: Message::NewLink(near),
        flags: CREATE,
    }
}

pub fn set_up(device: DeviceIndex, up: bool) -> Change {
    let mut message = link_message(device);
    message.header.change_mask = LinkFlags::Up;
    message.header.flags.set(LinkFlags::Up, up);
    Change {
        what: "change a device's state".into(),
        message: Message::SetLink(message),
        flags: 0,
    }
}

/// Sockets that are already connected keep their old limit.
pub fn limit_bursts(device: DeviceIndex, packets: u64) -> Change {
    let mut message = link_message(device);
    message
        .attributes
        .push(LinkAttribute::GsoMaxSegs(packets as u32));
    Change {
        what: "limit a device's bursts".into(),
        message: Message::SetLink(message),
        flags: 0,
    }
}

pub fn add_address(device: DeviceIndex, address: Address) -> Change {
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.prefix_len = address.prefix;
    message.header.index = device.0.into();
    message.attributes = vec![
        AddressAttribute::Local(address.ip.into()),
        AddressAttribute::Address(address.ip.into()),
        AddressAttribute::RoutePriority(SUBNET_ROUTE_METRIC),
    ];
    Change {
        what: format!("assign {address}"),
        message: Message::NewAddress(message),
        flags: CREATE,
    }
}

pub fn add_route(route: Route, congestion: &str) -> Change {
    let mut message = RouteMessage::default();
    message.header.address_family = AddressFamily::Inet;
    message.header.destination_prefix_length = route.to.prefix;
    message.header.table = RouteHeader::RT_TABLE_MAIN;
    message.header.protocol = RouteProtocol::Static;
    message.header.scope = RouteScope::Link;
    message.header.kind = RouteType::Unicast;
    let mut metrics = vec![RouteMetric::CcAlgo(congestion.into())];
    if let Some(mtu) = route.mtu {
        metrics.push(RouteMetric::Mtu(mtu));
    }
    if let Some(timeout) = route.least_timeout {
        metrics.push(RouteMetric::RtoMin(timeout.as_millis() as u32));
        // TCP heeds this metric only if it is locked.
        metrics.push(RouteMetric::Lock(1 << RTAX_RTO_MIN));
    }
    message.attributes = vec![
        RouteAttribute::Destination(RouteAddress::Inet(route.to.ip)),
        RouteAttribute::Oif(route.device.0.into()),
        RouteAttribute::Metrics(metrics),
    ];
    let what = format!(
        "add a route to {} with the congestion control {congestion}",
        route.to
    );
    Change {
        what,
        message: Message::NewRoute(message),
        flags: CREATE,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceState {
    pub is_enabled: bool,
    /// A veth has a carrier while both of its ends are enabled.
    pub has_carrier: bool,
    /// Whether its qdisc is active, which the kernel does some time after a carrier appears.
    pub is_running: bool,
    pub sent: Bytes,
}

pub fn states(netlink: &mut Netlink) -> Result<HashMap<DeviceIndex, DeviceState>> {
    let mut states = HashMap::new();
    let request = Message::GetLink(LinkMessage::default());
    netlink.dump(request, |entry| states.extend(parse_state(entry)))?;
    Ok(states)
}

/// `entry` is an `ifinfomsg` with its attributes.
fn parse_state(entry: &[u8]) -> Option<(DeviceIndex, DeviceState)> {
    const INDEX_OFFSET: usize = 4;
    const FLAGS_OFFSET: usize = 8;
    const ATTRIBUTES_OFFSET: usize = 16;
    /// In `rtnl_link_stats64`.
    const TX_BYTES_OFFSET: usize = 24;

    let index = DeviceIndex(u32_at(entry, INDEX_OFFSET)?.try_into().ok()?);
    let attributes = entry.get(ATTRIBUTES_OFFSET..)?;
    let operation = find_attribute(attributes, libc::IFLA_OPERSTATE)?;
    let statistics = find_attribute(attributes, libc::IFLA_STATS64)?;
    let flags = u32_at(entry, FLAGS_OFFSET)?;
    let state = DeviceState {
        is_enabled: flags & libc::IFF_UP as u32 != 0,
        has_carrier: flags & libc::IFF_LOWER_UP as u32 != 0,
        is_running: operation == [libc::IF_OPER_UP as u8],
        sent: Bytes(u64_at(statistics, TX_BYTES_OFFSET)?),
    };
    Some((index, state))
}
