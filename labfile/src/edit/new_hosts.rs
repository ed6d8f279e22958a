//! Adds hosts and their interfaces, just as a lab file would have made them.

use std::collections::HashSet;

use testbed_units::HostId;

use super::editor::{Editor, check_room};
use super::request::NewHost;
use crate::reader::values::{self, Parsed};
use crate::{DefaultDisk, Disk, DiskId, Host, HostKind, Interface, Node, limits};

impl Editor {
    pub(super) fn add_host(&mut self, new: &NewHost) -> Parsed<()> {
        check_room(self.lab.hosts.len(), limits::HOSTS, "hosts")?;
        let id = HostId(self.lab.hosts.len());
        self.claim_name(&new.name, Node::Host(id))?;
        let mut host = Host {
            name: new.name.clone(),
            kind: new.kind,
            is_beside_switches: new.is_beside_switches,
            ..self.lab.defaults.host.clone()
        };
        if host.is_of_script() {
            host.routes = Some(Vec::new());
        }
        if let Some(name) = &new.congestion {
            host.congestion = values::congestion(name)?;
        }
        for setting in &new.sysctls {
            // The path comes from a script, and must not lead out of the host's own settings.
            let name = setting.path.strip_prefix("net/ipv4/tcp_");
            if name.is_none_or(|name| name.contains('/')) {
                return Err(format!("{} is no setting of TCP", setting.path));
            }
            host.sysctls.push(setting.clone());
        }
        host.interfaces.push(self.first_interface(id, new)?);
        for route in host.routes.iter().flatten() {
            let checked = host.check_next_hop(route.via);
            checked.map_err(|why| format!("the lab's default route does not fit: {why}"))?;
        }
        host.disk = self.default_disk_of(id, &host.name)?;
        self.lab.hosts.push(host);
        Ok(())
    }

    fn first_interface(&self, id: HostId, new: &NewHost) -> Parsed<Interface> {
        let mut interface = self.free_interface(id, 0, new.kind);
        if !self.lab.defaults.has_address {
            interface.ipv4 = None;
        }
        if let Some(text) = &new.ip {
            let address = values::address(text)?;
            let mut hosts = self.lab.hosts.iter();
            if let Some(owner) = hosts.find(|it| it.addresses().any(|own| own.ip == address.ip)) {
                return Err(format!(
                    "{} has the address {} already",
                    owner.name, address.ip
                ));
            }
            interface.set_address(address);
        }
        Ok(interface)
    }

    fn default_disk_of(&mut self, id: HostId, name: &str) -> Parsed<Option<DiskId>> {
        let disks = &mut self.lab.disks;
        match &self.lab.defaults.disk {
            DefaultDisk::None => Ok(None),
            DefaultDisk::Shared(shared) => Ok(Some(shared[id.0 % shared.len()])),
            DefaultDisk::Own(disk) => {
                check_room(disks.len(), limits::DISKS, "disks")?;
                if disks.iter().any(|it| it.name.eq_ignore_ascii_case(name)) {
                    return Err(format!("there is already a disk named {name}"));
                }
                disks.push(Disk {
                    name: name.into(),
                    ..disk.clone()
                });
                Ok(Some(DiskId(disks.len() - 1)))
            }
        }
    }

    /// The usual addresses of this host or, if they are taken, of the next number that is free.
    pub(super) fn free_interface(&self, host: HostId, index: usize, kind: HostKind) -> Interface {
        let mut interface = Interface::usual(host, index);
        // A script gives the MAC address with the link.
        if kind == HostKind::OfScript {
            interface.ipv4 = None;
            return interface;
        }
        let all = self.lab.hosts.iter().flat_map(|host| &host.interfaces);
        let macs: HashSet<_> = all.clone().map(|it| it.mac).collect();
        let ips: HashSet<_> = all.filter_map(|it| Some(it.ipv4?.ip)).collect();
        let mut number = host.0;
        while macs.contains(&interface.mac) || interface.ipv4.is_some_and(|it| ips.contains(&it.ip))
        {
            number += 1;
            interface = Interface::usual(HostId(number), index);
        }
        interface
    }

    pub(super) fn add_interface(&mut self, id: HostId, mac: Option<&str>) -> Parsed<()> {
        let index = self.links_of(Node::Host(id)).len();
        check_room(index, limits::LINKS_PER_HOST, "links a host")?;
        let kind = self.lab.hosts[id.0].kind;
        // A host without a link has its first interface already.
        if index > 0 {
            let interface = self.free_interface(id, index, kind);
            self.lab.hosts[id.0].interfaces.push(interface);
        }
        let Some(text) = mac else {
            return Ok(());
        };
        let mac = values::mac(text)?;
        let has_it = |host: &&Host| host.interfaces.iter().any(|it| it.mac == mac);
        // Mininet lets a script give two hosts one address.
        if kind == HostKind::Ordinary
            && self.lab.hosts[id.0].interfaces[index].mac != mac
            && let Some(owner) = self.lab.hosts.iter().find(has_it)
        {
            return Err(format!("{} has the MAC address {mac} already", owner.name));
        }
        self.lab.hosts[id.0].interfaces[index].mac = mac;
        Ok(())
    }
}
