//! Hosts' settings and addresses, and disks.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use testbed_units::{Address, Bytes, HostId, Share};
use testbed_workloads::storage::Performance;

use super::{Reader, values};
use crate::document::{Item, Value};
use crate::{Disk, DiskId, Host, Node, limits, names};

pub(super) const KEYS: &[&str] = &["ip", "disk", "cpu", "memory", "congestion", "start"];
/// A disk takes memory only for what is written to it.
const DEFAULT_DISK_SIZE: Bytes = Bytes(4_000_000_000);

pub(super) fn bare(name: &str) -> Host {
    let (addresses, start) = Default::default();
    Host {
        name: name.into(),
        addresses,
        disk: None,
        cpu: None,
        memory: None,
        congestion: "cubic".into(),
        start,
    }
}

/// The n-th host is 10.0.0.n/8, and 10.k.0.n/16 on its further links.
fn default_address(host: HostId, interface: usize) -> Address {
    let ip = Ipv4Addr::from_bits(10 << 24 | (interface as u32) << 16 | (host.0 as u32 + 1));
    Address {
        ip,
        prefix: if interface == 0 { 8 } else { 16 },
    }
}

impl<'a> Reader<'a> {
    /// Links must have been read: a host has an address on each.
    pub(super) fn read_hosts(&mut self, root: &Item, defaults: Option<&'a Item>) {
        root.get("disks")
            .inspect(|disks| self.read_shared_disks(disks));
        defaults.inspect(|defaults| self.check_keys(defaults, "host setting", KEYS));
        let congestion = self.field(root, "congestion", values::congestion);
        let shared_disks = self.lab.disks.len();
        let mut links = vec![0; self.lab.hosts.len()];
        for end in self.lab.links.iter().flat_map(|link| link.ends) {
            if let Node::Host(host) = end {
                links[host.0] += 1;
            }
        }
        let (mut owners, mut commands) = (HashMap::new(), 0);
        for id in self.lab.host_ids() {
            let layers = std::mem::take(&mut self.host_settings[id.0]);
            let setting = |key| {
                layers
                    .iter()
                    .rev()
                    .copied()
                    .chain(defaults)
                    .find_map(|map| map.mention(key))?
                    .filled()
            };
            let mut host = bare(&self.lab.hosts[id.0].name);
            let cpu = |text: &str| values::within(text, "a CPU limit", Share(0.01)..=Share(1024.0));
            host.cpu = setting("cpu").and_then(|item| self.value(item, cpu));
            let memory = |text: &str| values::within(text, "a memory limit", limits::MEMORY);
            host.memory = setting("memory").and_then(|item| self.value(item, memory));
            let own_congestion =
                setting("congestion").and_then(|item| self.value(item, values::congestion));
            host.congestion = own_congestion
                .or(congestion.clone())
                .unwrap_or(host.congestion);
            host.start =
                setting("start").map_or(Vec::new(), |list| self.commands(list, &mut commands));
            host.disk = setting("disk").and_then(|item| self.disk_of(id, item, shared_disks));
            host.addresses = self.addresses_of(id, setting("ip"), links[id.0]);
            for address in &host.addresses {
                if let Some(other) = owners.insert(address.ip, id) {
                    let place = setting("ip")
                        .map_or_else(|| self.place_of(Node::Host(id)), |ip| ip.place.clone());
                    let names = [other, id]
                        .map(|host| &*self.lab.hosts[host.0].name)
                        .join(" and ");
                    self.problems.add(
                        &place,
                        format!("{names} both have the address {}; change one", address.ip),
                    );
                }
            }
            self.lab.hosts[id.0] = host;
        }
    }

    fn commands(&mut self, list: &Item, so_far: &mut usize) -> Vec<String> {
        *so_far += list.members().len();
        if *so_far > limits::COMMANDS {
            self.problems.add(
                &list.place,
                format!(
                    "over the limit of {} start-up commands in all",
                    limits::COMMANDS
                ),
            );
            return Vec::new();
        }
        list.members()
            .iter()
            .filter_map(|item| self.value(item, super::events::command))
            .collect()
    }

    fn addresses_of(&mut self, host: HostId, chosen: Option<&Item>, links: usize) -> Vec<Address> {
        let (chosen, name) = (
            chosen.map_or(&[][..], Item::members),
            &self.lab.hosts[host.0].name,
        );
        if links > limits::LINKS_PER_HOST {
            let why = format!(
                "{name} is over the limit of {} links a host",
                limits::LINKS_PER_HOST
            );
            self.problems.add(&self.place_of(Node::Host(host)), why);
        } else if let Some(extra) = chosen.get(links.max(1)) {
            self.problems.add(
                &extra.place,
                format!("{name} has more addresses than links; give one for each link"),
            );
        }
        let address = |interface: usize| {
            let own = chosen
                .get(interface)
                .and_then(|item| self.value(item, values::address));
            own.unwrap_or(default_address(host, interface))
        };
        (0..links.clamp(1, limits::LINKS_PER_HOST))
            .map(address)
            .collect()
    }

    fn read_shared_disks(&mut self, disks: &Item) {
        let Value::Map(entries) = &disks.value else {
            return self.problems.add(
                &disks.place,
                "expected a map like \"raid: {read: 370MB/s, write: 150MB/s}\"",
            );
        };
        for (key, settings) in entries {
            for name in self.value(key, names::expand).unwrap_or_default() {
                if self.add_disk(&name, key, settings).is_none() {
                    break;
                }
            }
        }
    }

    /// A range of shared disks is dealt out to the lab's hosts in turn.
    fn disk_of(&mut self, host: HostId, item: &Item, shared_disks: usize) -> Option<DiskId> {
        if item.as_text().is_none() {
            return self.add_disk(&self.lab.hosts[host.0].name.clone(), item, item);
        }
        let names = self.value(item, names::expand)?;
        let name = &names[host.0 % names.len()];
        let shared = self.lab.disks[..shared_disks]
            .iter()
            .map(|disk| &*disk.name);
        let found = shared
            .clone()
            .position(|known| known.eq_ignore_ascii_case(name));
        if found.is_none() && !self.problems.is_full() {
            self.problems
                .add(&item.place, names::unknown("disk", name, shared));
        }
        found.map(DiskId)
    }

    fn add_disk(&mut self, name: &str, named_at: &Item, settings: &Item) -> Option<DiskId> {
        let refusal = if self.lab.disks.len() == limits::DISKS {
            Some(format!(
                "over the limit of {} disks; let hosts share some",
                limits::DISKS
            ))
        } else {
            let is_taken = self
                .lab
                .disks
                .iter()
                .any(|disk| disk.name.eq_ignore_ascii_case(name));
            is_taken.then(|| format!("there is already a disk named {name:?}; rename one"))
        };
        if let Some(why) = refusal {
            self.problems.add(&named_at.place, why);
            return None;
        }
        self.check_keys(
            settings,
            "disk setting",
            &["read", "write", "size", "contended", "startup", "slowdown"],
        );
        let size = self.field(settings, "size", |text| {
            values::within(text, "a disk's size", limits::DISK_SIZE)
        });
        let [read, write] =
            ["read", "write"].map(|key| self.field(settings, key, values::disk_rate));
        let startup =
            |text: &str| values::time(text, "a stream's start-up", Duration::from_secs(10));
        let slowdown = |text: &str| values::within(text, "a slowdown", Share(0.0)..=Share(1.0));
        let performance = Performance {
            read,
            write,
            contended: self
                .field(settings, "contended", values::flag)
                .unwrap_or_default(),
            startup: self.field(settings, "startup", startup).unwrap_or_default(),
            slowdown: self
                .field(settings, "slowdown", slowdown)
                .unwrap_or_default(),
        };
        let lacks_rate = ["read", "write"]
            .iter()
            .any(|key| settings.get(key).is_none());
        if lacks_rate && (performance.contended || performance.slowdown.0 > 0.0) {
            self.problems.add(
                &settings.place,
                "a disk that is contended or slows down needs both a read and a write rate",
            );
        }
        let size = size.unwrap_or(DEFAULT_DISK_SIZE);
        self.lab.disks.push(Disk {
            name: name.into(),
            size,
            performance,
        });
        Some(DiskId(self.lab.disks.len() - 1))
    }
}
