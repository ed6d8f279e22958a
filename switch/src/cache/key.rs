//! Which packets the kernel can cache, and under what key. Mirrors `forward` in `bpf/cache.c`.

use crate::DeviceIndex;
use crate::frame::be16;

/// The bytes of `struct key`.
pub(super) type Key = [u8; 32];

/// Ethernet, IPv4 and TCP headers without options: all that a cached decision can depend on.
const SAMPLE_BYTES: usize = 54;

/// The start of a cacheable packet, kept so that the pipeline can be asked about it again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub device: DeviceIndex,
    pub bytes: [u8; SAMPLE_BYTES],
}

impl Sample {
    pub fn of(device: DeviceIndex, frame: &[u8]) -> Option<Self> {
        let needed = match frame.get(23)? {
            6 => SAMPLE_BYTES,
            1 | 17 => 42,
            _ => return None,
        };
        let mut bytes = [0; SAMPLE_BYTES];
        bytes[..needed].copy_from_slice(frame.get(..needed)?);
        let is_plain_ipv4 = be16(frame, 12)? == 0x0800 && frame[14] == 0x45;
        (is_plain_ipv4 && be16(frame, 20)? & 0x3fff == 0).then_some(Self { device, bytes })
    }

    pub(super) fn key(&self, with_ports: bool) -> Key {
        let (frame, mut key) = (&self.bytes, [0; 32]);
        key[..4].copy_from_slice(&u32::from(self.device.0).to_ne_bytes());
        key[4..16].copy_from_slice(&frame[..12]);
        key[16..24].copy_from_slice(&frame[26..34]);
        (key[24], key[25]) = (frame[15], frame[23]);
        if with_ports {
            let width = if frame[23] == 1 { 2 } else { 4 };
            key[26..28].copy_from_slice(&1u16.to_ne_bytes());
            key[28..28 + width].copy_from_slice(&frame[34..34 + width]);
        }
        key
    }
}
