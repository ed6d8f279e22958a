//! Requests about routes and the rules that choose among their tables, and questions about what the
//! kernel would do with a packet.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::neighbour::NeighbourMessage;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteHeader, RouteMessage, RouteMetric,
    RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use testbed_switch::DeviceIndex;
use testbed_units::{Address, MacAddress};

use super::netlink::{Change, Netlink, find_attribute, u32_at};
use crate::plan::{Route, SourceRule};

const RTAX_RTO_MIN: u32 = 13;

/// What TCP has to be told by each route, since no setting of a namespace can say it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TcpSettings {
    pub congestion: Option<String>,
    /// What `congestion` was before a change. A route that still has this loses it.
    pub former_congestion: Option<String>,
    /// The shortest retransmission timeout.
    pub least_timeout: Option<Duration>,
}

impl TcpSettings {
    /// Brings `metrics` up to date. Returns whether that has changed them.
    pub(super) fn complete(&self, metrics: &mut Vec<RouteMetric>) -> bool {
        let before = metrics.clone();
        let former = self.former_congestion.clone().map(RouteMetric::CcAlgo);
        metrics.retain(|metric| Some(metric) != former.as_ref());
        if let Some(name) = &self.congestion
            && !metrics
                .iter()
                .any(|metric| matches!(metric, RouteMetric::CcAlgo(_)))
        {
            metrics.push(RouteMetric::CcAlgo(name.clone()));
        }
        if let Some(timeout) = self.least_timeout
            && !metrics
                .iter()
                .any(|metric| matches!(metric, RouteMetric::RtoMin(_) | RouteMetric::Lock(_)))
        {
            metrics.push(RouteMetric::RtoMin(timeout.as_millis() as u32));
            // TCP heeds this metric only if it is locked.
            metrics.push(RouteMetric::Lock(1 << RTAX_RTO_MIN));
        }
        *metrics != before
    }
}

pub(super) fn family_of(ip: IpAddr) -> AddressFamily {
    if ip.is_ipv4() {
        AddressFamily::Inet
    } else {
        AddressFamily::Inet6
    }
}

fn route_address(ip: IpAddr) -> RouteAddress {
    match ip {
        IpAddr::V4(ip) => RouteAddress::Inet(ip),
        IpAddr::V6(ip) => RouteAddress::Inet6(ip),
    }
}

fn message_for(to: Address) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = family_of(to.ip);
    message.header.destination_prefix_length = to.prefix;
    message
        .attributes
        .push(RouteAttribute::Destination(route_address(to.ip)));
    message
}

fn route_message(route: Route) -> RouteMessage {
    let mut message = message_for(route.to);
    message.header.table = RouteHeader::RT_TABLE_MAIN;
    message.header.protocol = RouteProtocol::Static;
    message.header.scope = RouteScope::Link;
    message.header.kind = RouteType::Unicast;
    message
        .attributes
        .push(RouteAttribute::Oif(route.device.0.into()));
    message
        .attributes
        .push(RouteAttribute::Priority(route.metric));
    message
        .attributes
        .extend(route.table.map(RouteAttribute::Table));
    if let Some(via) = route.via {
        message.header.scope = RouteScope::Universe;
        message
            .header
            .flags
            .set(RouteFlags::Onlink, route.is_via_other_subnet);
        message
            .attributes
            .push(RouteAttribute::Gateway(route_address(via)));
    }
    if let Some(own) = route.of_address {
        // This is just what the kernel has made, so it still goes when its address does.
        message.header.protocol = RouteProtocol::Kernel;
        message
            .attributes
            .push(RouteAttribute::PrefSource(route_address(own)));
    }
    message
}

/// `None` if the kernel has made just that route itself.
pub fn add_route(route: Route, tcp: &TcpSettings) -> Option<Change> {
    let mut metrics = Vec::from_iter(route.mtu.map(RouteMetric::Mtu));
    tcp.complete(&mut metrics);
    if metrics.is_empty() && route.of_address.is_some() {
        return None;
    }
    let mut message = route_message(route);
    if !metrics.is_empty() {
        message.attributes.push(RouteAttribute::Metrics(metrics));
    }
    let mut what = format!("add a route to {}", route.to);
    if let Some(name) = &tcp.congestion {
        what += &format!(" with the congestion control {name}");
    }
    Some(Change {
        what,
        message: Message::NewRoute(message),
        flags: NLM_F_CREATE | NLM_F_REPLACE,
    })
}

pub fn remove_route(route: Route) -> Change {
    Change {
        what: format!("remove the route to {}", route.to),
        message: Message::DelRoute(route_message(route)),
        flags: 0,
    }
}

fn rule_message(SourceRule { source, table }: SourceRule) -> RuleMessage {
    let mut message = RuleMessage::default();
    message.header.family = family_of(source);
    message.header.src_len = Address::alone(source).prefix;
    message.header.action = RuleAction::ToTable;
    message.attributes = vec![RuleAttribute::Source(source), RuleAttribute::Table(table)];
    message
}

pub fn add_rule(rule: SourceRule) -> Change {
    Change {
        what: format!("give packets from {} their own routes", rule.source),
        message: Message::NewRule(rule_message(rule)),
        flags: NLM_F_CREATE,
    }
}

pub fn remove_rule(rule: SourceRule) -> Change {
    Change {
        what: format!("remove the rule for {}", rule.source),
        message: Message::DelRule(rule_message(rule)),
        flags: 0,
    }
}

/// What a namespace does with a packet.
pub enum Verdict {
    Keeps,
    SendsOn {
        device: u32,
        via: Option<Ipv4Addr>,
        /// The address that the namespace would send from itself.
        source: Option<Ipv4Addr>,
    },
}

/// Asks as `ip route get` does. `arrival` has the device and the source of a packet that comes in.
/// If the packet would be dropped, this fails with the kernel's reason.
pub fn look_up(
    netlink: &mut Netlink,
    to: Ipv4Addr,
    arrival: Option<(DeviceIndex, Ipv4Addr)>,
) -> Result<Verdict> {
    // Offsets in `rtmsg`.
    const TYPE_OFFSET: usize = 7;
    const ATTRIBUTES_OFFSET: usize = 12;

    let mut message = message_for(Address::alone(to.into()));
    if let Some((device, source)) = arrival {
        message.header.source_prefix_length = 32;
        message
            .attributes
            .push(RouteAttribute::Source(RouteAddress::Inet(source)));
        message
            .attributes
            .push(RouteAttribute::Iif(device.0.into()));
    }
    let answer = netlink.get(Message::GetRoute(message))?;
    if answer.get(TYPE_OFFSET) != Some(&libc::RTN_UNICAST) {
        return Ok(Verdict::Keeps);
    }
    let attribute = |kind| find_attribute(answer.get(ATTRIBUTES_OFFSET..)?, kind);
    let address = |kind| Some(Ipv4Addr::from(*attribute(kind)?.first_chunk()?));
    let device = attribute(libc::RTA_OIF).and_then(|bytes| u32_at(bytes, 0));
    Ok(Verdict::SendsOn {
        device: device.context("a route has no device")?,
        via: address(libc::RTA_GATEWAY),
        source: address(libc::RTA_PREFSRC),
    })
}

/// The MAC address that ARP, or a user, has given the namespace for a neighbour.
pub fn known_mac(
    netlink: &mut Netlink,
    device: DeviceIndex,
    ip: Ipv4Addr,
) -> Result<Option<MacAddress>> {
    // Offsets in `ndmsg`.
    const DEVICE_OFFSET: usize = 4;
    const ATTRIBUTES_OFFSET: usize = 12;

    let mac_if_wanted = |entry: &[u8]| {
        let attribute = |kind| find_attribute(entry.get(ATTRIBUTES_OFFSET..)?, kind);
        let is_wanted = u32_at(entry, DEVICE_OFFSET)? == u32::from(device.0)
            && attribute(libc::NDA_DST)? == ip.octets();
        let mac = MacAddress(attribute(libc::NDA_LLADDR)?.try_into().ok()?);
        is_wanted.then_some(mac)
    };
    let mut found = None;
    let request = Message::GetNeighbour(NeighbourMessage::default());
    netlink.dump(request, |entry| found = found.or(mac_if_wanted(entry)))?;
    Ok(found)
}
