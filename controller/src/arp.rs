//! Answers ARP from the map. No request is ever flooded, so loops cannot make a storm.

use std::net::Ipv4Addr;

use etherparse::{ArpEthIpv4Packet, ArpOperation, NetHeaders, PacketBuilder, PacketHeaders};

use crate::NetworkMap;

pub(crate) fn parse(frame: &[u8]) -> Option<ArpEthIpv4Packet> {
    let NetHeaders::Arp(packet) = PacketHeaders::from_ethernet_slice(frame).ok()?.net? else {
        return None;
    };
    packet.try_eth_ipv4().ok()
}

fn emit(packet: ArpEthIpv4Packet, to: [u8; 6]) -> Option<Vec<u8>> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2(packet.sender_mac, to)
        .arp(packet.into())
        .write(&mut frame)
        .ok()
        .map(|()| frame)
}

/// A request from no address (RFC 5227), which its owner answers and learns nothing from.
pub(crate) fn probe_for(address: Ipv4Addr, sender_mac: [u8; 6]) -> Option<Vec<u8>> {
    let (operation, target_ipv4) = (ArpOperation::REQUEST, address.octets());
    emit(
        ArpEthIpv4Packet {
            operation,
            sender_mac,
            sender_ipv4: [0; 4],
            target_mac: [0; 6],
            target_ipv4,
        },
        [0xff; 6],
    )
}

/// The reply to `frame`, if it is a request for the address of another host.
pub(crate) fn reply_to(frame: &[u8], map: &NetworkMap) -> Option<Vec<u8>> {
    let request = parse(frame).filter(|arp| arp.operation == ArpOperation::REQUEST)?;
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
    emit(answer, request.sender_mac)
}
