//! What happened between each two samples, as shares of that time.

use std::time::Duration;

use testbed_units::{Bytes, Moment};

pub struct WireUse {
    pub sent: Bytes,
    /// Of its rate. `None` without one, or while that changed.
    pub used: Option<f64>,
    /// At the end.
    pub queued: Option<Bytes>,
    pub drops: Option<u64>,
}

pub struct DiskTime {
    pub moved: [Bytes; 2],
    /// Of the emulated disk's time, if it has a limit.
    pub used: Option<f64>,
    /// Of the real device's.
    pub busy: f64,
}

pub struct Interval {
    pub from: Moment,
    pub length: Duration,
    pub wires: Vec<WireUse>,
    pub disks: Vec<DiskTime>,
    /// Of all cores.
    pub busy: f64,
    pub stolen: f64,
    /// Threads that wanted a core at the end, for each core.
    pub crowding: f64,
    /// For each of the lab's network threads, the time that it ran or waited for a core.
    pub threads: Vec<f64>,
    pub frames_lost: u64,
}

impl Interval {
    pub fn seconds(&self) -> f64 {
        self.length.as_secs_f64()
    }

    /// The use of each wire, then of each disk.
    pub fn uses(&self) -> impl Iterator<Item = f64> {
        self.wires
            .iter()
            .map(|wire| wire.used)
            .chain(self.disks.iter().map(|disk| disk.used))
            .map(Option::unwrap_or_default)
    }
}
