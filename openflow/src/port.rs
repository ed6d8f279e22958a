//! Ports (section 7.2.1) and their statistics (section 7.3.5.6).

use std::fmt;
use std::time::Duration;

use bytes::BufMut;

use crate::Traffic;
use crate::wire::{Parsed, Reader, put_duration, put_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortNo(pub u32);

impl PortNo {
    pub const MAX: Self = Self(0xffff_ff00);
    pub const IN_PORT: Self = Self(0xffff_fff8);
    pub const TABLE: Self = Self(0xffff_fff9);
    pub const FLOOD: Self = Self(0xffff_fffb);
    pub const ALL: Self = Self(0xffff_fffc);
    pub const CONTROLLER: Self = Self(0xffff_fffd);
    pub const ANY: Self = Self(0xffff_ffff);

    /// Whether the number can name a real port rather than a reserved one.
    pub fn is_physical(self) -> bool {
        (1..=Self::MAX.0).contains(&self.0)
    }
}

impl fmt::Display for PortNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match *self {
            Self::IN_PORT => "in_port",
            Self::TABLE => "table",
            Self::FLOOD => "flood",
            Self::ALL => "all",
            Self::CONTROLLER => "controller",
            Self::ANY => "any",
            Self(number) => return number.fmt(f),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MacAddress(pub [u8; 6]);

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
    pub const STATE_LINK_DOWN: u32 = 1;
    pub const STATE_LIVE: u32 = 1 << 2;
    /// The speed is none of the named ones: `current_kbps` has it.
    pub const FEATURE_OTHER_RATE: u32 = 1 << 10;

    pub fn is_up(&self) -> bool {
        self.config & Self::CONFIG_DOWN == 0 && self.state & Self::STATE_LINK_DOWN == 0
    }

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let number = PortNo(r.u32()?);
        r.skip(4)?;
        let address = MacAddress::from_bits(r.uint(6)? as u64);
        r.skip(2)?;
        Ok(Self {
            number,
            address,
            name: r.text(16)?,
            config: r.u32()?,
            state: r.u32()?,
            features: [r.u32()?, r.u32()?, r.u32()?, r.u32()?],
            current_kbps: r.u32()?,
            max_kbps: r.u32()?,
        })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(self.number.0);
        out.put_u32(0);
        out.put_slice(&self.address.0);
        out.put_u16(0);
        put_text(out, &self.name, 16);
        out.put_u32(self.config);
        out.put_u32(self.state);
        self.features.iter().for_each(|&bits| out.put_u32(bits));
        out.put_u32(self.current_kbps);
        out.put_u32(self.max_kbps);
    }
}

/// The reason of a port-status message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortChange {
    Added,
    Deleted,
    Modified,
}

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

    pub(crate) fn parse(r: &mut Reader) -> Parsed<Self> {
        let port = PortNo(r.u32()?);
        r.skip(4)?;
        let packets = (r.u64()?, r.u64()?);
        let received = Traffic { packets: packets.0, bytes: r.u64()? };
        let sent = Traffic { packets: packets.1, bytes: r.u64()? };
        let mut faults = [0; 8];
        for counter in &mut faults {
            *counter = r.u64()?;
        }
        Ok(Self { port, received, sent, faults, age: r.duration()? })
    }

    pub(crate) fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(self.port.0);
        out.put_u32(0);
        let traffic =
            [self.received.packets, self.sent.packets, self.received.bytes, self.sent.bytes];
        traffic.iter().chain(&self.faults).for_each(|&counter| out.put_u64(counter));
        put_duration(out, self.age);
    }
}
