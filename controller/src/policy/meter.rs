//! Turns the readings of a flow's counter into rates.

use testbed_openflow::Traffic;
use testbed_units::{Bytes, Moment, Rate};

/// Acknowledgements and requests are smaller than this on average, and packets of data larger.
const SMALL_PACKET_BYTES: u64 = 200;

/// Whether the packets carried data, and not just acknowledgements.
pub(super) fn is_data(traffic: Traffic) -> bool {
    traffic.bytes > traffic.packets.saturating_mul(SMALL_PACKET_BYTES)
}

#[derive(Clone, Copy)]
pub(super) struct Meter {
    counted: Traffic,
    pub read_at: Moment,
}

impl Meter {
    pub fn new(now: Moment) -> Self {
        Self {
            counted: Traffic::default(),
            read_at: now,
        }
    }

    /// The rate since the last reading, if the flow carried data and not just acknowledgements.
    pub fn read(&mut self, counted: Traffic, now: Moment) -> Option<Rate> {
        let bytes = counted.bytes.saturating_sub(self.counted.bytes);
        let packets = counted.packets.saturating_sub(self.counted.packets);
        let elapsed = now.since(self.read_at);
        self.counted = counted;
        self.read_at = now;

        let carried_data = is_data(Traffic { packets, bytes });
        carried_data.then(|| Rate::of(Bytes(bytes), elapsed))
    }
}
