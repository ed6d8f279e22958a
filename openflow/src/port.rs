//! Ports (section 7.2.1), changes to them, and their statistics (section 7.3.5.6).

use std::time::Duration;

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, put_padding, put_text};
use crate::layout::layout;
use crate::{ErrorCode, MacAddress, PortNo, Traffic};

const NAME_BYTES: usize = 16;

/// A port, as its switch describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub number: PortNo,
    pub address: MacAddress,
    pub name: String,
    /// The `CONFIG_` bits, which a controller sets.
    pub config: u32,
    /// The `STATE_` bits, which the switch sets.
    pub state: u32,
    /// Four sets of feature bits: the current, the advertised, the supported, and the peer's.
    pub features: [u32; 4],
    pub current_kbps: u32,
    pub max_kbps: u32,
}

impl Port {
    pub const CONFIG_DOWN: u32 = 1;
    pub const CONFIG_NO_RECEIVE: u32 = 1 << 2;
    /// This one is from OpenFlow 1.0. The port drops the frames of the spanning tree protocol.
    pub const CONFIG_NO_RECEIVE_STP: u32 = 1 << 3;
    /// So is this one. The port is left out of `FLOOD`, but not of `ALL`.
    pub const CONFIG_NO_FLOOD: u32 = 1 << 4;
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

impl Codec for Port {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let number = reader.read()?;
        reader.skip(4)?;
        let address = reader.read()?;
        reader.skip(2)?;
        let name = reader.read_text(NAME_BYTES)?;
        let config = reader.read()?;
        let state = reader.read()?;
        let features = reader.read()?;
        let current_kbps = reader.read()?;
        let max_kbps = reader.read()?;
        Ok(Self {
            number,
            address,
            name,
            config,
            state,
            features,
            current_kbps,
            max_kbps,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.number.emit(out);
        put_padding(out, 4);
        self.address.emit(out);
        put_padding(out, 2);
        put_text(out, &self.name, NAME_BYTES);
        self.config.emit(out);
        self.state.emit(out);
        self.features.emit(out);
        self.current_kbps.emit(out);
        self.max_kbps.emit(out);
    }
}

/// What has happened to a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortChange {
    Added = 0,
    Deleted = 1,
    Modified = 2,
}

impl Codec for PortChange {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        match reader.read::<u8>()? {
            0 => Ok(Self::Added),
            1 => Ok(Self::Deleted),
            2 => Ok(Self::Modified),
            number => ErrorCode::BAD_TYPE.refuse(format!("{number} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u8(*self as u8);
    }
}

/// The message by which a switch tells of a change to a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortStatus {
    pub change: PortChange,
    pub port: Port,
}
layout!(PortStatus { change + pad(7), port });

/// A request to change a port's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortMod {
    pub port: PortNo,
    /// The port's own address, by which the switch checks that the right port is meant.
    pub address: MacAddress,
    pub config: u32,
    /// The bits of `config` that are to change.
    pub mask: u32,
    /// The feature bits to advertise, or 0 to leave them as they are.
    pub advertise: u32,
}
layout!(PortMod { port + pad(4), address + pad(2), config, mask, advertise + pad(4) });

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortStats {
    pub port: PortNo,
    pub received: Traffic,
    pub sent: Traffic,
    /// The drops on receipt, the drops on sending, and then the six counters of errors.
    pub drops_and_errors: [u64; 8],
    pub age: Duration,
}

impl PortStats {
    /// The value of a counter that the switch does not keep (section 5.8).
    pub const NOT_COUNTED: u64 = u64::MAX;
}

/// Both counts of packets come before both counts of bytes, so [`Traffic`]'s layout does not apply.
impl Codec for PortStats {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        let port = reader.read()?;
        reader.skip(4)?;
        let received_packets = reader.read()?;
        let sent_packets = reader.read()?;
        let received_bytes = reader.read()?;
        let sent_bytes = reader.read()?;
        let drops_and_errors = reader.read()?;
        let age = reader.read()?;
        Ok(Self {
            port,
            received: Traffic {
                packets: received_packets,
                bytes: received_bytes,
            },
            sent: Traffic {
                packets: sent_packets,
                bytes: sent_bytes,
            },
            drops_and_errors,
            age,
        })
    }

    fn emit(&self, out: &mut Vec<u8>) {
        self.port.emit(out);
        put_padding(out, 4);
        self.received.packets.emit(out);
        self.sent.packets.emit(out);
        self.received.bytes.emit(out);
        self.sent.bytes.emit(out);
        self.drops_and_errors.emit(out);
        self.age.emit(out);
    }
}
