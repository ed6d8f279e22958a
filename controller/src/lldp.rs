//! The LLDP frames (IEEE 802.1AB) by which the controller finds links. It reads no others.

use testbed_openflow::{DatapathId, PortNo};

pub(crate) const ETHERTYPE: u16 = 0x88cc;
const NEAREST_BRIDGE: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];
/// The sender of all frames of the controller's own making.
pub(crate) const CONTROLLER_MAC: [u8; 6] = [0x0e, 0x7e, 0x57, 0xbe, 0xd0, 0x01];

pub(crate) fn emit(datapath: DatapathId, port: PortNo) -> Vec<u8> {
    // Each part starts with 7 bits of type and 9 of length. Subtype 7 is a name of the sender's choosing.
    let chassis = [&[1 << 1, 17, 7], format!("{:016x}", datapath.0).as_bytes()].concat();
    let port = [&[2 << 1, 9, 7], format!("{:08x}", port.0).as_bytes()].concat();
    let (lifetime, end) = ([3 << 1, 2, 0, 120], [0; 2]);
    [
        &NEAREST_BRIDGE[..],
        &CONTROLLER_MAC,
        &ETHERTYPE.to_be_bytes(),
        &chassis,
        &port,
        &lifetime,
        &end,
    ]
    .concat()
}

/// Where the frame was sent from.
pub(crate) fn parse(frame: &[u8]) -> Option<(DatapathId, PortNo)> {
    let number = |digits| u64::from_str_radix(str::from_utf8(frame.get(digits)?).ok()?, 16).ok();
    let (datapath, port) = (DatapathId(number(17..33)?), PortNo(number(36..44)? as u32));
    frame
        .starts_with(&emit(datapath, port))
        .then_some((datapath, port))
}
