//! The model of a link, and changes to it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Rate, Share};

use crate::{Node, limits};

const ETHERNET_HEADER: u64 = 14;
const DEFAULT_QUEUE_PACKETS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub ends: [Node; 2],
    /// `shapes[n]` is for what `ends[n]` sends.
    pub shapes: [Shape; 2],
    pub enabled: bool,
    /// Whether the switch at each end has been stopped.
    pub stopped: [bool; 2],
}

/// One direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub rate: Option<Rate>,
    pub delay: Duration,
    pub jitter: Duration,
    pub loss: Share,
    pub queue: Option<Queue>,
    pub mtu: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Queue {
    Bytes(Bytes),
    /// Of full size. The queue itself counts bytes, since a burst is many packets.
    Packets(u64),
}

/// What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShapeChange {
    pub rate: Option<Rate>,
    /// Takes the rate and the queue away.
    pub unshape: bool,
    pub delay: Option<Duration>,
    pub jitter: Option<Duration>,
    pub loss: Option<Share>,
    pub queue: Option<Queue>,
    /// Takes a chosen queue away.
    pub usual_queue: bool,
    pub mtu: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkChange {
    pub shapes: [ShapeChange; 2],
    pub up: Option<bool>,
    pub stopped: [Option<bool>; 2],
}

impl LinkChange {
    pub fn reversed(mut self) -> Self {
        self.shapes.reverse();
        self.stopped.reverse();
        self
    }
}

impl Shape {
    const PLAIN: Self = Self {
        rate: None,
        delay: Duration::ZERO,
        jitter: Duration::ZERO,
        loss: Share(0.0),
        queue: None,
        mtu: 1500,
    };

    /// A packet of full size, as the link counts it.
    pub fn full_packet(&self) -> Bytes {
        Bytes(u64::from(self.mtu) + ETHERNET_HEADER)
    }

    pub fn is_impaired(&self) -> bool {
        !self.delay.is_zero() || self.loss.0 > 0.0
    }

    fn changed(self, change: ShapeChange) -> Self {
        Self {
            rate: change.rate.or(self.rate.filter(|_| !change.unshape)),
            queue: change.queue.or(self
                .queue
                .filter(|_| !change.unshape && !change.usual_queue)),
            delay: change.delay.unwrap_or(self.delay),
            jitter: change.jitter.unwrap_or(self.jitter),
            loss: change.loss.unwrap_or(self.loss),
            mtu: change.mtu.unwrap_or(self.mtu),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![self.rate.map_or("unshaped".into(), |rate| rate.to_string())];
        parts.extend((!self.delay.is_zero()).then(|| format!("{:?} delay", self.delay)));
        parts.extend((!self.jitter.is_zero()).then(|| format!("{:?} jitter", self.jitter)));
        parts.extend((self.loss.0 > 0.0).then(|| format!("{} loss", self.loss)));
        parts.extend((self.mtu != Self::PLAIN.mtu).then(|| format!("MTU {}", self.mtu)));
        f.pad(&parts.join(", "))
    }
}

impl Link {
    pub fn plain(ends: [Node; 2]) -> Self {
        Self {
            ends,
            shapes: [Shape::PLAIN; 2],
            enabled: true,
            stopped: [false; 2],
        }
    }

    pub fn is_up(&self) -> bool {
        self.enabled && self.stopped == [false; 2]
    }

    pub fn changed(self, change: LinkChange) -> Self {
        let shapes = [0, 1].map(|end| self.shapes[end].changed(change.shapes[end]));
        let stopped = [0, 1].map(|end| change.stopped[end].unwrap_or(self.stopped[end]));
        Self {
            shapes,
            enabled: change.up.unwrap_or(self.enabled),
            stopped,
            ..self
        }
    }

    pub fn far_end_from(&self, node: Node) -> Option<Node> {
        self.ends
            .iter()
            .position(|&end| end == node)
            .map(|end| self.ends[1 - end])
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
        let in_flight = shape
            .rate?
            .amount_in(self.shapes[0].delay + self.shapes[1].delay);
        Some(match shape.queue {
            Some(Queue::Bytes(bytes)) => bytes,
            Some(Queue::Packets(packets)) => shape.full_packet().times(packets),
            None => shape
                .full_packet()
                .times(DEFAULT_QUEUE_PACKETS)
                .max(in_flight),
        })
    }

    /// Why the link's settings do not go together, if they do not.
    pub fn contradiction(&self) -> Option<String> {
        self.shapes
            .iter()
            .enumerate()
            .find_map(|(end, shape)| match self.queue(end) {
                _ if shape.jitter > shape.delay => Some(format!(
                    "a jitter of {:?} needs a delay of at least as much, not {:?}",
                    shape.jitter, shape.delay
                )),
                None if shape.queue.is_some() => {
                    Some("a queue needs a rate, or it never fills".into())
                }
                Some(queue) if queue < shape.full_packet() => Some(format!(
                    "a queue of {queue} cannot hold one packet of {}",
                    shape.full_packet()
                )),
                Some(queue) if queue > limits::QUEUE => Some(format!(
                    "a queue of {queue} is over the limit of {}; set a smaller one",
                    limits::QUEUE
                )),
                _ => None,
            })
    }

    /// The link's settings in words.
    pub fn summary(&self) -> String {
        match self.shapes.map(|shape| shape.to_string()) {
            [there, back] if there == back => there,
            [there, back] => format!("{there}; back: {back}"),
        }
    }
}
