//! The devices that links are made of, with their names, indices and MAC addresses.

use testbed_controller::Hop;
use testbed_labfile::{Link, LinkId, Node, RealLab};
use testbed_openflow::{MacAddress, PortNo};
use testbed_switch::DeviceIndex;
use testbed_units::{HostId, SwitchId};

/// The device that receives the flow cache's misses. The next index is its idle peer's, and links
/// follow. Lower ones are left to users' devices, and to the tunnels that some kernels put in every
/// namespace.
pub const UPCALL: DeviceIndex = DeviceIndex(1000);
const LONGEST_DEVICE_NAME: usize = 15;
/// The MAC addresses of hosts start with 02, and those of ports with 06.
const HOST_MAC_PREFIX: u64 = 0x02 << 40;
const PORT_MAC_PREFIX: u64 = 0x06 << 40;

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
pub(super) struct NetemUse {
    pub delay: bool,
    pub loss: bool,
}

/// The devices of one link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cable {
    pub ends: [Device; 2],
    /// Two hosts are joined through a hidden two-port switch, where the delay line can reach them.
    /// `repeater[n]` is the peer of `ends[n]`.
    pub repeater: Option<[Device; 2]>,
    pub(super) netem: [NetemUse; 2],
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
        let devices = match &self.repeater {
            // A repeater's port that faces end 0 acts for end 1.
            Some([first, second]) => [second, first],
            None => self.ends.each_ref(),
        };
        let by_end = devices.into_iter().enumerate();
        by_end.filter_map(|(end, device)| Some((end, device, device.home.port()?)))
    }
}

/// Hands out interfaces, port numbers and device indices, in the order in which cables are added.
pub(super) struct CableBuilder<'a> {
    lab: &'a RealLab,
    kernel_has_netem: bool,
    /// For each host, the link and the end of it that is each of its interfaces so far.
    pub interfaces: Vec<Vec<(LinkId, usize)>>,
    pub repeaters: usize,
    /// For each switch.
    port_counts: Vec<u32>,
    last_index: DeviceIndex,
}

impl<'a> CableBuilder<'a> {
    pub fn new(lab: &'a RealLab, kernel_has_netem: bool) -> Self {
        Self {
            lab,
            kernel_has_netem,
            interfaces: vec![Vec::new(); lab.hosts.len()],
            repeaters: 0,
            port_counts: vec![0; lab.switches.len()],
            last_index: DeviceIndex(UPCALL.0 + 1),
        }
    }

    pub fn add_cable(&mut self, id: LinkId, link: &Link) -> Cable {
        let ends = [0, 1].map(|end| match link.ends[end] {
            Node::Host(host) => self.add_interface(host, id, end),
            Node::Switch(switch) => self.add_port(switch),
        });
        let repeater = match link.ends {
            [Node::Host(_), Node::Host(_)] => Some(self.add_repeater()),
            _ => None,
        };
        let netem = link.shapes.map(|shape| NetemUse {
            delay: self.kernel_has_netem && shape.is_impaired(),
            loss: self.kernel_has_netem && shape.loss.0 > 0.0,
        });
        Cable {
            ends,
            repeater,
            netem,
        }
    }

    fn add_interface(&mut self, host: HostId, link: LinkId, end: usize) -> Device {
        let number = self.interfaces[host.0].len();
        self.interfaces[host.0].push((link, end));
        let mut name = format!("{}-eth{number}", self.lab.name_of(Node::Host(host)));
        if name.len() > LONGEST_DEVICE_NAME {
            name = format!("eth{number}");
        }
        self.add_device(name, Home::Host(host, number))
    }

    fn add_port(&mut self, switch: SwitchId) -> Device {
        self.port_counts[switch.0] += 1;
        let port = PortNo(self.port_counts[switch.0]);
        let mut name = format!("{}-eth{port}", self.lab.name_of(Node::Switch(switch)));
        if name.len() > LONGEST_DEVICE_NAME {
            // `+` is in no node's name, so a shortened name is never taken.
            name = format!("s+{}-eth{port}", switch.0 + 1);
        }
        self.add_device(name, Home::Port(Hop { switch, port }))
    }

    fn add_repeater(&mut self) -> [Device; 2] {
        let switch = SwitchId(self.lab.switches.len() + self.repeaters);
        self.repeaters += 1;
        [1, 2].map(|number| {
            let name = format!("w+{}-eth{number}", self.repeaters);
            let port = PortNo(number);
            self.add_device(name, Home::Port(Hop { switch, port }))
        })
    }

    fn add_device(&mut self, name: String, home: Home) -> Device {
        self.last_index.0 += 1;
        let index = self.last_index;
        let mac = match home {
            Home::Host(host, interface) => {
                HOST_MAC_PREFIX | (interface as u64) << 16 | (host.0 as u64 + 1)
            }
            Home::Port(_) => PORT_MAC_PREFIX | u64::from(index.0),
        };
        Device {
            index,
            name,
            mac: MacAddress::from_bits(mac),
            home,
        }
    }
}
