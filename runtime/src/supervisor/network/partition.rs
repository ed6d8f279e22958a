//! Keeps groups of hosts from hearing each other. Each host drops what the other groups send it, so
//! this holds under any topology and routing, and no switch or controller knows of it.

use anyhow::Result;
use testbed_labfile::Node;
use testbed_switch::DeviceIndex;
use testbed_units::HostId;

use super::Network;
use crate::linux::sender_filter::{self, Sender};
use crate::supervisor::threads::lock;

impl Network {
    /// Replaces any earlier partition with these groups.
    pub fn set_partition(&self, groups: &[Vec<HostId>]) -> Result<()> {
        for host in self.lab.host_ids() {
            let site = &self.sites.hosts[host.0];
            let mut group = lock(&site.group);
            let devices = self.devices_of(host);
            if group.take().is_some() {
                for &device in &devices {
                    // A link that has been added since has no filter.
                    let _ = site.apply([sender_filter::drop_nothing(device)]);
                }
            }
            *group = groups.iter().position(|group| group.contains(&host));
            if let Some(own) = *group {
                let others = self.senders_outside(own, groups);
                for &device in &devices {
                    site.apply(sender_filter::drop_from(device, &others))?;
                }
            }
        }
        Ok(())
    }

    /// The groups of the partition that is in force.
    pub fn partition(&self) -> Vec<Vec<HostId>> {
        let mut groups = Vec::new();
        for (host, site) in self.lab.host_ids().zip(&self.sites.hosts) {
            if let Some(group) = *lock(&site.group) {
                groups.resize(groups.len().max(group + 1), Vec::new());
                groups[group].push(host);
            }
        }
        groups
    }

    fn devices_of(&self, host: HostId) -> Vec<DeviceIndex> {
        let ends = self.lab.links_of(Node::Host(host));
        ends.map(|end| self.plan.device(end).index).collect()
    }

    fn senders_outside(&self, own: usize, groups: &[Vec<HostId>]) -> Vec<Sender> {
        let mut senders = Vec::new();
        for (_, group) in groups.iter().enumerate().filter(|&(index, _)| index != own) {
            for interface in group.iter().flat_map(|it| &self.lab.hosts[it.0].interfaces) {
                senders.push(Sender::Mac(interface.mac));
                senders.extend(interface.addresses().map(|address| Sender::Ip(address.ip)));
            }
        }
        senders
    }
}
