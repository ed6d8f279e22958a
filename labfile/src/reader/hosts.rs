//! The settings of each host: its limits, start-up commands, disk and addresses.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use testbed_units::{Address, Bytes, HostId, Share};

use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::Item;
use crate::{Host, Lab, Node, limits};

pub(super) const KEYS: &[&str] = &[
    "ip",
    "disk",
    "cpu",
    "memory",
    "congestion",
    "start",
    "private",
];
const DEFAULT_CONGESTION: &str = "cubic";

/// For each host that has any, the maps of settings that name it. A later map overrides an earlier.
pub(super) type SettingsByHost<'a> = HashMap<Node, Vec<&'a Item>>;

/// All the maps of settings that apply to one host.
struct Settings<'a> {
    own: &'a [&'a Item],
    defaults: Option<&'a Item>,
}

impl<'a> Settings<'a> {
    /// The strongest map that mentions a key decides. By leaving it empty, it takes a value away.
    fn get(&self, key: &str) -> Option<&'a Item> {
        let mut strongest_first = self.own.iter().rev().copied().chain(self.defaults);
        strongest_first.find_map(|map| map.mention(key))?.filled()
    }
}

/// What the hosts of a lab have in common while they are read, one after the other.
struct AllHosts {
    /// The lab's own `congestion:`, for hosts that set none.
    congestion: Option<String>,
    /// This many of the lab's disks are shared. The hosts' own disks come after them.
    shared_disks: usize,
    link_counts: Vec<usize>,
    commands_so_far: usize,
    address_owners: HashMap<Ipv4Addr, HostId>,
}

/// A host as it is when it has only been declared.
pub(super) fn without_settings(name: &str) -> Host {
    Host {
        name: name.into(),
        addresses: Vec::new(),
        disk: None,
        cpu: None,
        memory: None,
        congestion: DEFAULT_CONGESTION.into(),
        start: Vec::new(),
        private: Vec::new(),
    }
}

/// The n-th host is 10.0.0.n/8, and 10.k.0.n/16 on its further links.
fn default_address(host: HostId, interface: usize) -> Address {
    let network = Ipv4Addr::new(10, interface as u8, 0, 0);
    let number = host.0 as u32 + 1;
    Address {
        ip: Ipv4Addr::from_bits(network.to_bits() | number),
        prefix: if interface == 0 { 8 } else { 16 },
    }
}

/// How many links each host has.
fn link_counts(lab: &Lab) -> Vec<usize> {
    let mut counts = vec![0; lab.hosts.len()];
    for end in lab.links.iter().flat_map(|link| link.ends) {
        if let Node::Host(host) = end {
            counts[host.0] += 1;
        }
    }
    counts
}

fn cpu_limit(text: &str) -> Parsed<Share> {
    values::within(text, "a CPU limit", Share(0.01)..=Share(1024.0))
}

fn memory_limit(text: &str) -> Parsed<Bytes> {
    values::within(text, "a memory limit", limits::MEMORY)
}

impl Reader {
    /// The links must have been read already, since a host has an address on each.
    pub(super) fn read_hosts(
        &mut self,
        root: &Item,
        own_settings: &SettingsByHost,
        defaults: Option<&Item>,
    ) {
        if let Some(disks) = root.get("disks") {
            self.read_shared_disks(disks);
        }
        if let Some(defaults) = defaults {
            self.check_keys(defaults, "host setting", KEYS);
        }
        let mut all = AllHosts {
            congestion: self.field(root, "congestion", values::congestion),
            shared_disks: self.lab.disks.len(),
            link_counts: link_counts(&self.lab),
            commands_so_far: 0,
            address_owners: HashMap::new(),
        };
        for id in self.lab.host_ids() {
            let own = own_settings.get(&Node::Host(id));
            let settings = Settings {
                own: own.map_or(&[], Vec::as_slice),
                defaults,
            };
            self.lab.hosts[id.0] = self.read_host(id, &settings, &mut all);
            self.claim_addresses(id, settings.get("ip"), &mut all.address_owners);
        }
    }

    fn read_host(&mut self, id: HostId, settings: &Settings, all: &mut AllHosts) -> Host {
        let mut host = without_settings(&self.lab.hosts[id.0].name);
        if let Some(item) = settings.get("cpu") {
            host.cpu = self.value(item, cpu_limit);
        }
        if let Some(item) = settings.get("memory") {
            host.memory = self.value(item, memory_limit);
        }
        if let Some(congestion) = &all.congestion {
            host.congestion.clone_from(congestion);
        }
        if let Some(item) = settings.get("congestion")
            && let Some(congestion) = self.value(item, values::congestion)
        {
            host.congestion = congestion;
        }
        if let Some(list) = settings.get("start") {
            host.start = self.read_start_commands(list, &mut all.commands_so_far);
        }
        if let Some(list) = settings.get("private") {
            host.private = self.read_private_folders(list);
        }
        if let Some(item) = settings.get("disk") {
            host.disk = self.read_host_disk(id, item, all.shared_disks);
        }
        host.addresses = self.read_addresses(id, settings.get("ip"), all.link_counts[id.0]);
        host
    }

    fn read_start_commands(&mut self, list: &Item, commands_so_far: &mut usize) -> Vec<String> {
        *commands_so_far += list.members().len();
        if *commands_so_far > limits::COMMANDS {
            let why = format!(
                "over the limit of {} start-up commands in all",
                limits::COMMANDS
            );
            self.problems.add(&list.place, why);
            return Vec::new();
        }
        self.each_value(list.members(), values::command)
    }

    /// A host gets one address for each link, and one even if it has no link.
    fn read_addresses(&mut self, host: HostId, ip: Option<&Item>, links: usize) -> Vec<Address> {
        let chosen = ip.map(Item::members).unwrap_or_default();
        let interfaces = links.clamp(1, limits::LINKS_PER_HOST);
        let name = &self.lab.hosts[host.0].name;
        if links > limits::LINKS_PER_HOST {
            let why = format!(
                "{name} is over the limit of {} links a host",
                limits::LINKS_PER_HOST
            );
            self.problems.add(&self.place_of(Node::Host(host)), why);
        } else if let Some(extra) = chosen.get(interfaces) {
            let why = format!("{name} has more addresses than links; give one for each link");
            self.problems.add(&extra.place, why);
        }

        let mut addresses = Vec::new();
        for interface in 0..interfaces {
            let item = chosen.get(interface);
            let own = item.and_then(|item| self.value(item, values::address));
            addresses.push(own.unwrap_or(default_address(host, interface)));
        }
        addresses
    }

    /// Enters a host's addresses in `owners`, and reports those that were there already.
    fn claim_addresses(
        &mut self,
        id: HostId,
        ip: Option<&Item>,
        owners: &mut HashMap<Ipv4Addr, HostId>,
    ) {
        let host = &self.lab.hosts[id.0];
        for address in &host.addresses {
            let Some(owner) = owners.insert(address.ip, id) else {
                continue;
            };
            let place = match ip {
                Some(item) => item.place.clone(),
                None => self.place_of(Node::Host(id)),
            };
            let why = format!(
                "{} and {} both have the address {}; change one",
                self.lab.hosts[owner.0].name, host.name, address.ip
            );
            self.problems.add(&place, why);
        }
    }
}
