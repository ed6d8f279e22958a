//! How a link gets its rate, delay and loss: from qdiscs as far as they go, and the rest from the
//! switch's datapath.

use std::time::Duration;

use testbed_controller::Hop;
use testbed_labfile::{Aqm, Ecn, Link, LinkId, Shape, Shaper};
use testbed_switch::datapath::{Impairment, Lane, Marking, Playback, PortLink, Transmission};
use testbed_units::{Bytes, QueueId, Rate, Share};

use super::Plan;
use super::cables::{Device, NetemUse};
use super::stack::{ActiveQueue, PriorityQueues, Qdisc, Stack, TokenBucket};

/// Stand in for "no limit" where a token bucket must stay.
pub const UNLIMITED_RATE: Rate = Rate::from_bits_per_second(400_000_000_000);
const UNLIMITED_QUEUE: Bytes = Bytes(1 << 30);
/// A queue can save up its guarantee for at least this long, so that a late timer costs it nothing.
const LEAST_SAVING_TIME: Duration = Duration::from_millis(10);

/// A link stores and forwards if a full frame takes longer than this, in emulated time.
const SLOW_FRAME_TIME: Duration = Duration::from_millis(1);
/// The timer of such a link may be this late without costing the link any time.
const TIMER_ALLOWANCE: Duration = Duration::from_micros(500);

/// Mininet gives this handle to the qdisc that has a link's rate.
const TC_LINK_HANDLE: u16 = 5;

/// RFC 8289 recommends these two.
const CODEL_TARGET: Duration = Duration::from_millis(5);
const CODEL_INTERVAL: Duration = Duration::from_millis(100);

/// The datapath plays a trace, behind a bucket that lets all pass.
fn rate_of_bucket(shape: &Shape) -> Option<Rate> {
    shape.rate.filter(|_| shape.trace.is_none())
}

impl Plan {
    pub fn uses_netem(&self) -> bool {
        self.cables
            .iter()
            .flat_map(|cable| cable.netem)
            .any(|netem| netem.delay)
    }

    /// What the device of `link.ends[end]` has. A bucket that is `already_shaped` stays when its
    /// rate is taken away.
    pub fn stack(&self, id: LinkId, link: &Link, end: usize, already_shaped: bool) -> Stack {
        if link.shapes[end].shaper != Shaper::Lab {
            return Stack::plain(Vec::new());
        }
        let qdiscs = self.qdiscs(id, link, end, already_shaped);
        let Some(queues) = self.queues else {
            return Stack::with_aqm(qdiscs, self.active_queue(link, end));
        };
        let Some(&Qdisc::TokenBucket(bucket)) = qdiscs.last() else {
            return Stack::with_queues(qdiscs, None);
        };
        let TokenBucket {
            rate, size, queue, ..
        } = bucket;
        let queues = PriorityQueues {
            min_rates: queues.min_shares.map(|share| rate.scaled(share.0)),
            saving_time: rate.time_for(size).max(LEAST_SAVING_TIME),
            room: queue,
        };
        Stack::with_queues(qdiscs, Some(queues))
    }

    /// The handle of the qdisc that counts what waits to leave `link.ends[end]`, and what has left.
    pub fn queue_handle(&self, id: LinkId, link: &Link, end: usize) -> Option<u16> {
        match link.shapes[end].shaper {
            Shaper::Lab => self.stack(id, link, end, true).last_handle(),
            Shaper::Script(_) => Some(TC_LINK_HANDLE),
        }
    }

    fn active_queue(&self, link: &Link, end: usize) -> Option<ActiveQueue> {
        let shape = &link.shapes[end];
        let rate = shape.rate.filter(|_| shape.aqm != Aqm::None)?;
        // On a slow link, a target below the time of one packet could never be met.
        let packet_time = rate.time_for(shape.full_packet());
        let target = self.speed.real_time(CODEL_TARGET).max(packet_time);
        Some(ActiveQueue {
            kind: shape.aqm,
            marks: shape.ecn != Ecn::Off,
            room: link.queue(end)?,
            full_packet: shape.full_packet(),
            rate,
            target,
            interval: self.speed.real_time(CODEL_INTERVAL - CODEL_TARGET) + target,
        })
    }

    /// The qdiscs above any priority queues, from the root down.
    fn qdiscs(&self, id: LinkId, link: &Link, end: usize, already_shaped: bool) -> Vec<Qdisc> {
        let shape = &link.shapes[end];
        let cable = &self.cables[id.0];
        let netem = cable.netem[end];
        let mut stack = Vec::new();
        if netem.loss {
            // Netem would lose a whole burst at once, so cut bursts up first.
            stack.push(Qdisc::TokenBucket(TokenBucket {
                rate: UNLIMITED_RATE,
                size: UNLIMITED_RATE.amount_in(TIMER_ALLOWANCE),
                largest_burst: shape.full_packet() + Bytes(64),
                queue: Bytes(0),
            }));
        }
        if netem.delay {
            stack.push(Qdisc::Netem {
                delay: shape.delay,
                jitter: shape.jitter,
                loss: if netem.loss { shape.loss } else { Share(0.0) },
            });
        }
        if shape.rate.is_some() || already_shaped || cable.is_ever_shaped[end] {
            let room = rate_of_bucket(shape).and(link.queue(end));
            stack.push(Qdisc::TokenBucket(TokenBucket::new(
                rate_of_bucket(shape).unwrap_or(UNLIMITED_RATE),
                self.bucket_size(shape),
                room.unwrap_or(UNLIMITED_QUEUE),
            )));
        }
        stack
    }

    /// Whether each packet takes its time on the link, even if the link has been idle.
    fn stores_and_forwards(&self, shape: &Shape) -> bool {
        let Some(rate) = rate_of_bucket(shape) else {
            return false;
        };
        let frame_time = rate.time_for(shape.full_packet());
        let is_slow = self.speed.emulated_time(frame_time) > SLOW_FRAME_TIME;
        (is_slow || self.per_packet) && !self.is_for_script
    }

    fn bucket_size(&self, shape: &Shape) -> Bytes {
        let rate = rate_of_bucket(shape).unwrap_or(UNLIMITED_RATE);
        // The kernel counts a packet's VLAN tags, though the MTU does not.
        let packet = shape.full_packet() + Bytes(8);
        let from_hosts = rate.amount_in(self.burst_time).min(self.largest_burst);
        if self.stores_and_forwards(shape) {
            let packets = if self.per_packet {
                1
            } else {
                from_hosts.0 / shape.full_packet().0
            };
            return packet.times(packets.max(1)) + rate.amount_in(TIMER_ALLOWANCE);
        }
        let burst = from_hosts
            .max(rate.amount_in(self.least_burst_time))
            .max(packet);
        // The bucket has room for a second burst, so that a late timer costs the link no time.
        burst.times(2)
    }

    /// What the datapath must know of the link, for each of its ports. `largest_mtu` is the hosts'.
    pub fn port_links(
        &self,
        id: LinkId,
        link: &Link,
        largest_mtu: u32,
    ) -> Vec<(&Device, Hop, PortLink)> {
        let cable = &self.cables[id.0];
        let is_only_port = cable.ports().count() == 1;
        let mut ports = Vec::new();
        for (end, device, hop) in cable.ports() {
            // A direction is impaired where it arrives, unless that is a host.
            let leaving = if is_only_port {
                self.left_to_datapath(id, link, end, largest_mtu)
            } else {
                Impairment::default()
            };
            let port_link = PortLink {
                up: link.is_up(),
                rate: link.shapes[end].rate,
                arriving: self.left_to_datapath(id, link, 1 - end, largest_mtu),
                leaving,
            };
            ports.push((device, hop, port_link));
        }
        ports
    }

    /// Where the datapath has what `link.ends[end]` sends, as [`Self::port_links`] arranges it.
    pub fn lane_of(&self, id: LinkId, end: usize) -> Option<Lane> {
        let ports = || self.cables[id.0].ports();
        if let Some((_, device, _)) = ports().find(|(at, ..)| *at != end) {
            return Some(Lane::Arriving(device.index));
        }
        let (_, device, _) = ports().next()?;
        Some(Lane::Leaving(device.index, QueueId(0)))
    }

    /// What the kernel does not do to the packets that leave `link.ends[end]`.
    fn left_to_datapath(
        &self,
        id: LinkId,
        link: &Link,
        end: usize,
        largest_mtu: u32,
    ) -> Impairment {
        let shape = &link.shapes[end];
        let (netem, kernel_marks) = match shape.shaper {
            Shaper::Lab => (self.cables[id.0].netem[end], false),
            Shaper::Script(lacking) => {
                let netem = NetemUse {
                    delay: !lacking.netem,
                    loss: !lacking.netem,
                };
                (netem, !lacking.red)
            }
        };
        let mut impairment = Impairment::default();
        if let Some(rate) = shape.rate
            && self.stores_and_forwards(shape)
        {
            let bucket = self.bucket_size(shape);
            impairment.transmission = Some(Transmission { rate, bucket });
        }
        if let (Some(trace), Some(rate), Some(room)) = (shape.trace, shape.rate, link.queue(end)) {
            let trace = trace.0;
            impairment.playback = Some(Playback { trace, rate, room });
        }
        if !netem.delay {
            impairment.delay = shape.delay;
            impairment.jitter = shape.jitter;
        }
        if !netem.loss {
            impairment.loss = shape.loss;
        }
        let queue = self.cables[id.0].ends[end].index;
        impairment.marking = link
            .marking_threshold(end)
            .filter(|_| !kernel_marks)
            .map(|above| Marking { queue, above });
        // A veth lets a burst of oversized packets through.
        if shape.mtu < largest_mtu {
            impairment.mtu = Some(shape.mtu);
        }
        impairment
    }
}
