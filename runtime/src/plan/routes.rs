//! The IP routes of each host.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_labfile::{Node, RealLab};
use testbed_switch::DeviceIndex;
use testbed_units::{Address, HostId, Speed};

use super::Plan;

/// Linux's shortest retransmission timeout.
const LEAST_TIMEOUT: Duration = Duration::from_millis(200);
/// The timeout follows the lab's speed only this far: acknowledgements may be delayed by 40 ms at
/// any speed, and a timeout of many seconds would look like a failure.
const SCALED_TIMEOUT: RangeInclusive<Duration> =
    Duration::from_millis(50)..=Duration::from_secs(20);
/// The destination of a default route.
const ANYWHERE: Address = Address {
    ip: Ipv4Addr::UNSPECIFIED,
    prefix: 0,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub to: Address,
    pub device: DeviceIndex,
    /// Where it is below the device's.
    pub mtu: Option<u32>,
    /// TCP's shortest retransmission timeout, where it is not the kernel's own.
    pub least_timeout: Option<Duration>,
}

impl Plan {
    /// The host's routes. They carry its congestion control, which no sysctl of a new namespace can
    /// be relied on to do.
    pub fn routes(&self, lab: &RealLab, host: HostId) -> Vec<Route> {
        let least_timeout = least_timeout(lab.speed);
        let addresses = &lab.hosts[host.0].addresses;
        let mut routes: Vec<Route> = Vec::new();
        for (&(id, end), &own) in self.interfaces[host.0].iter().zip(addresses) {
            let link = &lab.links[id.0];
            let device = self.device((id, end)).index;
            let own_mtu = link.shapes[end].mtu;
            let mtu = if own_mtu < link.shapes[1 - end].mtu {
                Some(own_mtu)
            } else {
                None
            };
            let mut targets = destinations(lab, own, link.ends[1 - end], routes.is_empty());
            targets.retain(|&to| routes.iter().all(|route| route.to != to));
            for to in targets {
                routes.push(Route {
                    to,
                    device,
                    mtu,
                    least_timeout,
                });
            }
        }
        routes
    }
}

/// What an interface with the address `own` reaches through `peer`. Only a host's first interface
/// gets a default route, and only if some host is outside its subnet.
fn destinations(lab: &RealLab, own: Address, peer: Node, is_first: bool) -> Vec<Address> {
    if let Node::Host(peer) = peer {
        let addresses = lab.hosts[peer.0].addresses.iter();
        return addresses
            .map(|address| Address {
                prefix: 32,
                ..*address
            })
            .collect();
    }
    if is_first && lab.hosts.iter().any(|other| !own.contains(other.ip())) {
        vec![own.network(), ANYWHERE]
    } else {
        vec![own.network()]
    }
}

/// `None` where the kernel's own is right.
fn least_timeout(speed: Speed) -> Option<Duration> {
    if speed == Speed::REAL {
        return None;
    }
    let scaled = speed.real_time(LEAST_TIMEOUT);
    Some(scaled.clamp(*SCALED_TIMEOUT.start(), *SCALED_TIMEOUT.end()))
}
