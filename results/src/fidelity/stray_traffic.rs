//! Finds bytes on the links that neither the workload nor an event explains.
//!
//! A built-in workload logs each of its transfers, which bounds what each host can have sent and
//! received: the data with its headers, an acknowledgement for every packet, and what TCP sent
//! again. Whatever the hosts' links carried beyond that came from somebody else.

use std::time::Duration;

use testbed_labfile::{EventAction, Failure, Lab, Node};
use testbed_units::{Bytes, ETHERNET_HEADER, HostId, Moment, TCP_FRAME_HEADERS, TCP_IP_HEADERS};
use testbed_workloads::work_log::{Purpose, Transfer, WorkLog};

use super::intervals::Interval;

/// An acknowledgement with as many options as TCP allows.
const LARGEST_ACK: f64 = 94.0;
/// Not every packet is full.
const SHORT_PACKETS: f64 = 1.02;
/// What a connection sends each way to open, to make its request and to close.
const CONNECTION_BYTES: f64 = 2000.0;
/// A share of a link's capacity that is too small to matter, such as pings.
const HARMLESS_SHARE: f64 = 0.01;
const HARMLESS_BYTES: f64 = 50_000.0;
/// The same for a link without a rate.
const HARMLESS_UNSHAPED_BYTES: f64 = 10_000_000.0;
/// A flow that is cut off leaves unread as much as its window, which is at most about this many
/// times what the network holds.
const WINDOWS_IN_FLIGHT: f64 = 4.0;
/// How long an event's traffic may take to drain from the queues, in real time.
const DRAIN_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Sent,
    Received,
}

/// The host with the most unexplained bytes.
#[derive(Debug)]
pub(super) struct StrayTraffic {
    pub host: HostId,
    pub way: Way,
    /// The least that it can have been.
    pub bytes: Bytes,
    pub from: Moment,
    pub until: Moment,
}

/// `resent` has the packets that each host's TCP sent again.
pub(super) fn find(
    lab: &Lab,
    work: &WorkLog,
    intervals: &[Interval],
    resent: &[u64],
) -> Option<StrayTraffic> {
    let accounting = Accounting::new(lab, work, intervals);
    let explained = accounting.explained_by_workload();
    let resent_by_all: u64 = resent.iter().sum();

    let mut worst: Option<(f64, HostId, Way)> = None;
    for host in lab.worker_ids() {
        let resent_by_host = resent.get(host.0).copied().unwrap_or(0);
        for (way, resent) in [(Way::Sent, resent_by_host), (Way::Received, resent_by_all)] {
            let carried: f64 = accounting.carried(host, way).iter().sum();
            let allowed = explained[host.0][way as usize]
                + resent as f64 * accounting.largest_frame
                + accounting.harmless(host, way);
            let excess = carried - allowed;
            if excess > worst.map_or(0.0, |(most, ..)| most) {
                worst = Some((excess, host, way));
            }
        }
    }

    let (excess, host, way) = worst?;
    let (from, until) = accounting.when(host, way);
    Some(StrayTraffic {
        host,
        way,
        bytes: Bytes(excess as u64),
        from,
        until,
    })
}

struct Accounting<'a> {
    lab: &'a Lab,
    work: &'a WorkLog,
    intervals: &'a [Interval],
    /// The data in a full packet, on the link with the smallest MTU.
    payload: f64,
    largest_frame: f64,
}

impl<'a> Accounting<'a> {
    fn new(lab: &'a Lab, work: &'a WorkLog, intervals: &'a [Interval]) -> Self {
        let shapes = lab.links.iter().flat_map(|link| &link.shapes);
        let mtus: Vec<u32> = shapes.map(|shape| shape.mtu).collect();
        let smallest = mtus.iter().copied().min().unwrap_or(1500);
        let largest = mtus.iter().copied().max().unwrap_or(1500);
        Self {
            lab,
            work,
            intervals,
            payload: (f64::from(smallest) - TCP_IP_HEADERS.0 as f64).max(1.0),
            largest_frame: f64::from(largest) + ETHERNET_HEADER.0 as f64,
        }
    }

    /// For each host, the most that the workload can have sent and received there.
    fn explained_by_workload(&self) -> Vec<[f64; 2]> {
        let in_flight = self.most_in_flight();
        let mut explained = vec![[0.0; 2]; self.lab.hosts.len()];
        for transfer in &self.work.transfers {
            if transfer.source == transfer.destination {
                continue;
            }
            let attempts = f64::from(transfer.retries) + 1.0;
            let mut data = transfer.bytes.0 as f64 * attempts;
            if self.may_be_cut_off(transfer) {
                data += in_flight;
            }
            let packets = data / self.payload * SHORT_PACKETS;
            let forward = data + packets * TCP_FRAME_HEADERS.0 as f64 + CONNECTION_BYTES * attempts;
            let back = packets * LARGEST_ACK + CONNECTION_BYTES * attempts;

            explained[transfer.source.0][Way::Sent as usize] += forward;
            explained[transfer.source.0][Way::Received as usize] += back;
            explained[transfer.destination.0][Way::Received as usize] += forward;
            explained[transfer.destination.0][Way::Sent as usize] += back;
        }
        explained
    }

    /// What a flow of a fixed duration may have sent without its receiver having counted it.
    fn may_be_cut_off(&self, transfer: &Transfer) -> bool {
        let is_of_pattern = transfer.purpose == Purpose::Traffic && self.lab.flows().is_none();
        let has_time_limit = self.lab.workload.iter().any(|it| it.is_cut_off());
        (is_of_pattern && has_time_limit)
            || (transfer.purpose == Purpose::Background && transfer.ended >= self.work.ended)
    }

    fn most_in_flight(&self) -> f64 {
        let mut most: f64 = 0.0;
        for link in &self.lab.links {
            for (end, shape) in link.shapes.iter().enumerate() {
                let held = match (shape.rate, link.queue(end)) {
                    (Some(rate), Some(queue)) => {
                        (queue + rate.amount_in(link.longest_round_trip())).0 as f64
                    }
                    _ => HARMLESS_UNSHAPED_BYTES,
                };
                most = most.max(held);
            }
        }
        most * WINDOWS_IN_FLIGHT
    }

    fn wires(&self, host: HostId, way: Way) -> Vec<usize> {
        let links = self.lab.links_of(Node::Host(host));
        let wire = |(link, end): (testbed_labfile::LinkId, usize)| match way {
            Way::Sent => 2 * link.0 + end,
            Way::Received => 2 * link.0 + 1 - end,
        };
        links.map(wire).collect()
    }

    fn harmless(&self, host: HostId, way: Way) -> f64 {
        let real_time = self.work.ended.since(self.work.started);
        let time = self.lab.speed.emulated_time(real_time);
        let mut bytes = HARMLESS_BYTES;
        for wire in self.wires(host, way) {
            bytes += match self.lab.links[wire / 2].shapes[wire % 2].rate {
                Some(rate) => rate.amount_in(time).0 as f64 * HARMLESS_SHARE,
                None => HARMLESS_UNSHAPED_BYTES,
            };
        }
        bytes
    }

    /// For each interval, the bytes on the host's links. Where an event may have sent them, none.
    fn carried(&self, host: HostId, way: Way) -> Vec<f64> {
        let wires = self.wires(host, way);
        let excused = self.excused_by_events(host);
        let mut carried = Vec::new();
        for interval in self.intervals {
            let end = interval.from + interval.length;
            let overlaps = |&(from, until): &(Moment, Moment)| from < end && interval.from < until;
            if excused.iter().any(overlaps) {
                carried.push(0.0);
            } else {
                let bytes: Bytes = wires.iter().map(|&wire| interval.wires[wire].sent).sum();
                carried.push(bytes.0 as f64);
            }
        }
        carried
    }

    /// The stretches of time in which an event may have sent anything to or from the host.
    fn excused_by_events(&self, host: HostId) -> Vec<(Moment, Moment)> {
        let speed = self.lab.speed;
        let mut stretches = Vec::new();
        for event in &self.lab.events {
            let start = self.work.started + speed.real_time(event.at);
            match event.action {
                EventAction::Traffic {
                    from, to, lasting, ..
                } => {
                    if host == from || host == to {
                        stretches.push((start, start + speed.real_time(lasting) + DRAIN_TIME));
                    }
                }
                // A command may talk to any host, and may leave a program behind.
                EventAction::Command(..) => stretches.push((start, self.work.ended + DRAIN_TIME)),
                EventAction::Failure(Failure::Service { .. })
                | EventAction::Link(_)
                | EventAction::Disk(..) => {}
                // A transfer that is cut off is in no log, and may have begun at any time.
                EventAction::Failure(_) => {
                    stretches.push((self.work.started, self.work.ended + DRAIN_TIME));
                }
            }
        }
        // The same goes for those of an attempt that was killed.
        for span in self.work.spans.iter().filter(|span| span.is_wasted) {
            stretches.push((span.started, span.ended + DRAIN_TIME));
        }
        stretches
    }

    /// The stretch in which the host's links carried the most beyond its transfers, each of which
    /// is taken to have flowed evenly. This is the run of intervals with the largest sum.
    fn when(&self, host: HostId, way: Way) -> (Moment, Moment) {
        // Each of the host's transfers, with the bytes on this wire for each byte of its data.
        let mut transfers = Vec::new();
        for transfer in &self.work.transfers {
            let (near, far) = match way {
                Way::Sent => (transfer.source, transfer.destination),
                Way::Received => (transfer.destination, transfer.source),
            };
            if near == host && far != host {
                let frame = self.payload + TCP_FRAME_HEADERS.0 as f64;
                transfers.push((transfer, frame / self.payload * SHORT_PACKETS));
            } else if far == host && near != host {
                transfers.push((transfer, LARGEST_ACK / self.payload));
            }
        }

        let mut best = (self.work.started, self.work.ended);
        let mut best_sum = 0.0;
        let mut sum = 0.0;
        let mut from = self.work.started;
        for (interval, carried) in self.intervals.iter().zip(self.carried(host, way)) {
            let mut expected = 0.0;
            for (transfer, factor) in &transfers {
                expected += bytes_in(transfer, interval) * factor;
            }
            if sum <= 0.0 {
                sum = 0.0;
                from = interval.from;
            }
            sum += carried - expected;
            if sum > best_sum {
                best_sum = sum;
                best = (from, interval.from + interval.length);
            }
        }
        best
    }
}

fn bytes_in(transfer: &Transfer, interval: &Interval) -> f64 {
    let from = transfer.started.max(interval.from);
    let until = transfer.ended.min(interval.from + interval.length);
    let whole = transfer.ended.since(transfer.started).as_secs_f64();
    transfer.bytes.0 as f64 * until.since(from).as_secs_f64() / whole.max(1e-9)
}
