//! What a lab becomes in the kernel: devices, addresses, routes and queueing disciplines. Pure, so a
//! plan can be printed and tested without root.

use std::net::Ipv4Addr;
use std::time::Duration;

use testbed_controller::{AttachedHost, Hop, NetworkMap};
use testbed_labfile::{Link, LinkId, Node, Precision, RealLab, Shape};
use testbed_openflow::{MacAddress, PortNo};
use testbed_switch::DeviceIndex;
use testbed_switch::datapath::{Impairment, PortLink};
use testbed_units::{Address, Bytes, HostId, Rate, Share, Speed, SwitchId};

/// The device that receives the flow cache's misses. The next index is its idle peer's, and links follow.
/// Lower ones are left to users' devices, and to the tunnels that some kernels put in every namespace.
pub const UPCALL: DeviceIndex = DeviceIndex(1000);
const LONGEST_DEVICE_NAME: usize = 15;

/// A burst takes this long on the slowest link. Shorter ones cost CPU, longer ones precision.
const BURST_TIME: Duration = Duration::from_millis(2);
const LARGEST_BURST: Bytes = Bytes(65_536 + 128);
/// Live changes may raise bursts to this many packets, even if the lab starts with fewer.
const SPARE_BURST_PACKETS: u64 = 16;
/// Linux's, which follows the lab's speed as far as it can: acknowledgements may be delayed by 40 ms
/// at any speed, and a timeout of many seconds would look like a failure.
const LEAST_TIMEOUT: Duration = Duration::from_millis(200);
const SCALED_TIMEOUT: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(50)..=Duration::from_secs(20);
/// Stands in for "no limit" where a token bucket must stay.
const UNLIMITED: Rate = Rate::from_bits_per_second(400_000_000_000);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Qdisc {
    /// A packet larger than `bucket` is cut into wire packets.
    TokenBucket {
        rate: Rate,
        bucket: Bytes,
        queue: Bytes,
    },
    Netem {
        delay: Duration,
        jitter: Duration,
        loss: Share,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub to: Address,
    pub device: DeviceIndex,
    /// Where it is below the device's.
    pub mtu: Option<u32>,
    /// TCP's shortest retransmission timeout, where it is not the kernel's own.
    pub least_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a host's namespace, as its n-th interface.
    Host(HostId, usize),
    /// In the lab's namespace. Switches past the lab's own are repeaters.
    Port(Hop),
}

impl Home {
    pub fn port(self) -> Option<Hop> {
        if let Self::Port(hop) = self {
            Some(hop)
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Unique in the whole lab: the kernel is slow to raise a veth whose ends have the same index.
    pub index: DeviceIndex,
    pub name: String,
    pub mac: MacAddress,
    pub home: Home,
}

/// Which parts of a direction netem provides. Fixed when the lab starts, because putting a qdisc on
/// top of another would lose its queue and counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct NetemUse {
    delay: bool,
    loss: bool,
}

/// The devices of one link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cable {
    pub ends: [Device; 2],
    /// Two hosts are joined through a hidden two-port switch, where the delay line can reach them.
    /// `repeater[n]` is the peer of `ends[n]`.
    pub repeater: Option<[Device; 2]>,
    netem: [NetemUse; 2],
}

impl Cable {
    pub fn veths(&self) -> Vec<[&Device; 2]> {
        match &self.repeater {
            None => vec![self.ends.each_ref()],
            Some(repeater) => vec![[&self.ends[0], &repeater[0]], [&self.ends[1], &repeater[1]]],
        }
    }

    /// Its devices in the lab's namespace, each with the end of the link that it stands for.
    pub fn ports(&self) -> impl Iterator<Item = (usize, &Device, Hop)> {
        // A repeater's port that faces end 0 acts for end 1.
        let devices = self
            .repeater
            .as_ref()
            .map_or(self.ends.each_ref(), |[a, b]| [b, a]);
        devices
            .into_iter()
            .enumerate()
            .filter_map(|(end, device)| match device.home {
                Home::Port(hop) => Some((end, device, hop)),
                Home::Host(..) => None,
            })
    }
}

/// Settings of all hosts that follow from the links, and so from live changes too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    pub burst_packets: u64,
    /// ARP gives up after three tries, which on a long link would be before the first answer.
    pub arp_retry: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub cables: Vec<Cable>,
    /// For each host, the link and the end of it that is each of its interfaces.
    pub interfaces: Vec<Vec<(LinkId, usize)>>,
    pub repeaters: usize,
    /// The most that a host may hand to its link at once, now or after a live change.
    pub largest_burst: Bytes,
    /// The largest packet that any host sends.
    largest_mtu: u32,
    per_packet: bool,
    /// A slowed lab keeps the bursts that it would have at full speed, or slowing it would save no CPU.
    burst_time: Duration,
}

impl Plan {
    pub fn for_lab(lab: &RealLab, kernel_has_netem: bool) -> Self {
        let mut interfaces = vec![Vec::new(); lab.hosts.len()];
        let (mut port_counts, mut last_index) = (vec![0; lab.switches.len()], UPCALL.0 + 1);
        let mut device = |name: String, short_name: String, home| {
            last_index += 1;
            let name = if name.len() <= LONGEST_DEVICE_NAME {
                name
            } else {
                short_name
            };
            let mac = MacAddress::from_bits(match home {
                Home::Host(host, interface) => {
                    2 << 40 | (interface as u64) << 16 | (host.0 as u64 + 1)
                }
                Home::Port(_) => 6 << 40 | u64::from(last_index),
            });
            Device {
                index: DeviceIndex(last_index),
                name,
                mac,
                home,
            }
        };
        let (mut cables, mut repeaters) = (Vec::new(), 0);
        for (id, link) in lab.link_ids().zip(&lab.links) {
            // `+` is in no node's name, so a shortened name is never taken.
            let ends = [0, 1].map(|end| match (link.ends[end], lab.name_of(link.ends[end])) {
                (Node::Host(host), name) => {
                    let number = interfaces[host.0].len();
                    interfaces[host.0].push((id, end));
                    device(
                        format!("{name}-eth{number}"),
                        format!("eth{number}"),
                        Home::Host(host, number),
                    )
                }
                (Node::Switch(switch), name) => {
                    port_counts[switch.0] += 1;
                    let port = PortNo(port_counts[switch.0]);
                    let short_name = format!("s+{}-eth{port}", switch.0 + 1);
                    device(
                        format!("{name}-eth{port}"),
                        short_name,
                        Home::Port(Hop { switch, port }),
                    )
                }
            });
            let repeater = matches!(link.ends, [Node::Host(_), Node::Host(_)]).then(|| {
                let switch = SwitchId(lab.switches.len() + repeaters);
                repeaters += 1;
                [1, 2].map(|port| {
                    let name = format!("w+{repeaters}-eth{port}");
                    device(
                        name.clone(),
                        name,
                        Home::Port(Hop {
                            switch,
                            port: PortNo(port),
                        }),
                    )
                })
            });
            let netem = link.shapes.map(|shape| NetemUse {
                delay: kernel_has_netem && shape.is_impaired(),
                loss: kernel_has_netem && shape.loss.0 > 0.0,
            });
            cables.push(Cable {
                ends,
                repeater,
                netem,
            });
        }
        let sent_by_hosts = interfaces
            .iter()
            .flatten()
            .map(|&(id, end)| lab.links[id.0].shapes[end].mtu);
        let largest_mtu = sent_by_hosts.max().unwrap_or(1500);
        let mut plan = Self {
            cables,
            interfaces,
            repeaters,
            largest_burst: LARGEST_BURST,
            largest_mtu,
            per_packet: lab.precision == Precision::Packet,
            burst_time: lab.speed.real_time(BURST_TIME).max(BURST_TIME),
        };
        let packets = plan.burst_packets(&lab.links).max(SPARE_BURST_PACKETS);
        plan.largest_burst = plan.largest_packet().times(packets).min(LARGEST_BURST);
        plan
    }

    fn largest_packet(&self) -> Bytes {
        Bytes(u64::from(self.largest_mtu) + 14)
    }

    /// How many packets a host may send as one. Any host can reach any link, so the slowest link and
    /// the shortest queue decide for all.
    pub fn burst_packets(&self, links: &[Link]) -> u64 {
        let allowed = |link: &Link, end: usize| {
            Some(
                link.shapes[end]
                    .rate?
                    .amount_in(self.burst_time)
                    .min(Bytes(link.queue(end)?.0 / 4)),
            )
        };
        let burst = links
            .iter()
            .flat_map(|link| [allowed(link, 0), allowed(link, 1)])
            .flatten()
            .min();
        let burst = burst.unwrap_or(LARGEST_BURST).min(self.largest_burst);
        if self.per_packet {
            1
        } else {
            (burst.0 / self.largest_packet().0).max(1)
        }
    }

    pub fn tuning(&self, links: &[Link]) -> Tuning {
        let arp_retry = links
            .iter()
            .map(Link::longest_round_trip)
            .fold(Duration::from_secs(1), Duration::max);
        Tuning {
            burst_packets: self.burst_packets(links),
            arp_retry,
        }
    }

    pub fn uses_netem(&self) -> bool {
        self.cables
            .iter()
            .flat_map(|cable| cable.netem)
            .any(|netem| netem.delay)
    }

    /// The qdiscs on the device of `link.ends[end]`, from the root down. A bucket that is
    /// `already_shaped` stays when its rate is taken away.
    pub fn qdiscs(&self, id: LinkId, link: &Link, end: usize, already_shaped: bool) -> Vec<Qdisc> {
        let (shape, netem) = (&link.shapes[end], self.cables[id.0].netem[end]);
        let Shape { delay, jitter, .. } = *shape;
        let (packet, queue) = (
            shape.full_packet(),
            link.queue(end).unwrap_or(Bytes(1 << 30)),
        );
        let mut stack = Vec::new();
        if netem.loss {
            // Netem would lose a whole burst at once, so cut bursts up first.
            stack.push(Qdisc::TokenBucket {
                rate: UNLIMITED,
                bucket: packet + Bytes(64),
                queue: Bytes(0),
            });
        }
        if netem.delay {
            stack.push(Qdisc::Netem {
                delay,
                jitter,
                loss: if netem.loss { shape.loss } else { Share(0.0) },
            });
        }
        if let Some(rate) = shape.rate.or(already_shaped.then_some(UNLIMITED)) {
            // Room for a second burst, so that a late timer costs the link no time.
            let bursts = rate
                .amount_in(self.burst_time)
                .min(self.largest_burst)
                .max(rate.amount_in(BURST_TIME))
                .times(2);
            let room = if self.per_packet {
                rate.amount_in(BURST_TIME / 4)
            } else {
                bursts
            };
            stack.push(Qdisc::TokenBucket {
                rate,
                bucket: room.max(packet.times(2)),
                queue,
            });
        }
        stack
    }

    /// What the datapath must know of the link, for each of its ports.
    pub fn port_links(&self, id: LinkId, link: &Link) -> Vec<(&Device, Hop, PortLink)> {
        let cable = &self.cables[id.0];
        let left_to_do = |end: usize| {
            let (shape, netem) = (&link.shapes[end], cable.netem[end]);
            Impairment {
                delay: if netem.delay {
                    Duration::ZERO
                } else {
                    shape.delay
                },
                jitter: if netem.delay {
                    Duration::ZERO
                } else {
                    shape.jitter
                },
                loss: if netem.loss { Share(0.0) } else { shape.loss },
                // A veth lets a burst of oversized packets through.
                mtu: (shape.mtu < self.largest_mtu).then_some(shape.mtu),
            }
        };
        // A direction is impaired where it arrives, unless that is a host.
        let is_only_port = cable.ports().count() == 1;
        let describe = |(end, device, hop)| {
            let leaving = if is_only_port {
                left_to_do(end)
            } else {
                Impairment::default()
            };
            let shape: &Shape = &link.shapes[end];
            (
                device,
                hop,
                PortLink {
                    up: link.is_up(),
                    rate: shape.rate,
                    arriving: left_to_do(1 - end),
                    leaving,
                },
            )
        };
        cable.ports().map(describe).collect()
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

    /// The host's routes. They carry its congestion control, which no sysctl of a new namespace can
    /// be relied on to do.
    pub fn routes(&self, lab: &RealLab, host: HostId) -> Vec<Route> {
        let least_timeout = (lab.speed != Speed::REAL).then(|| {
            lab.speed
                .real_time(LEAST_TIMEOUT)
                .clamp(*SCALED_TIMEOUT.start(), *SCALED_TIMEOUT.end())
        });
        let mut routes: Vec<Route> = Vec::new();
        for (&(id, end), &own) in self.interfaces[host.0]
            .iter()
            .zip(&lab.hosts[host.0].addresses)
        {
            let link = &lab.links[id.0];
            let mut targets = vec![own.network()];
            if let Node::Host(peer) = link.ends[1 - end] {
                targets = lab.hosts[peer.0]
                    .addresses
                    .iter()
                    .map(|a| Address { prefix: 32, ..*a })
                    .collect();
            } else if routes.is_empty() && !lab.hosts.iter().all(|other| own.contains(other.ip())) {
                targets.push(Address {
                    ip: Ipv4Addr::UNSPECIFIED,
                    prefix: 0,
                });
            }
            let mtu = Some(link.shapes[end].mtu).filter(|&mtu| mtu < link.shapes[1 - end].mtu);
            targets.retain(|&to| routes.iter().all(|route| route.to != to));
            routes.extend(targets.into_iter().map(|to| Route {
                to,
                device: self.device((id, end)).index,
                mtu,
                least_timeout,
            }));
        }
        routes
    }

    pub fn network_map(&self, lab: &RealLab) -> NetworkMap {
        let (mut links, mut hosts) = (Vec::new(), std::collections::BTreeMap::new());
        for [a, b] in self.cables.iter().map(|cable| &cable.ends) {
            match (a.home, b.home, a.mac, b.mac) {
                (Home::Port(a), Home::Port(b), ..) => links.push([a, b]),
                (Home::Host(host, interface), Home::Port(at), mac, _)
                | (Home::Port(at), Home::Host(host, interface), _, mac) => {
                    hosts.insert(
                        lab.hosts[host.0].addresses[interface].ip,
                        AttachedHost { mac, at },
                    );
                }
                _ => {}
            }
        }
        NetworkMap::new(lab.switches.len(), &links, hosts)
    }
}
