//! Delay, jitter, random loss and the MTU, for links on which the kernel does not provide them.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_units::{Moment, Rng, Seed, Share};

use crate::DeviceIndex;
use crate::frame::Frame;

/// 10 Gbit/s for 400 ms.
const MAX_HELD_BYTES: usize = 500_000_000;

/// What one direction of a link does to packets, apart from limiting their rate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    pub delay: Duration,
    /// The delay varies evenly by up to this much either way. Packets stay in order.
    pub jitter: Duration,
    /// The chance of each wire packet being lost.
    pub loss: Share,
    /// Larger packets are dropped.
    pub mtu: Option<u32>,
}

impl Impairment {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// One direction of the link on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Arriving(DeviceIndex),
    Leaving(DeviceIndex),
}

pub struct DelayLine {
    /// By the time that each is due, then by arrival.
    held: BTreeMap<(Moment, u64), (Lane, Frame<'static>)>,
    /// For the lanes that hold something, the key of their last frame.
    tails: BTreeMap<Lane, (Moment, u64)>,
    held_bytes: usize,
    arrivals: u64,
    rng: Rng,
    /// Frames dropped because the line was full.
    pub overflows: u64,
}

impl DelayLine {
    pub fn new(seed: Seed) -> Self {
        let (held, tails) = Default::default();
        let rng = seed.for_purpose("delay line").rng();
        Self {
            held,
            tails,
            held_bytes: 0,
            arrivals: 0,
            rng,
            overflows: 0,
        }
    }

    pub fn admit(&mut self, lane: Lane, impairment: Impairment, frame: Frame, now: Moment) {
        if impairment
            .mtu
            .is_some_and(|mtu| frame.largest_packet() > mtu as usize)
        {
            return;
        }
        let spread = impairment.jitter.mul_f64(2.0 * self.rng.fraction());
        let due = now + (impairment.delay + spread).saturating_sub(impairment.jitter);
        let packets = if impairment.loss.0 > 0.0 {
            frame.traffic().packets
        } else {
            0
        };
        let lost: Vec<_> = (0..packets)
            .map(|_| self.rng.fraction() < impairment.loss.0)
            .collect();
        if !lost.contains(&true) {
            return self.hold(lane, frame.into_owned(), due);
        }
        for (packet, _) in frame
            .wire_packets()
            .into_iter()
            .zip(lost)
            .filter(|(_, lost)| !lost)
        {
            self.hold(lane, Frame::finished(packet), due);
        }
    }

    fn hold(&mut self, lane: Lane, frame: Frame<'static>, due: Moment) {
        if self.held_bytes + frame.bytes.len() > MAX_HELD_BYTES {
            self.overflows += 1;
            return;
        }
        self.held_bytes += frame.bytes.len();
        self.arrivals += 1;
        let key = (
            self.tails.get(&lane).map_or(due, |tail| due.max(tail.0)),
            self.arrivals,
        );
        self.tails.insert(lane, key);
        self.held.insert(key, (lane, frame));
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.held.first_key_value().map(|(key, _)| key.0)
    }

    /// The next frame whose time has come.
    pub fn release(&mut self, now: Moment) -> Option<(Lane, Frame<'static>)> {
        let first = self
            .held
            .first_entry()
            .filter(|entry| entry.key().0 <= now)?;
        let (key, (lane, frame)) = first.remove_entry();
        self.held_bytes -= frame.bytes.len();
        if self.tails.get(&lane) == Some(&key) {
            self.tails.remove(&lane);
        }
        Some((lane, frame))
    }
}
