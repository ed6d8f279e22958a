//! Answers ARP from the map. No request is ever flooded, so loops cannot make a storm.

use std::net::Ipv4Addr;

use etherparse::{ArpEthIpv4Packet, ArpOperation, NetHeaders, PacketBuilder, PacketHeaders};

use crate::NetworkMap;

/// The reply to `frame`, if it is a request for the address of another host.
pub(crate) fn reply_to(frame: &[u8], map: &NetworkMap) -> Option<Vec<u8>> {
    let NetHeaders::Arp(packet) = PacketHeaders::from_ethernet_slice(frame).ok()?.net? else {
        return None;
    };
    let request =
        packet.try_eth_ipv4().ok().filter(|arp| arp.operation == ArpOperation::REQUEST)?;
    let owner = map.hosts().get(&Ipv4Addr::from(request.target_ipv4))?.mac.0;
    // A host that probes for its own address would take an answer for a conflict.
    if owner == request.sender_mac {
        return None;
    }
    let answer = ArpEthIpv4Packet {
        operation: ArpOperation::REPLY,
        sender_mac: owner,
        sender_ipv4: request.target_ipv4,
        target_mac: request.sender_mac,
        target_ipv4: request.sender_ipv4,
    };
    let mut reply = Vec::new();
    PacketBuilder::ethernet2(owner, request.sender_mac)
        .arp(answer.into())
        .write(&mut reply)
        .ok()?;
    Some(reply)
}
