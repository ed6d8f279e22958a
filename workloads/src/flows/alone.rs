//! The time that a TCP flow takes on an idle path of links that store and forward.

use std::time::Duration;

use testbed_units::{Bytes, Rate, TCP_FRAME_HEADERS};

use super::on_the_wire;

/// Linux's first window, in packets.
const FIRST_WINDOW: u64 = 10;
/// A SYN has eight bytes of options more than other packets.
const SYN: Bytes = Bytes(TCP_FRAME_HEADERS.0 + 8);

/// One direction of a link.
#[derive(Clone, Copy, Debug)]
pub struct Wire {
    pub rate: Option<Rate>,
    pub delay: Duration,
}

/// Each link of a path, in the direction of the data and back.
pub type PathWires = [[Wire; 2]];

const THERE: usize = 0;
const BACK: usize = 1;

fn time_on(wire: Wire, bytes: Bytes) -> Duration {
    wire.rate
        .map_or(Duration::ZERO, |rate| rate.time_for(bytes))
}

fn crossing(path: &PathWires, way: usize, frame: Bytes) -> Duration {
    let wires = path.iter().map(|link| link[way]);
    wires.map(|wire| wire.delay + time_on(wire, frame)).sum()
}

/// From the sender's SYN to the arrival of the last byte. A full packet has `payload`.
pub fn time_alone(path: &PathWires, size: Bytes, payload: Bytes) -> Duration {
    let at_bottleneck = |bytes| {
        let times = path.iter().map(|link| time_on(link[THERE], bytes));
        times.max().unwrap_or_default()
    };
    let handshake = crossing(path, THERE, SYN) + crossing(path, BACK, SYN);
    let first_frame = size.min(payload) + TCP_FRAME_HEADERS;
    let first_crossing = crossing(path, THERE, first_frame);
    let rest = on_the_wire(size, payload).saturating_sub(first_frame);
    let mut time = handshake + first_crossing + at_bottleneck(rest);

    // In slow start the sender waits whenever a window has left before its first acknowledgement
    // is back.
    let round_trip = first_crossing + crossing(path, BACK, TCP_FRAME_HEADERS);
    let mut packets_left = size.0.div_ceil(payload.0);
    let mut window = FIRST_WINDOW;
    while packets_left > window {
        time += round_trip.saturating_sub(at_bottleneck(first_frame.times(window)));
        packets_left -= window;
        window *= 2;
    }
    time
}
