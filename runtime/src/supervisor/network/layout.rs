//! A lab together with its plan and its namespaces, and the veths that join those.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::Result;
use testbed_labfile::{LinkId, RealLab, Switch};
use testbed_switch::DeviceIndex;

use super::sites::Sites;
use crate::linux::devices::{self, LARGEST_MTU, LOOPBACK, VethEnd};
use crate::linux::netlink::Change;
use crate::linux::{aqm, htb, tc};
use crate::plan::{Cable, Device, Home, LARGEST_BIG_BURST, Origins, Plan, UPCALL, gone};

#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub lab: &'a RealLab,
    pub plan: &'a Plan,
    pub sites: &'a Arc<Sites>,
}

impl Layout<'_> {
    /// Makes the veths of the new links, which are still down.
    pub fn lay_cables(&self, origins: &Origins) -> Result<()> {
        let mut changes = Vec::new();
        for id in origins.new_links() {
            let link = &self.lab.links[id.0];
            let cable = &self.plan.cables[id.0];
            let veth_end = |device| {
                // A repeater passes on whatever the link's own ends allow.
                let is_own_end = cable.ends.contains(device);
                self.veth_end(
                    device,
                    if is_own_end {
                        link.device_mtu()
                    } else {
                        LARGEST_MTU
                    },
                )
            };
            for mut veth in cable.veths() {
                // The first end is made in the fabric, so a host's end has to be the second.
                veth.sort_by_key(|device| matches!(device.home, Home::Host(..)));
                changes.push(devices::add_veth(veth.map(veth_end)));
            }
            for (end, device) in cable.ends.iter().enumerate() {
                if let Home::Port(_) = device.home {
                    changes.extend(self.create_stack(id, end));
                }
            }
        }
        self.sites.fabric.apply(changes)
    }

    fn veth_end<'a>(&'a self, device: &'a Device, mtu: u32) -> VethEnd<'a> {
        let namespace = match device.home {
            Home::Host(host, _) => Some(self.sites.hosts[host.0].namespace.as_fd()),
            Home::Port(_) => None,
        };
        VethEnd {
            index: device.index,
            name: &device.name,
            mac: device.mac.0,
            mtu,
            big_bursts: self.plan.has_big_bursts().then_some(LARGEST_BIG_BURST),
            namespace,
        }
    }

    /// The requests that give a new device its qdiscs.
    pub fn create_stack(&self, link: LinkId, end: usize) -> Vec<Change> {
        let Device { index, name, .. } = self.plan.device((link, end));
        let stack = self.plan.stack(link, &self.lab.links[link.0], end, false);
        let mut changes = tc::set_qdiscs(*index, name, &stack);
        changes.extend(htb::create_queues(*index, name, &stack));
        changes.extend(aqm::set_queue(*index, name, &stack));
        changes
    }

    fn new_cables(&self, origins: &Origins) -> impl Iterator<Item = &Cable> {
        origins.new_links().map(|link| &self.plan.cables[link.0])
    }

    /// The devices that the new links have in the fabric.
    pub fn new_fabric_devices(&self, origins: &Origins) -> Vec<DeviceIndex> {
        let devices = self.new_cables(origins).flat_map(Cable::fabric_devices);
        devices.map(|device| device.index).collect()
    }

    /// Removes the links of this layout that an edited one, which has these `origins`, lacks.
    pub fn remove_cables_but(&self, origins: &Origins) {
        let kept = origins.links.iter().flatten().map(|link| link.0);
        let mut leaving = Vec::new();
        for link in gone(self.plan.cables.len(), kept) {
            leaving.extend(
                self.plan.cables[link]
                    .ports()
                    .map(|(_, port, _)| port.index),
            );
        }
        // A program may have removed some of them already.
        self.sites
            .fabric
            .netlink()
            .apply_what_works(devices::remove_all(leaving));
    }

    /// The switches of this layout that an edited one, which has these `origins`, lacks.
    pub fn switches_but(&self, origins: &Origins) -> Vec<&Switch> {
        let kept = origins.switches.iter().flatten().map(|switch| switch.0);
        let positions = gone(self.lab.switches.len(), kept).into_iter();
        positions
            .map(|position| &self.lab.switches[position])
            .collect()
    }

    /// Puts the cache's program on the new ports.
    pub fn attach_cache(&self, origins: &Origins, program: BorrowedFd) -> Result<()> {
        let ports = self.new_cables(origins).flat_map(Cable::ports);
        let changes = ports.flat_map(|(_, port, _)| tc::attach_to_ingress(port.index, program));
        self.sites.fabric.apply(changes)
    }

    /// Makes the device that gets the cache's misses.
    pub fn add_upcall_device(&self) -> Result<()> {
        let end = |index: DeviceIndex, name| VethEnd {
            index,
            name,
            mac: [6, 0, 0, 0, 0, index.0 as u8],
            mtu: LARGEST_MTU,
            big_bursts: None,
            namespace: None,
        };
        let ends = [
            end(UPCALL, "upcall"),
            end(DeviceIndex(UPCALL.0 + 1), "upcall-peer"),
        ];
        self.sites
            .fabric
            .apply([devices::add_veth(ends), devices::set_up(UPCALL, true)])
    }

    pub fn raise_ports(&self, ports: &[DeviceIndex]) -> Result<()> {
        let devices = ports.iter().chain([&LOOPBACK]);
        self.sites
            .fabric
            .apply(devices.map(|&device| devices::set_up(device, true)))
    }
}
