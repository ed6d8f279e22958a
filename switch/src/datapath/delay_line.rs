//! Transmission time, traces, delay, jitter, random loss and the MTU, for links on which the kernel
//! does not provide them.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_units::{Bytes, Moment, QueueId, Rate, RateTrace, Rng, Seed, Share};

use super::marking::Marking;
use super::traced_link::{Playback, TracedCounters, TracedQueue};
use crate::device::DeviceIndex;
use crate::frame::Frame;

/// This is enough to hold 10 Gbit/s for 400 ms.
const MAX_HELD_BYTES: usize = 500_000_000;

/// What one direction of a link does to packets, apart from limiting their rate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    pub transmission: Option<Transmission>,
    pub playback: Option<Playback>,
    pub delay: Duration,
    /// The delay varies evenly by up to this much either way. Packets stay in order.
    pub jitter: Duration,
    /// The chance of each packet on the wire being lost.
    pub loss: Share,
    /// Larger packets are dropped.
    pub mtu: Option<u32>,
    /// The line itself does nothing about this: the fabric marks the packets that it passes on.
    pub marking: Option<Marking>,
}

impl Impairment {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// Has a packet arrive only once its last bit would have, as on a real link.
///
/// A token bucket holds packets back once it is empty, but lets those pass at once for which it has
/// tokens. The line holds just those, so the link's queue stays in the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transmission {
    pub rate: Rate,
    /// The size of the link's token bucket.
    pub bucket: Bytes,
}

impl Transmission {
    /// Returns when the frame has been sent, and moves `idle_from` on to when the link is free. A
    /// burst goes on with its first packet, as that packet would on a real link.
    fn send(self, frame: &Frame, now: Moment, idle_from: &mut Moment) -> Moment {
        let traffic = frame.traffic();
        let time_for = |bytes| self.rate.time_for(Bytes(bytes));
        let start = now.max(*idle_from);
        let latest = now + self.rate.time_for(self.bucket);
        *idle_from = latest.min(start + time_for(traffic.bytes));
        latest.min(start + time_for(traffic.bytes / traffic.packets))
    }
}

/// One direction of the link on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Arriving(DeviceIndex),
    /// These frames are on their way to one queue of the device.
    Leaving(DeviceIndex, QueueId),
}

/// A frame's place in the line. Frames leave when they are due, and then in the order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    due: Moment,
    arrival: u64,
}

pub struct DelayLine {
    held: BTreeMap<Position, (Lane, Frame<'static>)>,
    /// The position of the last frame of each lane that holds any.
    tails: BTreeMap<Lane, Position>,
    /// When each lane has transmitted all that it was given.
    idle_from: BTreeMap<Lane, Moment>,
    traces: Vec<RateTrace>,
    traces_started: Moment,
    traced_queues: BTreeMap<Lane, TracedQueue>,
    held_bytes: usize,
    arrivals: u64,
    seed: Seed,
    for_jitter: Rng,
    /// Each direction of a link draws its own losses. So a seed loses the same packets of it,
    /// however they interleave with other traffic.
    for_losses: BTreeMap<Lane, Rng>,
    /// The frames that were dropped because the line was full.
    pub overflows: u64,
}

impl DelayLine {
    pub fn new(seed: Seed) -> Self {
        Self {
            held: BTreeMap::new(),
            tails: BTreeMap::new(),
            idle_from: BTreeMap::new(),
            traces: Vec::new(),
            traces_started: Moment::ORIGIN,
            traced_queues: BTreeMap::new(),
            held_bytes: 0,
            arrivals: 0,
            seed,
            for_jitter: seed.for_purpose("delay line").rng(),
            for_losses: BTreeMap::new(),
            overflows: 0,
        }
    }

    pub fn admit(&mut self, lane: Lane, impairment: Impairment, frame: Frame, now: Moment) {
        if let Some(mtu) = impairment.mtu
            && frame.largest_packet() > mtu as usize
        {
            return;
        }
        let Some(sent) = self.transmit(lane, impairment, &frame, now) else {
            return;
        };
        let due = sent + self.draw_delay(impairment);
        let losses = self.draw_losses(lane, impairment.loss, &frame);
        // A burst is cut into packets only if some of them are lost.
        if !losses.contains(&true) {
            self.hold(lane, frame.into_owned(), due);
            return;
        }
        for (packet, is_lost) in frame.to_packets().into_iter().zip(losses) {
            if !is_lost {
                self.hold(lane, Frame::from_bytes(packet), due);
            }
        }
    }

    /// When the frame has been sent. `None` if a full queue drops it.
    fn transmit(
        &mut self,
        lane: Lane,
        link: Impairment,
        frame: &Frame,
        now: Moment,
    ) -> Option<Moment> {
        if let Some(playback) = link.playback {
            let trace = (self.traces.get(playback.trace)?, self.traces_started);
            // Such a link has only its first queue, whichever a rule may ask for.
            let lane = match lane {
                Lane::Leaving(device, _) => Lane::Leaving(device, QueueId(0)),
                Lane::Arriving(_) => lane,
            };
            let queue = self.traced_queues.entry(lane).or_default();
            return queue.admit(Bytes(frame.traffic().bytes), playback, trace, now);
        }
        let Some(transmission) = link.transmission else {
            return Some(now);
        };
        Some(transmission.send(frame, now, self.idle_from.entry(lane).or_default()))
    }

    /// Plays the lab's traces from their start.
    pub fn start_traces(&mut self, traces: Vec<RateTrace>, now: Moment) {
        self.traces = traces;
        self.traces_started = now;
        for queue in self.traced_queues.values_mut() {
            queue.rewind();
        }
    }

    pub fn traced_counters(&mut self, now: Moment) -> BTreeMap<Lane, TracedCounters> {
        let queues = self.traced_queues.iter_mut();
        queues
            .map(|(&lane, it)| (lane, it.counters_at(now)))
            .collect()
    }

    fn draw_delay(&mut self, impairment: Impairment) -> Duration {
        let spread = impairment.jitter.mul_f64(2.0 * self.for_jitter.fraction());
        (impairment.delay + spread).saturating_sub(impairment.jitter)
    }

    /// Whether each packet of the frame is lost. On a link without loss, nothing is drawn.
    fn draw_losses(&mut self, lane: Lane, loss: Share, frame: &Frame) -> Vec<bool> {
        if loss.0 <= 0.0 {
            return Vec::new();
        }
        let new_rng = || self.seed.for_purpose(&format!("losses of {lane:?}")).rng();
        let rng = self.for_losses.entry(lane).or_insert_with(new_rng);
        let packets = 0..frame.traffic().packets;
        packets.map(|_| rng.fraction() < loss.0).collect()
    }

    fn hold(&mut self, lane: Lane, frame: Frame<'static>, mut due: Moment) {
        if self.held_bytes + frame.bytes.len() > MAX_HELD_BYTES {
            self.overflows += 1;
            return;
        }
        self.held_bytes += frame.bytes.len();
        self.arrivals += 1;
        // Jitter must not let a frame overtake the one ahead of it.
        if let Some(tail) = self.tails.get(&lane) {
            due = due.max(tail.due);
        }
        let position = Position {
            due,
            arrival: self.arrivals,
        };
        self.tails.insert(lane, position);
        self.held.insert(position, (lane, frame));
    }

    pub fn next_due(&self) -> Option<Moment> {
        let (position, _) = self.held.first_key_value()?;
        Some(position.due)
    }

    /// Takes out the next frame whose time has come.
    pub fn release(&mut self, now: Moment) -> Option<(Lane, Frame<'static>)> {
        let first = self.held.first_entry()?;
        let position = *first.key();
        if position.due > now {
            return None;
        }
        let (lane, frame) = first.remove();
        self.held_bytes -= frame.bytes.len();
        if self.tails.get(&lane) == Some(&position) {
            self.tails.remove(&lane);
        }
        Some((lane, frame))
    }
}
