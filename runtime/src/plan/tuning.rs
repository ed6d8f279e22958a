//! The size of hosts' bursts and buffers, and how long they wait for ARP and for acknowledgements.

use std::ops::RangeInclusive;
use std::time::Duration;

use testbed_labfile::{Aqm, Ecn, Link, LinkId};
use testbed_units::{Bytes, Speed};

use super::Plan;
use super::timeouts::first_timeout;
use super::window::largest_window;

/// In a lab with queues, TCP waits at most this long in emulated time, or two round trips.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(1);
/// Linux takes no limit outside this range.
const TIMEOUT_LIMITS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(120);
/// Every queue must have room for this many bursts, before it marks any.
const BURSTS_PER_QUEUE: u64 = 4;
/// `tcp_min_tso_segs` is one byte.
const MOST_BURST_PACKETS: u64 = 255;

/// TCP's buffers may grow to this many windows. The kernel counts each byte about twice, and while
/// a loss is repaired, a second window is under way.
const WINDOWS_PER_BUFFER: u64 = 4;
/// The limits start at those of a recent Linux. TCP cannot announce a window of over 1 GiB.
const SEND_BUFFERS: RangeInclusive<Bytes> = Bytes(4 << 20)..=Bytes(1 << 30);
const RECEIVE_BUFFERS: RangeInclusive<Bytes> = Bytes(32 << 20)..=Bytes(1 << 30);

/// Settings of all hosts that follow from the links, and so from live changes too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    pub speed: Speed,
    pub burst_packets: u64,
    /// The limits up to which TCP enlarges a connection's buffers.
    pub send_buffer: Bytes,
    pub receive_buffer: Bytes,
    /// ARP gives up after three tries, which on a long link would be before the first answer.
    pub arp_retry: Duration,
    /// The limit of TCP's retransmission timeout, in a lab with queues. A starved connection keeps
    /// doubling its timeout, and would sleep on for many seconds when its turn has come.
    pub longest_timeout: Option<Duration>,
    /// Whether hosts ask for ECN on their connections. By itself, Linux only agrees to it.
    pub asks_for_ecn: bool,
}

impl Plan {
    pub fn tuning(&self, links: &[Link]) -> Tuning {
        let round_trips = links.iter().map(Link::longest_round_trip);
        let round_trip = round_trips.max().unwrap_or_default();
        let timeout = self.speed.real_time(LONGEST_TIMEOUT).max(2 * round_trip);
        let timeout = timeout.clamp(*TIMEOUT_LIMITS.start(), *TIMEOUT_LIMITS.end());
        let present = links.iter().enumerate();
        let window = largest_window(present.map(|(index, &link)| (LinkId(index), link)));
        let buffer = window.max(self.foreseen_window).times(WINDOWS_PER_BUFFER);
        // Rounding it up spares the hosts a new setting for each small change of a link.
        let buffer = Bytes(buffer.0.next_power_of_two());
        Tuning {
            speed: self.speed,
            burst_packets: self.burst_packets(links),
            send_buffer: buffer.clamp(*SEND_BUFFERS.start(), *SEND_BUFFERS.end()),
            receive_buffer: buffer.clamp(*RECEIVE_BUFFERS.start(), *RECEIVE_BUFFERS.end()),
            arp_retry: round_trip.max(first_timeout(self.speed)),
            longest_timeout: self.queues.is_some().then_some(timeout),
            asks_for_ecn: links
                .iter()
                .flat_map(|link| link.shapes)
                .any(|shape| shape.ecn != Ecn::Off),
        }
    }

    /// How many packets a host may send as one. Any host can reach any link, so the slowest link
    /// and the shortest queue decide for all.
    pub fn burst_packets(&self, links: &[Link]) -> u64 {
        // An AQM would drop or mark a whole burst where it means one packet.
        let has_aqm = links
            .iter()
            .flat_map(|link| link.shapes)
            .any(|shape| shape.aqm != Aqm::None);
        if self.per_packet || has_aqm {
            return 1;
        }
        let mut burst = self.largest_burst;
        for link in links {
            for end in [0, 1] {
                if let Some(rate) = link.shapes[end].rate
                    && let Some(queue) = link.queue(end)
                {
                    burst = burst.min(rate.amount_in(self.burst_time));
                    let room = link.marking_threshold(end).unwrap_or(queue);
                    burst = burst.min(Bytes(room.0 / BURSTS_PER_QUEUE));
                }
            }
        }
        (burst.0 / self.largest_packet(links).0).clamp(1, MOST_BURST_PACKETS)
    }
}
