//! The LLDP frames (IEEE 802.1AB) by which the controller finds links. It reads no others.

use std::ops::Range;

use testbed_openflow::{DatapathId, PortNo};

pub(super) const ETHERTYPE: u16 = 0x88cc;
/// The sender of all frames of the controller's own making.
pub(super) const CONTROLLER_MAC: [u8; 6] = [0x0e, 0x7e, 0x57, 0xbe, 0xd0, 0x01];
const NEAREST_BRIDGE_MAC: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];

// The types of the fields that every LLDP frame has.
const END: u8 = 0;
const CHASSIS_ID: u8 = 1;
const PORT_ID: u8 = 2;
const TIME_TO_LIVE: u8 = 3;

/// The subtype of an id that is a name of the sender's choosing.
const LOCALLY_ASSIGNED: char = '\x07';
const TIME_TO_LIVE_SECONDS: u16 = 120;

// Where `emit` puts the hexadecimal digits of the two ids.
const DATAPATH_DIGITS: Range<usize> = 17..33;
const PORT_DIGITS: Range<usize> = 36..44;

/// The frame that a switch is to send out of `port`.
pub(super) fn emit(datapath: DatapathId, port: PortNo) -> Vec<u8> {
    let chassis_id = format!("{LOCALLY_ASSIGNED}{:016x}", datapath.0);
    let port_id = format!("{LOCALLY_ASSIGNED}{:08x}", port.0);
    let mut frame = Vec::new();
    frame.extend(NEAREST_BRIDGE_MAC);
    frame.extend(CONTROLLER_MAC);
    frame.extend(ETHERTYPE.to_be_bytes());
    push_field(&mut frame, CHASSIS_ID, chassis_id.as_bytes());
    push_field(&mut frame, PORT_ID, port_id.as_bytes());
    push_field(
        &mut frame,
        TIME_TO_LIVE,
        &TIME_TO_LIVE_SECONDS.to_be_bytes(),
    );
    push_field(&mut frame, END, &[]);
    frame
}

/// A field starts with 7 bits of type and 9 of length. No value here needs the ninth.
fn push_field(frame: &mut Vec<u8>, field_type: u8, value: &[u8]) {
    frame.push(field_type << 1);
    frame.push(value.len() as u8);
    frame.extend(value);
}

/// Where the frame was sent from, if it is one that [`emit`] made.
pub(super) fn parse(frame: &[u8]) -> Option<(DatapathId, PortNo)> {
    let datapath = DatapathId(parse_hex(frame.get(DATAPATH_DIGITS)?)?);
    let port = PortNo(parse_hex(frame.get(PORT_DIGITS)?)? as u32);
    let is_ours = frame.starts_with(&emit(datapath, port));
    is_ours.then_some((datapath, port))
}

fn parse_hex(digits: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(digits).ok()?;
    u64::from_str_radix(digits, 16).ok()
}
