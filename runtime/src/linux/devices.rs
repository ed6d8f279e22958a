//! Requests about veths and their addresses.

use std::collections::HashMap;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::Result;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use nix::errno::Errno;
use testbed_switch::DeviceIndex;
use testbed_units::{Address, Bytes, MacAddress};

use super::errno_of;
use super::netlink::{Change, Netlink, find_attribute, u32_at, u64_at};
use super::routes::family_of;
use crate::plan::Assignment;

pub const LOOPBACK: DeviceIndex = DeviceIndex(1);
pub const LARGEST_MTU: u32 = u16::MAX as u32;
const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;
/// Devices join this group in order to be removed together.
const LEAVING_GROUP: u32 = 0x7465_7374;

pub struct VethEnd<'a> {
    pub index: DeviceIndex,
    pub name: &'a str,
    pub mac: [u8; 6],
    pub mtu: u32,
    /// The size of the bursts of IPv4 that pass whole, if that is to be over 64 kB.
    pub big_bursts: Option<Bytes>,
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
pub fn add_veth(ends: [VethEnd; 2]) -> Change {
    let what = format!("create the link from {} to {}", ends[0].name, ends[1].name);
    let [mut near, far] = ends.map(|end| {
        let mut message = link_message(end.index);
        message.attributes = vec![
            LinkAttribute::IfName(end.name.into()),
            LinkAttribute::Address(end.mac.into()),
            LinkAttribute::Mtu(end.mtu),
            LinkAttribute::NumTxQueues(1),
            LinkAttribute::NumRxQueues(1),
        ];
        if let Some(Bytes(size)) = end.big_bursts {
            let limit = LinkAttribute::GsoIpv4MaxSize(size as u32);
            message.attributes.push(limit);
        }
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

pub fn set_mac(device: DeviceIndex, mac: MacAddress) -> Change {
    let mut message = link_message(device);
    message
        .attributes
        .push(LinkAttribute::Address(mac.0.into()));
    Change {
        what: format!("assign {mac}"),
        message: Message::SetLink(message),
        flags: 0,
    }
}

/// Removes veths, each with its peer. One by one, each would take the kernel many milliseconds.
pub fn remove_all(devices: impl IntoIterator<Item = DeviceIndex>) -> Vec<Change> {
    let in_group = |device| {
        let mut message = link_message(device);
        message.attributes.push(LinkAttribute::Group(LEAVING_GROUP));
        message
    };
    let mut messages: Vec<_> = devices
        .into_iter()
        .map(|it| Message::SetLink(in_group(it)))
        .collect();
    if !messages.is_empty() {
        messages.push(Message::DelLink(in_group(DeviceIndex(0))));
    }
    let change = |message| Change {
        what: "remove a link".into(),
        message,
        flags: 0,
    };
    messages.into_iter().map(change).collect()
}

fn address_message(
    Assignment {
        device, address, ..
    }: Assignment,
) -> AddressMessage {
    let mut message = AddressMessage::default();
    message.header.family = family_of(address.ip);
    message.header.prefix_len = address.prefix;
    message.header.index = device.unwrap_or(LOOPBACK).0.into();
    message
}

pub fn add_address(assignment: Assignment) -> Change {
    let Assignment {
        address, metric, ..
    } = assignment;
    let mut message = address_message(assignment);
    message.attributes = vec![
        AddressAttribute::Local(address.ip),
        AddressAttribute::Address(address.ip),
        AddressAttribute::RoutePriority(metric),
    ];
    match address.last() {
        // A /31 or a /32 has no address for broadcasts.
        IpAddr::V4(last) if address.prefix < 31 => {
            message.attributes.push(AddressAttribute::Broadcast(last))
        }
        IpAddr::V4(_) => {}
        // The test for a duplicate would keep the address unusable for a second or two.
        IpAddr::V6(_) => message.header.flags = AddressHeaderFlags::Nodad,
    }
    Change {
        what: format!("assign {address}"),
        message: Message::NewAddress(message),
        flags: NLM_F_CREATE | NLM_F_REPLACE,
    }
}

/// Removes the address or, in IPv4, whichever one a program has put in its place.
pub fn remove_address(assignment: Assignment) -> Change {
    let Address { ip, .. } = assignment.address;
    let mut message = address_message(assignment);
    if ip.is_ipv6() || assignment.device.is_none() {
        message.attributes.push(AddressAttribute::Local(ip));
    }
    Change {
        what: format!("remove {ip}"),
        message: Message::DelAddress(message),
        flags: 0,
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
    pub mtu: u32,
    pub mac: Option<MacAddress>,
}

pub fn states(netlink: &mut Netlink) -> Result<HashMap<DeviceIndex, DeviceState>> {
    let mut states = HashMap::new();
    let request = Message::GetLink(LinkMessage::default());
    netlink.dump(request, |entry| states.extend(parse_state(entry)))?;
    Ok(states)
}

/// `None` if the namespace has no such device.
pub fn state(netlink: &mut Netlink, device: DeviceIndex) -> Result<Option<DeviceState>> {
    match netlink.get(Message::GetLink(link_message(device))) {
        Ok(entry) => Ok(parse_state(&entry).map(|(_, state)| state)),
        Err(why) if errno_of(&why) == Some(Errno::ENODEV) => Ok(None),
        Err(why) => Err(why),
    }
}

/// `entry` is an `ifinfomsg` with its attributes.
pub fn parse_state(entry: &[u8]) -> Option<(DeviceIndex, DeviceState)> {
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
        mtu: u32_at(find_attribute(attributes, libc::IFLA_MTU)?, 0)?,
        mac: find_attribute(attributes, libc::IFLA_ADDRESS)
            .and_then(|bytes| bytes.try_into().ok())
            .map(MacAddress),
    };
    Some((index, state))
}
