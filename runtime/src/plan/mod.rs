//! What a lab becomes in the kernel: devices, addresses, routes and queueing disciplines. Pure, so
//! a plan can be printed and tested without root.
//!
//! `cables.rs` names and numbers the devices. Each other file adds methods to [`Plan`].

mod cables;
mod network_map;
mod routes;
mod shaping;
mod stack;
mod tuning;

use std::time::Duration;

use testbed_labfile::{LinkId, Precision, Queues, RealLab};
use testbed_switch::DeviceIndex;
use testbed_units::{Bytes, Speed};

use cables::CableBuilder;
pub use cables::{Cable, Device, Home, UPCALL};
pub use routes::Route;
pub use shaping::UNLIMITED_RATE;
pub use stack::{PriorityQueues, Qdisc, Stack};
pub use tuning::Tuning;

/// A burst takes this long on the slowest link. Shorter ones cost CPU, longer ones precision.
const BURST_TIME: Duration = Duration::from_millis(2);
const LARGEST_BURST: Bytes = Bytes(65_536 + 128);
/// Live changes may raise bursts to this many packets, even if the lab starts with fewer.
const SPARE_BURST_PACKETS: u64 = 16;
const DEFAULT_MTU: u32 = 1500;
const ETHERNET_HEADER: Bytes = Bytes(14);

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub cables: Vec<Cable>,
    /// For each host, the link and the end of it that is each of its interfaces.
    pub interfaces: Vec<Vec<(LinkId, usize)>>,
    pub repeaters: usize,
    pub queues: Option<Queues>,
    /// The most that a host may hand to its link at once, now or after a live change.
    pub largest_burst: Bytes,
    /// The largest packet that any host sends.
    largest_mtu: u32,
    per_packet: bool,
    speed: Speed,
    /// A slowed lab keeps the bursts that it would have at full speed, or slowing it would save no
    /// CPU.
    burst_time: Duration,
}

impl Plan {
    pub fn for_lab(lab: &RealLab, kernel_has_netem: bool) -> Self {
        let mut builder = CableBuilder::new(lab, kernel_has_netem);
        let mut cables = Vec::new();
        for (id, link) in lab.link_ids().zip(&lab.links) {
            cables.push(builder.add_cable(id, link));
        }
        let host_interfaces = builder.interfaces.iter().flatten();
        let host_mtus = host_interfaces.map(|&(id, end)| lab.links[id.0].shapes[end].mtu);
        let largest_mtu = host_mtus.max().unwrap_or(DEFAULT_MTU);
        let mut plan = Self {
            cables,
            interfaces: builder.interfaces,
            repeaters: builder.repeaters,
            queues: lab.queues_in_use(),
            largest_burst: LARGEST_BURST,
            largest_mtu,
            per_packet: lab.precision == Precision::Packet,
            speed: lab.speed,
            burst_time: lab.speed.real_time(BURST_TIME).max(BURST_TIME),
        };
        let packets = plan.burst_packets(&lab.links).max(SPARE_BURST_PACKETS);
        plan.largest_burst = plan.largest_packet().times(packets).min(LARGEST_BURST);
        plan
    }

    fn largest_packet(&self) -> Bytes {
        Bytes(self.largest_mtu.into()) + ETHERNET_HEADER
    }

    /// All devices of the lab's own namespace that belong to a switch.
    pub fn ports(&self) -> impl Iterator<Item = DeviceIndex> {
        self.cables
            .iter()
            .flat_map(Cable::ports)
            .map(|(_, device, _)| device.index)
    }

    pub fn device(&self, (link, end): (LinkId, usize)) -> &Device {
        &self.cables[link.0].ends[end]
    }
}
