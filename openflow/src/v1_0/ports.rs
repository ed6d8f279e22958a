//! Ports (section 5.2.1). Their numbers have 16 bits, and their speeds are chosen from a list.

use bytes::BufMut;

use crate::codec::{Codec, Parsed, Reader, put_padding, put_text};
use crate::{Port, PortMod, PortNo};

pub(super) const DESCRIPTION_BYTES: usize = 48;
const NAME_BYTES: usize = 16;
/// The numbers from here on are reserved, and are the low halves of those of 1.3.
const FIRST_RESERVED: u16 = 0xff00;
/// This bit of a port's configuration turns off a spanning tree that the switch would run itself.
const NO_SPANNING_TREE: u32 = 1 << 1;
/// Each full-duplex speed in kbit/s, with its feature bit.
const SPEEDS: [(u32, u32); 4] = [
    (10_000, 1 << 1),
    (100_000, 1 << 3),
    (1_000_000, 1 << 5),
    (10_000_000, 1 << 6),
];

pub(super) fn widen(number: u16) -> PortNo {
    if number >= FIRST_RESERVED {
        PortNo(0xffff_0000 | u32::from(number))
    } else {
        PortNo(number.into())
    }
}

/// `None` for a number that 1.0 has no room for.
pub(super) fn narrow(port: PortNo) -> Option<u16> {
    let number = port.0 as u16;
    (widen(number) == port).then_some(number)
}

pub(super) fn read_number(reader: &mut Reader) -> Parsed<PortNo> {
    Ok(widen(reader.read()?))
}

/// For the ports of a lab's switches, all of whose numbers fit.
pub(super) fn put_number(out: &mut Vec<u8>, port: PortNo) {
    out.put_u16(port.0 as u16);
}

pub(super) fn put_description(out: &mut Vec<u8>, port: &Port) {
    let speed = SPEEDS.iter().find(|(kbps, _)| *kbps == port.current_kbps);
    put_number(out, port.number);
    port.address.emit(out);
    put_text(out, &port.name, NAME_BYTES);
    out.put_u32(port.config);
    out.put_u32(port.state & Port::STATE_LINK_DOWN);
    out.put_u32(speed.map_or(0, |&(_, bit)| bit));
    // Nothing is advertised or negotiated.
    put_padding(out, 12);
}

pub(super) fn read_change(reader: &mut Reader) -> Parsed<PortMod> {
    let change = PortMod {
        port: read_number(reader)?,
        address: reader.read()?,
        config: reader.read()?,
        mask: reader.read::<u32>()? & !NO_SPANNING_TREE,
        advertise: reader.read()?,
    };
    reader.skip(4)?;
    Ok(change)
}
