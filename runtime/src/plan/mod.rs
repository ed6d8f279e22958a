//! What a lab becomes in the kernel: devices, addresses, routes and queueing disciplines. Pure, so
//! a plan can be printed and tested without root.
//!
//! `cables.rs` names and numbers the devices. Each other file adds methods to [`Plan`].

mod cables;
mod host_setup;
mod network_map;
mod next_hops;
mod origins;
pub mod reach;
mod routes;
mod shaping;
mod stack;
pub mod timeouts;
mod tuning;
mod window;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use testbed_controller::Hop;
use testbed_labfile::{Link, LinkId, Precision, Queues, RealLab};
use testbed_switch::DeviceIndex;
use testbed_units::{Bytes, ETHERNET_HEADER, HostId, Speed};

use cables::CableBuilder;
pub use cables::{Cable, Device, Home, UPCALL};
pub use host_setup::{Assignment, HostSetup, SourceRule};
pub use origins::{Origins, gone};
pub use routes::{Route, RoutePlanner};
pub use shaping::UNLIMITED_RATE;
pub use stack::{ActiveQueue, PriorityQueues, Qdisc, Stack, TokenBucket};
pub use tuning::Tuning;

/// A burst takes this long on the slowest link. Shorter ones cost CPU, longer ones precision.
const BURST_TIME: Duration = Duration::from_millis(2);
/// Mininet's queues count a burst as one packet. So scripts get bursts of the length that TCP
/// would choose by itself.
const SCRIPT_BURST_TIME: Duration = Duration::from_millis(1);
/// A small flow that fits into a bucket meets no rate at all, so labs that time those get less.
const FLOWS_BURST_TIME: Duration = Duration::from_micros(500);
/// What an IP packet can hold, with its Ethernet headers.
pub const LARGEST_PLAIN_BURST: Bytes = Bytes(65_536 + 128);
/// The kernel's BIG TCP goes beyond that. This is 2 ms at 1 Gbit/s.
pub const LARGEST_BIG_BURST: Bytes = Bytes(250_000);
/// Live changes may raise bursts to this many packets, even if the lab starts with fewer.
const SPARE_BURST_PACKETS: u64 = 16;
const DEFAULT_MTU: u32 = 1500;

/// What a plan depends on, besides the lab.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Circumstances {
    pub has_netem: bool,
    /// Whether the kernel and the switches have BIG TCP.
    pub has_big_tcp: bool,
    /// Whether every frame passes through the switches' thread.
    pub forwards_in_userspace: bool,
    /// A Mininet script expects Mininet's links, which let a packet through at once when idle.
    pub is_for_script: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub cables: Vec<Cable>,
    /// For each host, the link and the end of it that is each of its interfaces.
    pub interfaces: Vec<Vec<(LinkId, usize)>>,
    /// The names of the hidden switches that some cables have in their middle.
    pub repeaters: Vec<String>,
    /// The number of each link's segment.
    segments: Vec<usize>,
    pub queues: Option<Queues>,
    /// The most that a host may hand to its link at once, now or after a live change.
    pub largest_burst: Bytes,
    /// The most that TCP will need to have under way, with the links as events will leave them.
    foreseen_window: Bytes,
    per_packet: bool,
    pub is_for_script: bool,
    forwards_in_userspace: bool,
    speed: Speed,
    /// A slowed lab keeps the bursts that it would have at full speed, or slowing it would save no
    /// CPU.
    burst_time: Duration,
    /// A bucket holds at least two bursts of this length, so that a late timer costs nothing.
    least_burst_time: Duration,
}

impl Plan {
    /// For looking at a lab's devices and addresses, which no circumstances change.
    pub fn outline(lab: &RealLab) -> Self {
        Self::for_lab(lab, Circumstances::default())
    }

    pub fn for_lab(lab: &RealLab, circumstances: Circumstances) -> Self {
        let mut builder = CableBuilder::new(lab, circumstances.has_netem);
        let mut cables = Vec::new();
        for (id, link) in lab.link_ids().zip(&lab.links) {
            cables.push(builder.add_cable(id, link));
        }
        for (id, link) in lab.link_states() {
            for (is_shaped, shape) in cables[id.0].is_ever_shaped.iter_mut().zip(link.shapes) {
                *is_shaped |= shape.rate.is_some();
            }
        }
        let least_burst_time = match lab.flows() {
            Some(_) => FLOWS_BURST_TIME,
            None => BURST_TIME,
        };
        let burst_time = if circumstances.is_for_script {
            SCRIPT_BURST_TIME
        } else {
            lab.speed.real_time(least_burst_time).max(least_burst_time)
        };
        // Big bursts would cost the delay line a further copy.
        let needs_datapath = |(id, link): (LinkId, Link)| {
            let mut shapes = link.shapes.iter().zip(cables[id.0].netem);
            shapes.any(|(shape, netem)| {
                shape.trace.is_some() || (shape.is_impaired() && !netem.delay)
            })
        };
        // In userspace they need a large ring, which only a lab with rates to hold is given.
        let has_rates = cables
            .iter()
            .any(|cable| cable.is_ever_shaped.contains(&true));
        // A slowed link would hold one for so long that TCP's real timers leave the link idle.
        let is_slowed = burst_time > least_burst_time;
        let may_be_big = circumstances.has_big_tcp
            && !is_slowed
            && !circumstances.is_for_script
            && (has_rates || !circumstances.forwards_in_userspace);
        let largest_burst = if may_be_big && !lab.link_states().any(needs_datapath) {
            LARGEST_BIG_BURST
        } else {
            LARGEST_PLAIN_BURST
        };
        let mut plan = Self {
            cables,
            interfaces: builder.interfaces,
            repeaters: builder.repeaters,
            segments: lab.segments(),
            queues: lab.queues_in_use(),
            largest_burst,
            foreseen_window: window::largest_window(lab.link_states()),
            is_for_script: circumstances.is_for_script,
            forwards_in_userspace: circumstances.forwards_in_userspace,
            per_packet: lab.precision == Precision::Packet,
            speed: lab.speed,
            burst_time,
            least_burst_time,
        };
        let packets = plan.burst_packets(&lab.links).max(SPARE_BURST_PACKETS);
        let packet = plan.largest_packet(&lab.links);
        plan.largest_burst = packet.times(packets).min(largest_burst);
        plan
    }

    /// The plan of a running lab that has been edited. What was fixed when a part was built stays.
    pub fn for_edited(&self, lab: &RealLab, has_netem: bool) -> Self {
        let circumstances = Circumstances {
            has_netem,
            has_big_tcp: self.has_big_bursts(),
            forwards_in_userspace: self.forwards_in_userspace,
            is_for_script: self.is_for_script,
        };
        let mut plan = Self::for_lab(lab, circumstances);
        plan.foreseen_window = self.foreseen_window;
        plan.largest_burst = self.largest_burst;
        plan.queues = self.queues;
        let earlier = self.links_by_key();
        for cable in &mut plan.cables {
            if let Some(link) = earlier.get(&cable.key()) {
                cable.netem = self.cables[link.0].netem;
                cable.is_ever_shaped = self.cables[link.0].is_ever_shaped;
            }
        }
        plan
    }

    pub fn has_big_bursts(&self) -> bool {
        self.largest_burst > LARGEST_PLAIN_BURST
    }

    /// The size of frame for which a ring of received frames needs slots. Where the kernel
    /// forwards, big bursts are rare there, and take a slower way.
    pub fn largest_in_ring(&self) -> Bytes {
        if self.forwards_in_userspace {
            return self.largest_burst;
        }
        self.largest_burst.min(LARGEST_PLAIN_BURST)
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

    /// The largest MTU of any host.
    pub fn largest_mtu(&self, links: &[Link]) -> u32 {
        let host_ends = self.interfaces.iter().flatten();
        let mtus = host_ends.map(|&(id, end)| links[id.0].shapes[end].mtu);
        mtus.max().unwrap_or(DEFAULT_MTU)
    }

    fn largest_packet(&self, links: &[Link]) -> Bytes {
        Bytes(self.largest_mtu(links).into()) + ETHERNET_HEADER
    }

    pub fn device(&self, (link, end): (LinkId, usize)) -> &Device {
        &self.cables[link.0].ends[end]
    }
}
