//! Bookkeeping that policies share: the rates promised on each link, and what counters say of a flow.

use std::collections::HashMap;

use testbed_openflow::Traffic;
use testbed_units::{Bytes, Flow, Moment, Rate};

use crate::{Hop, NetworkMap, Path};

/// Acknowledgements and requests are smaller than this on average.
const BULK_PACKET: u64 = 200;
/// For rounding in the demands that exactly fill a link.
const LEEWAY: f64 = 1.001;

/// Bits a second on each link.
#[derive(Default)]
pub(super) struct Reservations(HashMap<Hop, f64>);

impl Reservations {
    pub fn add(&mut self, path: &Path, demand: Rate) {
        path.iter()
            .for_each(|&hop| *self.0.entry(hop).or_default() += demand.bits_per_second() as f64);
    }

    /// The last hop is the receiver's own link, which natural demands never overfill.
    pub fn has_room_on(&self, path: &Path, demand: Rate, map: &NetworkMap) -> bool {
        path.iter()
            .rev()
            .skip(1)
            .all(|&hop| self.has_room(hop, demand, map))
    }

    fn has_room(&self, hop: Hop, demand: Rate, map: &NetworkMap) -> bool {
        self.0.get(&hop).unwrap_or(&0.0) + demand.bits_per_second() as f64
            <= map.rate(hop).bits_per_second() as f64 * LEEWAY
    }

    pub fn first_fit(&self, flow: Flow, demand: Rate, map: &NetworkMap) -> Option<Path> {
        map.first_path(flow.source, flow.destination, |hop| {
            self.has_room(hop, demand, map)
        })
    }
}

/// Turns the readings of a flow's counter into rates.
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
        let before = std::mem::replace(
            self,
            Self {
                counted,
                read_at: now,
            },
        );
        let (bytes, packets) = (
            counted.bytes.saturating_sub(before.counted.bytes),
            counted.packets.saturating_sub(before.counted.packets),
        );
        (bytes > packets.saturating_mul(BULK_PACKET))
            .then(|| Rate::of(Bytes(bytes), now.since(before.read_at)))
    }
}
