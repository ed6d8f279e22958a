//! What a host's kernel would do with a packet. Nothing is sent or counted.

use std::net::Ipv4Addr;

use anyhow::Result;
use testbed_labfile::{LinkId, RealLab};
use testbed_units::{HostId, MacAddress};

use crate::linux::routes::{self, Verdict};
use crate::linux::{devices, errno_of};
use crate::plan::Home;
use crate::protocol::requests::AskHost;
use crate::protocol::{HostDeparture, HostTreatment};
use crate::supervisor::network::Network;

pub fn explain(lab: &RealLab, network: &Network, request: &AskHost) -> Result<HostTreatment> {
    let AskHost { host, to, arrival } = *request;
    let mut incoming = None;
    if let Some(arrival) = arrival {
        let at = (arrival.link, arrival.end);
        if mac_of(network, at)? != Some(arrival.to_mac) && !arrival.to_mac.is_group() {
            return Ok(HostTreatment::IsForAnotherMac);
        }
        incoming = Some((network.plan.device(at).index, arrival.source));
    }
    let verdict = routes::look_up(&mut network.sites.hosts[host.0].netlink(), to, incoming);
    let (device, via, source) = match verdict {
        Ok(Verdict::SendsOn {
            device,
            via,
            source,
        }) => (device, via, source),
        Ok(Verdict::Keeps) => return Ok(HostTreatment::Keeps),
        Err(why) if errno_of(&why).is_some() => return Ok(HostTreatment::HasNoRoute),
        Err(why) => return Err(why),
    };
    let mut interfaces = network.plan.interfaces[host.0].iter().copied();
    let Some(at) = interfaces.find(|&at| u32::from(network.plan.device(at).index.0) == device)
    else {
        return Ok(HostTreatment::UsesOwnDevice);
    };
    let next_hop = via.unwrap_or(to);
    let device = network.plan.device(at).index;
    let known = routes::known_mac(&mut network.sites.hosts[host.0].netlink(), device, next_hop)?;
    Ok(HostTreatment::Sends(HostDeparture {
        link: at.0,
        end: at.1,
        source,
        from_mac: mac_of(network, at)?.unwrap_or(network.plan.device(at).mac),
        next_hop,
        to_mac: match known {
            Some(mac) => Some(mac),
            None => answer_to_arp(lab, network, host, at.0, next_hop)?,
        },
    }))
}

/// As the kernel has it, since a program may have changed it.
fn mac_of(network: &Network, at: (LinkId, usize)) -> Result<Option<MacAddress>> {
    let device = network.plan.device(at);
    let states = devices::states(&mut network.sites.of(device).netlink())?;
    Ok(states.get(&device.index).and_then(|state| state.mac))
}

/// The MAC address of the interface, on the segment of `link`, whose host has the address.
fn answer_to_arp(
    lab: &RealLab,
    network: &Network,
    asker: HostId,
    link: LinkId,
    ip: Ipv4Addr,
) -> Result<Option<MacAddress>> {
    let segments = lab.segments();
    let mut candidates = Vec::new();
    for &(other, end) in network.plan.interfaces.iter().flatten() {
        if let Home::Host(host, index) = network.plan.device((other, end)).home
            && host != asker
            && segments[other.0] == segments[link.0]
        {
            let is_planned = lab.hosts[host.0].interfaces[index]
                .ipv4
                .is_some_and(|it| it.ip == ip);
            candidates.push((!is_planned, host, (other, end)));
        }
    }
    candidates.sort();
    for (_, host, at) in candidates {
        let verdict = routes::look_up(&mut network.sites.hosts[host.0].netlink(), ip, None);
        if matches!(verdict, Ok(Verdict::Keeps)) {
            return mac_of(network, at);
        }
    }
    Ok(None)
}
