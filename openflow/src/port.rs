//! Ports (section 7.2.1), their queues (7.2.2), and the statistics of both (7.3.5.6, 7.3.5.8).

use std::fmt;
use std::time::Duration;

use bytes::BufMut;
use testbed_units::PortNo;

use crate::wire::{Parsed, Reader, Wire, layout, numbered, put_sized};
use crate::{ErrorCode, Traffic};

layout!(PortNo { 0 });

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MacAddress(pub [u8; 6]);
layout!(MacAddress { 0 });

impl MacAddress {
    /// The address in the low 48 bits of `bits`.
    pub fn from_bits(bits: u64) -> Self {
        let [_, _, octets @ ..] = bits.to_be_bytes();
        Self(octets)
    }
}

impl fmt::Display for MacAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub number: PortNo,
    pub address: MacAddress,
    pub name: String,
    pub config: u32,
    pub state: u32,
    /// Feature bits: current, advertised, supported, and the peer's.
    pub features: [u32; 4],
    pub current_kbps: u32,
    pub max_kbps: u32,
}

impl Port {
    pub const CONFIG_DOWN: u32 = 1;
    pub const CONFIG_NO_RECEIVE: u32 = 1 << 2;
    pub const CONFIG_NO_FORWARD: u32 = 1 << 5;
    pub const CONFIG_NO_PACKET_IN: u32 = 1 << 6;
    pub const STATE_LINK_DOWN: u32 = 1;
    pub const STATE_LIVE: u32 = 1 << 2;
    /// The speed is none of the named ones: `current_kbps` has it.
    pub const FEATURE_OTHER_RATE: u32 = 1 << 10;

    pub fn is_up(&self) -> bool {
        self.config & Self::CONFIG_DOWN == 0 && self.state & Self::STATE_LINK_DOWN == 0
    }
}

layout!(Port { number + 4, address + 2, name[16], config, state, features, current_kbps, max_kbps });

numbered!(PortChange: u8, BAD_TYPE { Added, Deleted, Modified });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortStatus {
    pub change: PortChange,
    pub port: Port,
}
layout!(PortStatus { change + 7, port });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortMod {
    pub port: PortNo,
    /// The port's own, as a check.
    pub address: MacAddress,
    pub config: u32,
    pub mask: u32,
    pub advertise: u32,
}
layout!(PortMod { port + 4, address + 2, config, mask, advertise + 4 });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortStats {
    pub port: PortNo,
    pub received: Traffic,
    pub sent: Traffic,
    /// Drops on receipt and on sending, then the six error counters.
    pub faults: [u64; 8],
    pub age: Duration,
}

impl PortStats {
    /// The value of a counter that the switch does not keep (section 5.8).
    pub const NOT_COUNTED: u64 = u64::MAX;
}

impl Wire for PortStats {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let ([port, _], packets, bytes): (_, [u64; 2], [u64; 2]) = (r.get()?, r.get()?, r.get()?);
        let [received, sent] = [0, 1].map(|way| Traffic {
            packets: packets[way],
            bytes: bytes[way],
        });
        Ok(Self {
            port: PortNo(port),
            received,
            sent,
            faults: r.get()?,
            age: r.get()?,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        [self.port.0, 0].emit(out);
        [
            self.received.packets,
            self.sent.packets,
            self.received.bytes,
            self.sent.bytes,
        ]
        .emit(out);
        self.faults.emit(out);
        self.age.emit(out);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    pub id: u32,
    pub port: PortNo,
    /// As they stand on the wire.
    pub properties: Vec<u8>,
}

impl Wire for Queue {
    fn parse(r: &mut Reader) -> Parsed<Self> {
        let (id, port) = (r.get()?, r.get()?);
        let mut body = r.sized(8, ErrorCode::BAD_LENGTH)?;
        body.skip(6)?;
        Ok(Self {
            id,
            port,
            properties: body.get()?,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        [self.id, self.port.0].emit(out);
        put_sized(out, 8, |out| {
            out.put_bytes(0, 6);
            out.put_slice(&self.properties);
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueConfig {
    pub port: PortNo,
    pub queues: Vec<Queue>,
}
layout!(QueueConfig { port + 4, queues });

/// All ones stand for every port, and for every queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueFilter {
    pub port: PortNo,
    pub queue: u32,
}
layout!(QueueFilter { port, queue });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueStats {
    pub port: PortNo,
    pub queue: u32,
    pub bytes: u64,
    pub packets: u64,
    pub overruns: u64,
    pub age: Duration,
}
layout!(QueueStats {
    port,
    queue,
    bytes,
    packets,
    overruns,
    age
});
