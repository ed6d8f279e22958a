//! The switches, ports, links and hosts that have been found so far.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use testbed_openflow::DatapathId;
use testbed_units::{Moment, SwitchId};

use crate::{AttachedHost, Hop, NetworkMap};

/// A link is forgotten when no probe has crossed it for this long. Switches tell of most failures
/// at once, so this is for those that they cannot see.
const LINK_TIMEOUT: Duration = Duration::from_secs(9);
// These bound what peers can make the controller remember.
const MAX_SWITCHES: usize = 4096;
const MAX_PORTS_PER_SWITCH: usize = 4096;
const MAX_HOSTS: usize = 16_384;
const MAX_HOSTS_PER_PORT: usize = 1024;

/// A link, as seen from one of its ends.
struct Link {
    far: Hop,
    last_probed: Moment,
}

#[derive(Default)]
pub(super) struct Findings {
    /// Each switch's datapath id, by its [`SwitchId`], which it keeps when it comes back.
    datapaths: Vec<DatapathId>,
    departed: BTreeSet<SwitchId>,
    ports: BTreeSet<Hop>,
    /// The physical ports that are up.
    pub live_ports: BTreeSet<Hop>,
    /// Each link is here twice, once for each end.
    links: BTreeMap<Hop, Link>,
    hosts: BTreeMap<Ipv4Addr, AttachedHost>,
    has_changed: bool,
}

impl Findings {
    /// Gives a switch the id that it had before, or else a new one, or else that of a switch that
    /// has gone. Returns `None` if all ids are in use.
    pub fn add_switch(&mut self, datapath: DatapathId) -> Option<SwitchId> {
        let switch = if let Some(known) = self.switch_of(datapath) {
            known
        } else if self.datapaths.len() < MAX_SWITCHES {
            self.datapaths.push(datapath);
            SwitchId(self.datapaths.len() - 1)
        } else {
            let reused = *self.departed.first()?;
            self.datapaths[reused.0] = datapath;
            reused
        };
        self.departed.remove(&switch);
        Some(switch)
    }

    pub fn remove_switch(&mut self, switch: SwitchId) {
        self.remove_ports(|hop| hop.switch == switch);
        self.departed.insert(switch);
    }

    pub fn switch_of(&self, datapath: DatapathId) -> Option<SwitchId> {
        let index = self.datapaths.iter().position(|&known| known == datapath)?;
        Some(SwitchId(index))
    }

    pub fn datapath_of(&self, switch: SwitchId) -> DatapathId {
        self.datapaths[switch.0]
    }

    pub fn ports(&self) -> &BTreeSet<Hop> {
        &self.ports
    }

    /// Returns false, and adds nothing, if the port is new and its switch has too many.
    pub fn add_port(&mut self, hop: Hop) -> bool {
        if self.ports.contains(&hop) {
            return true;
        }
        if self.ports.range(Hop::all_of(hop.switch)).count() >= MAX_PORTS_PER_SWITCH {
            return false;
        }
        self.ports.insert(hop);
        true
    }

    /// Forgets some ports, and the links and hosts at them.
    pub fn remove_ports(&mut self, is_gone: impl Fn(Hop) -> bool) {
        self.ports.retain(|&hop| !is_gone(hop));
        self.live_ports.retain(|&hop| !is_gone(hop));
        self.links
            .retain(|&near, link| !is_gone(near) && !is_gone(link.far));
        self.hosts.retain(|_, host| !is_gone(host.at));
        self.has_changed = true;
    }

    /// Whether a port is known to lead to another switch.
    pub fn has_link(&self, hop: Hop) -> bool {
        self.links.contains_key(&hop)
    }

    /// Notes that a probe has crossed between two ports. Returns whether the link is new, in which
    /// case it replaces whatever was thought to be at those ports.
    pub fn note_link(&mut self, from: Hop, to: Hop, now: Moment) -> bool {
        let is_new = self.links.get(&from).is_none_or(|link| link.far != to);
        if is_new {
            let ends = [from, to];
            self.links.retain(|_, link| !ends.contains(&link.far));
            self.hosts.retain(|_, host| !ends.contains(&host.at));
            self.has_changed = true;
        }
        let link_to = |far| Link {
            far,
            last_probed: now,
        };
        self.links.insert(from, link_to(to));
        self.links.insert(to, link_to(from));
        is_new
    }

    pub fn expire_links(&mut self, now: Moment) {
        let count_before = self.links.len();
        self.links
            .retain(|_, link| now.since(link.last_probed) <= LINK_TIMEOUT);
        self.has_changed |= self.links.len() < count_before;
    }

    pub fn host(&self, address: Ipv4Addr) -> Option<AttachedHost> {
        self.hosts.get(&address).copied()
    }

    pub fn has_room_for_host(&self, at: Hop) -> bool {
        let hosts_at_port = self.hosts.values().filter(|host| host.at == at);
        self.hosts.len() < MAX_HOSTS && hosts_at_port.count() < MAX_HOSTS_PER_PORT
    }

    pub fn set_host(&mut self, address: Ipv4Addr, host: AttachedHost) {
        self.hosts.insert(address, host);
        self.has_changed = true;
    }

    /// Whether links or hosts may have changed since this was last asked.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub fn to_map(&self) -> NetworkMap {
        let mut links = Vec::new();
        for (&near, link) in &self.links {
            // This takes each link once, and none that leads back to its own switch.
            if near.switch < link.far.switch {
                links.push([near, link.far]);
            }
        }
        NetworkMap::new(self.datapaths.len(), &links, self.hosts.clone())
    }
}
