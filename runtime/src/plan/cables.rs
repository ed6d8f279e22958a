//! The devices that links are made of, with their names, indices and MAC addresses.

use testbed_controller::Hop;
use testbed_labfile::{Link, LinkId, Node, RealLab, Shaper, SwitchKind};
use testbed_openflow::{MacAddress, PortNo};
use testbed_switch::DeviceIndex;
use testbed_units::{HostId, SwitchId};

/// The device that receives the flow cache's misses. The next index is its idle peer's, and links
/// follow. Lower ones are left to users' devices, and to the tunnels that some kernels put in every
/// namespace.
pub const UPCALL: DeviceIndex = DeviceIndex(1000);
/// Each link has this many indices to itself: for its ends, and for the ports of a repeater.
const INDICES_PER_LINK: usize = 4;
/// The MAC addresses of ports start with 06.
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
    /// A link with no built-in switch at either end has a hidden one with two ports in its middle,
    /// where the delay line can reach it. `repeater[n]` is the peer of `ends[n]`.
    pub repeater: Option<[Device; 2]>,
    pub(super) netem: [NetemUse; 2],
    /// Whether each end has a rate, or will get one from an event. It then has its token bucket
    /// from the start, since the kernel drops packets while it gives a device its first qdisc.
    pub is_ever_shaped: [bool; 2],
}

impl Cable {
    /// The index of its first device, which tells it from all other cables.
    pub fn key(&self) -> DeviceIndex {
        self.ends[0].index
    }

    pub fn veths(&self) -> Vec<[&Device; 2]> {
        match &self.repeater {
            None => vec![self.ends.each_ref()],
            Some(repeater) => vec![[&self.ends[0], &repeater[0]], [&self.ends[1], &repeater[1]]],
        }
    }

    /// Its devices in the lab's namespace.
    pub fn fabric_devices(&self) -> impl Iterator<Item = &Device> {
        let all = self.ends.iter().chain(self.repeater.iter().flatten());
        all.filter(|device| device.home.port().is_some())
    }

    /// Its ports of built-in switches, each with the end of the link that it stands for.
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

/// Hands out interfaces and repeaters, in the order in which cables are added.
pub(super) struct CableBuilder<'a> {
    lab: &'a RealLab,
    kernel_has_netem: bool,
    /// For each host, the link and the end of it that is each of its interfaces so far.
    pub interfaces: Vec<Vec<(LinkId, usize)>>,
    pub repeaters: Vec<String>,
}

impl<'a> CableBuilder<'a> {
    pub fn new(lab: &'a RealLab, kernel_has_netem: bool) -> Self {
        Self {
            lab,
            kernel_has_netem,
            interfaces: vec![Vec::new(); lab.hosts.len()],
            repeaters: Vec::new(),
        }
    }

    pub fn add_cable(&mut self, id: LinkId, link: &Link) -> Cable {
        let ends = [0, 1].map(|end| {
            let index = device_index(link, end);
            let name = self.lab.device_name(id, end);
            match link.ends[end] {
                Node::Host(host) => self.add_interface(host, (id, end), index, name),
                Node::Switch(switch) => port_device(
                    Hop {
                        switch,
                        port: PortNo(link.ports[end].into()),
                    },
                    index,
                    name,
                ),
            }
        });
        let joins_hosts = matches!(link.ends, [Node::Host(_), Node::Host(_)]);
        let needs_repeater = joins_hosts || self.lab.switch == SwitchKind::Ovs;
        let repeater = needs_repeater.then(|| self.add_repeater(link));
        let netem = link.shapes.map(|shape| {
            let is_ours = self.kernel_has_netem && shape.shaper == Shaper::Lab;
            NetemUse {
                delay: is_ours && shape.is_impaired(),
                loss: is_ours && shape.loss.0 > 0.0,
            }
        });
        Cable {
            ends,
            repeater,
            netem,
            is_ever_shaped: [false; 2],
        }
    }

    fn add_interface(
        &mut self,
        host: HostId,
        at: (LinkId, usize),
        index: DeviceIndex,
        name: String,
    ) -> Device {
        let number = self.interfaces[host.0].len();
        self.interfaces[host.0].push(at);
        Device {
            index,
            name,
            mac: self.lab.hosts[host.0].interfaces[number].mac,
            home: Home::Host(host, number),
        }
    }

    fn add_repeater(&mut self, link: &Link) -> [Device; 2] {
        let switch = SwitchId(self.lab.switches.len() + self.repeaters.len());
        // `+` is in no node's name, so this one is never taken.
        let name = format!("w+{}", link.serial + 1);
        let devices = [1, 2].map(|number| {
            let hop = Hop {
                switch,
                port: PortNo(number),
            };
            let index = device_index(link, 1 + number as usize);
            port_device(hop, index, format!("{name}-eth{number}"))
        });
        self.repeaters.push(name);
        devices
    }
}

/// A device keeps its index for as long as its link is there.
fn device_index(link: &Link, number: usize) -> DeviceIndex {
    DeviceIndex(UPCALL.0 + 2 + (link.serial * INDICES_PER_LINK + number) as u16)
}

fn port_device(hop: Hop, index: DeviceIndex, name: String) -> Device {
    Device {
        index,
        name,
        mac: MacAddress::from_bits(PORT_MAC_PREFIX | u64::from(index.0)),
        home: Home::Port(hop),
    }
}
