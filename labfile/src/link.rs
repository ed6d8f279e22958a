//! The model of a link, and changes to it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Contrast, ETHERNET_HEADER, Rate, Share};

use crate::{DeviceName, Node, TraceId, limits};

/// A queue of no chosen size has room for four bursts of 2 ms, within these numbers of packets. The
/// larger is Linux's default for a device.
const DEFAULT_QUEUE_TIME: Duration = Duration::from_millis(8);
const FEWEST_QUEUE_PACKETS: u64 = 100;
const MOST_QUEUE_PACKETS: u64 = 1000;
/// DCTCP's authors mark above this many packets at 1 Gbit/s.
const DEFAULT_MARKING_PACKETS: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub ends: [Node; 2],
    /// `shapes[n]` is for what `ends[n]` sends.
    pub shapes: [Shape; 2],
    /// How much of its rate a queue of no chosen size holds. It is here to follow the lab's speed.
    pub queue_time: Duration,
    pub enabled: bool,
    /// Whether the node at each end has failed.
    pub stopped: [bool; 2],
    /// At each end, the number of the switch's port or of the host's interface.
    pub ports: [u16; 2],
    /// The devices' names, where they are not the usual ones.
    pub names: [Option<DeviceName>; 2],
    /// Its position in the lab file. It keeps this number when a running lab loses other links.
    pub serial: usize,
}

/// How one direction of a link treats packets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// With a trace, this is its mean.
    pub rate: Option<Rate>,
    pub trace: Option<TraceId>,
    pub delay: Duration,
    pub jitter: Duration,
    pub loss: Share,
    pub queue: Option<Queue>,
    pub aqm: Aqm,
    pub ecn: Ecn,
    pub mtu: u32,
    pub shaper: Shaper,
}

/// Who sets the qdiscs of one direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shaper {
    Lab,
    /// A Mininet script does, with `tc`. The shape only says what it has asked for, and the lab
    /// makes up for the qdiscs that the kernel lacks.
    Script(Lacking),
}

/// The qdiscs that a script needs, and that the kernel does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lacking {
    pub netem: bool,
    pub red: bool,
}

/// Active queue management: a way of dropping or marking packets before the queue is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Aqm {
    None,
    Red,
    Codel,
    FqCodel,
}

impl Aqm {
    /// Each under its name in lab files, which is that of its qdisc too.
    pub const BY_NAME: [(&str, Self); 4] = [
        ("none", Self::None),
        ("red", Self::Red),
        ("codel", Self::Codel),
        ("fq_codel", Self::FqCodel),
    ];

    pub fn name(self) -> &'static str {
        Self::BY_NAME[self as usize].0
    }
}

/// Whether a queue signals congestion by marking packets, for senders that understand that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ecn {
    Off,
    /// Where the AQM would drop or, without one, above the usual length.
    On,
    Above(Queue),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Queue {
    Bytes(Bytes),
    /// Room for this many packets of full size. The queue itself counts bytes, since a burst is
    /// many packets.
    Packets(u64),
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => bytes.fmt(f),
            Self::Packets(count) => write!(f, "{count} packets"),
        }
    }
}

/// A change to a [`Shape`]. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShapeChange {
    /// A rate without a trace ends the one that the link has followed.
    pub rate: Option<Rate>,
    pub trace: Option<TraceId>,
    /// Whether to take the rate away, and the queue with all its settings.
    pub unshape: bool,
    pub delay: Option<Duration>,
    pub jitter: Option<Duration>,
    pub loss: Option<Share>,
    pub queue: Option<Queue>,
    /// Whether to go back from a chosen queue to the default one.
    pub usual_queue: bool,
    pub aqm: Option<Aqm>,
    pub ecn: Option<Ecn>,
    pub mtu: Option<u32>,
}

/// A change to a [`Link`]. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkChange {
    pub shapes: [ShapeChange; 2],
    pub up: Option<bool>,
    pub stopped: [Option<bool>; 2],
}

impl LinkChange {
    /// The same change for a link whose ends are listed the other way round.
    pub fn reversed(mut self) -> Self {
        self.shapes.reverse();
        self.stopped.reverse();
        self
    }
}

impl Shape {
    const PLAIN: Self = Self {
        rate: None,
        trace: None,
        delay: Duration::ZERO,
        jitter: Duration::ZERO,
        loss: Share(0.0),
        queue: None,
        aqm: Aqm::None,
        ecn: Ecn::Off,
        mtu: 1500,
        shaper: Shaper::Lab,
    };

    /// A packet of full size, as the link counts it.
    pub fn full_packet(&self) -> Bytes {
        Bytes(self.mtu.into()) + ETHERNET_HEADER
    }

    fn in_bytes(&self, length: Queue) -> Bytes {
        match length {
            Queue::Bytes(bytes) => bytes,
            Queue::Packets(packets) => self.full_packet().times(packets),
        }
    }

    /// Whether packets are delayed or lost.
    pub fn is_impaired(&self) -> bool {
        !self.delay.is_zero() || self.loss.0 > 0.0
    }

    fn changed(mut self, change: ShapeChange) -> Self {
        if change != ShapeChange::default() {
            self.shaper = Shaper::Lab;
        }
        if change.unshape {
            self.rate = None;
            self.aqm = Aqm::None;
            self.ecn = Ecn::Off;
        }
        if change.unshape || change.rate.is_some() {
            self.trace = change.trace;
        }
        if change.unshape || change.usual_queue {
            self.queue = None;
        }
        Self {
            rate: change.rate.or(self.rate),
            trace: self.trace,
            queue: change.queue.or(self.queue),
            delay: change.delay.unwrap_or(self.delay),
            jitter: change.jitter.unwrap_or(self.jitter),
            loss: change.loss.unwrap_or(self.loss),
            aqm: change.aqm.unwrap_or(self.aqm),
            ecn: change.ecn.unwrap_or(self.ecn),
            mtu: change.mtu.unwrap_or(self.mtu),
            shaper: self.shaper,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        match self.rate {
            Some(rate) if self.trace.is_some() => parts.push(format!("a trace of {rate}")),
            Some(rate) => parts.push(rate.to_string()),
            None => parts.push("unshaped".into()),
        }
        if !self.delay.is_zero() {
            parts.push(format!("{:?} delay", self.delay));
        }
        if !self.jitter.is_zero() {
            parts.push(format!("{:?} jitter", self.jitter));
        }
        if self.loss.0 > 0.0 {
            parts.push(format!("{} loss", self.loss));
        }
        if self.aqm != Aqm::None {
            parts.push(self.aqm.name().into());
        }
        match self.ecn {
            Ecn::Off => {}
            Ecn::On => parts.push("ECN".into()),
            Ecn::Above(length) => parts.push(format!("ECN above {length}")),
        }
        if self.mtu != Self::PLAIN.mtu {
            parts.push(format!("MTU {}", self.mtu));
        }
        f.pad(&parts.join(", "))
    }
}

impl Link {
    /// A link that is up, and has no rate, delay or loss. It has yet to get its numbers.
    pub fn plain(ends: [Node; 2]) -> Self {
        Self {
            ends,
            shapes: [Shape::PLAIN; 2],
            enabled: true,
            queue_time: DEFAULT_QUEUE_TIME,
            stopped: [false; 2],
            ports: [0; 2],
            names: [None; 2],
            serial: 0,
        }
    }

    pub fn is_up(&self) -> bool {
        self.enabled && self.stopped == [false; 2]
    }

    pub fn changed(mut self, change: LinkChange) -> Self {
        for end in 0..2 {
            self.shapes[end] = self.shapes[end].changed(change.shapes[end]);
            if let Some(stopped) = change.stopped[end] {
                self.stopped[end] = stopped;
            }
        }
        if let Some(up) = change.up {
            self.enabled = up;
        }
        self
    }

    /// The index of `node` in `ends`, if it is there.
    pub(crate) fn end_of(&self, node: Node) -> Option<usize> {
        self.ends.iter().position(|&end| end == node)
    }

    pub fn far_end_from(&self, node: Node) -> Option<Node> {
        let near_end = self.end_of(node)?;
        Some(self.ends[1 - near_end])
    }

    /// Both ends of a veth must take the largest packet that goes either way.
    pub fn device_mtu(&self) -> u32 {
        self.shapes[0].mtu.max(self.shapes[1].mtu)
    }

    pub fn longest_round_trip(&self) -> Duration {
        self.shapes
            .iter()
            .map(|shape| shape.delay + shape.jitter)
            .sum()
    }

    /// The room for what `ends[end]` sends. Without a rate no queue can form.
    pub fn queue(&self, end: usize) -> Option<Bytes> {
        let shape = &self.shapes[end];
        let rate = shape.rate?;
        let room = match shape.queue {
            Some(length) => shape.in_bytes(length),
            None => {
                let round_trip = self.shapes[0].delay + self.shapes[1].delay;
                let in_flight = rate.amount_in(round_trip);
                let least = shape.full_packet().times(FEWEST_QUEUE_PACKETS);
                let most = shape.full_packet().times(MOST_QUEUE_PACKETS);
                let for_bursts = rate.amount_in(self.queue_time).clamp(least, most);
                for_bursts.max(in_flight)
            }
        };
        Some(room)
    }

    /// The length of the queue above which what `ends[end]` sends is marked, if no AQM does that.
    pub fn marking_threshold(&self, end: usize) -> Option<Bytes> {
        let shape = &self.shapes[end];
        let room = self.queue(end)?;
        match shape.ecn {
            Ecn::On if shape.aqm == Aqm::None => {
                let usual = shape.full_packet().times(DEFAULT_MARKING_PACKETS);
                Some(usual.min(Bytes(room.0 / 2)))
            }
            Ecn::Above(length) => Some(shape.in_bytes(length)),
            Ecn::On | Ecn::Off => None,
        }
    }

    /// Why the link's settings do not go together, if they do not.
    pub fn contradiction(&self) -> Option<String> {
        (0..2).find_map(|end| self.check_direction(end).err())
    }

    /// Checks the settings for what `ends[end]` sends.
    fn check_direction(&self, end: usize) -> Result<(), String> {
        let shape = &self.shapes[end];
        if shape.shaper != Shaper::Lab {
            return Ok(());
        }
        if shape.jitter > shape.delay {
            return Err(format!(
                "a jitter of {:?} needs a delay of at least as much, not {:?}",
                shape.jitter, shape.delay
            ));
        }
        if shape.queue.is_some() && shape.rate.is_none() {
            return Err("a queue needs a rate, or it never fills".into());
        }
        if (shape.aqm != Aqm::None || shape.ecn != Ecn::Off) && shape.rate.is_none() {
            return Err("aqm and ecn need a rate, or no queue forms".into());
        }
        if (shape.aqm != Aqm::None || shape.ecn != Ecn::Off) && shape.trace.is_some() {
            return Err("a link that follows a trace has a plain queue, without aqm or ecn".into());
        }
        let Some(queue) = self.queue(end) else {
            return Ok(());
        };
        if let Ecn::Above(length) = shape.ecn {
            if shape.aqm != Aqm::None {
                return Err(format!(
                    "{} chooses the packets to mark itself; write ecn: true",
                    shape.aqm.name()
                ));
            }
            if shape.in_bytes(length) >= queue {
                return Err(format!(
                    "a queue of {queue} is never longer than {length}, so nothing would be marked"
                ));
            }
        }
        let packet = shape.full_packet();
        if queue < packet {
            let Contrast { value, limit } = Contrast::of(queue, packet);
            return Err(format!(
                "a queue of {value} cannot hold one packet of {limit}"
            ));
        }
        if queue > limits::QUEUE {
            let Contrast { value, limit } = Contrast::of(queue, limits::QUEUE);
            return Err(format!(
                "a queue of {value} is over the limit of {limit}; set a smaller one"
            ));
        }
        Ok(())
    }

    /// The link's settings in words.
    pub fn summary(&self) -> String {
        let [there, back] = self.shapes.map(|shape| shape.to_string());
        if there == back {
            return there;
        }
        format!("{there}; back: {back}")
    }
}
