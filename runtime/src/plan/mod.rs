//! What a lab becomes in the kernel: devices, addresses, routes and queueing disciplines. Pure, so
//! a plan can be printed and tested without root.
//!
//! `cables.rs` names and numbers the devices. Each other file adds methods to [`Plan`].

mod cables;
mod host_setup;
mod network_map;
mod next_hops;
mod origins;
mod routes;
mod shaping;
mod stack;
mod tuning;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use testbed_controller::Hop;
use testbed_labfile::{LinkId, Precision, Queues, RealLab};
use testbed_switch::DeviceIndex;
use testbed_units::{Bytes, HostId, Speed};

use cables::CableBuilder;
pub use cables::{Cable, Device, Home, UPCALL};
pub use host_setup::{Assignment, HostSetup, SourceRule};
pub use origins::{Origins, gone};
pub use routes::{Route, RoutePlanner, least_timeout};
pub use shaping::UNLIMITED_RATE;
pub use stack::{ActiveQueue, PriorityQueues, Qdisc, Stack};
pub use tuning::{Tuning, USUAL_ARP_RETRY};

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
    /// The names of the hidden switches between hosts.
    pub repeaters: Vec<String>,
    /// The number of each link's segment.
    segments: Vec<usize>,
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
            segments: lab.segments(),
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

    /// The plan of a running lab that has been edited. What was fixed when a part was built stays.
    pub fn for_edited(&self, lab: &RealLab, kernel_has_netem: bool) -> Self {
        let mut plan = Self::for_lab(lab, kernel_has_netem);
        plan.largest_burst = self.largest_burst;
        plan.queues = self.queues;
        let earlier = self.links_by_key();
        for cable in &mut plan.cables {
            if let Some(link) = earlier.get(&cable.key()) {
                cable.netem = self.cables[link.0].netem;
            }
        }
        plan
    }

    /// Each link by its [`Cable::key`].
    pub fn links_by_key(&self) -> HashMap<DeviceIndex, LinkId> {
        let cables = self.cables.iter().enumerate();
        cables
            .map(|(index, cable)| (cable.key(), LinkId(index)))
            .collect()
    }

    pub fn segment_of(&self, host: HostId, interface: usize) -> Option<usize> {
        let &(link, _) = self.interfaces[host.0].get(interface)?;
        Some(self.segments[link.0])
    }

    /// The link and the end of it, for each port of each switch.
    pub fn ends_by_port(&self) -> BTreeMap<Hop, (LinkId, usize)> {
        let mut ends = BTreeMap::new();
        for (index, cable) in self.cables.iter().enumerate() {
            for (end, device) in cable.ends.iter().enumerate() {
                ends.extend(device.home.port().map(|hop| (hop, (LinkId(index), end))));
            }
        }
        ends
    }

    fn largest_packet(&self) -> Bytes {
        Bytes(self.largest_mtu.into()) + ETHERNET_HEADER
    }

    pub fn device(&self, (link, end): (LinkId, usize)) -> &Device {
        &self.cables[link.0].ends[end]
    }
}
