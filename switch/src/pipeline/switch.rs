//! One switch's state: its ports, flow tables, groups and meters.

use std::collections::BTreeMap;

use testbed_openflow::{
    DatapathId, FlowStats, MacAddress, Message, Port, PortChange, PortNo, PortStatus, SwitchConfig,
    Traffic,
};
use testbed_units::{Moment, QueueId, Rate, Seed, Share};

use super::groups::Groups;
use super::meters::Meters;
use super::rule::RuleId;
use super::stations::Stations;
use super::table::FlowTable;
use super::vlans::PortVlans;

const DEFAULT_MISS_SEND_LEN: u16 = 128;

/// What one queue has done since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueUse {
    pub sent: Traffic,
    pub drops: u64,
}

#[derive(Debug)]
pub(super) struct PortState {
    pub description: Port,
    pub received: Traffic,
    pub sent: Traffic,
    /// Whether its link has a rate. Without one no packet waits, so the port has no queues.
    pub is_shaped: bool,
    /// The counters of its queues when they were last read.
    pub queues: Vec<QueueUse>,
    pub vlans: PortVlans,
}

#[derive(Debug)]
pub struct Switch {
    pub(super) datapath: DatapathId,
    pub(super) name: String,
    /// This differs between switches, or all of them would split the same flows the same way.
    pub(super) hash_seed: Seed,
    pub(super) started: Moment,
    /// When a rule, a group, a meter or a port was last changed, or a rule timed out.
    pub(super) last_change: Moment,
    pub(super) config: SwitchConfig,
    pub(super) ports: BTreeMap<PortNo, PortState>,
    /// What each queue is guaranteed, if the switch has queues.
    pub(super) min_shares: Option<[Share; QueueId::COUNT]>,
    /// Whether `set_queue` may name queues that the switch knows nothing of.
    pub(super) allows_any_queue: bool,
    pub(super) groups: Groups,
    pub(super) meters: Meters,
    pub(super) stations: Stations,
    /// Whether a packet that matches no rule goes to the controller, as in OpenFlow 1.0.
    pub(crate) reports_unmatched: bool,
    /// A table is made when it is first used.
    pub(super) tables: BTreeMap<u8, FlowTable>,
}

impl Switch {
    pub fn new(datapath: DatapathId, name: String, seed: Seed, now: Moment) -> Self {
        Self {
            datapath,
            name,
            hash_seed: seed.for_purpose("select groups").mix(datapath.0),
            started: now,
            last_change: now,
            config: SwitchConfig {
                flags: 0,
                miss_send_len: DEFAULT_MISS_SEND_LEN,
            },
            ports: BTreeMap::new(),
            min_shares: None,
            allows_any_queue: false,
            groups: Groups::default(),
            meters: Meters::default(),
            stations: Stations::default(),
            reports_unmatched: false,
            tables: BTreeMap::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds a port that is up, and returns the notice for controllers. Without a rate it reports a
    /// speed of zero, which means unknown.
    pub fn add_port(
        &mut self,
        number: PortNo,
        name: String,
        address: [u8; 6],
        rate: Option<Rate>,
    ) -> Message {
        let description = Port {
            number,
            address: MacAddress(address),
            name,
            config: 0,
            state: 0,
            features: [Port::FEATURE_OTHER_RATE, 0, 0, 0],
            current_kbps: 0,
            max_kbps: 0,
        };
        let port = PortState {
            description,
            received: Traffic::default(),
            sent: Traffic::default(),
            is_shaped: false,
            queues: Vec::new(),
            vlans: PortVlans::default(),
        };
        self.ports.insert(number, port);
        self.update_port(number, true, rate);
        Message::PortStatus(PortStatus {
            change: PortChange::Added,
            port: self.ports[&number].description.clone(),
        })
    }

    /// Returns the notice for controllers, if there was such a port. Rules that name it stay.
    pub fn remove_port(&mut self, number: PortNo) -> Option<Message> {
        self.stations.forget_port(number);
        let port = self.ports.remove(&number)?.description;
        Some(Message::PortStatus(PortStatus {
            change: PortChange::Deleted,
            port,
        }))
    }

    pub fn set_vlans(&mut self, number: PortNo, vlans: PortVlans) {
        if let Some(port) = self.ports.get_mut(&number) {
            port.vlans = vlans;
            self.stations.forget_port(number);
        }
    }

    pub(super) fn vlans_of(&self, port: PortNo) -> &PortVlans {
        static OF_RESERVED_PORTS: PortVlans = PortVlans {
            tag: None,
            trunks: None,
        };
        let state = self.ports.get(&port);
        state.map_or(&OF_RESERVED_PORTS, |state| &state.vlans)
    }

    pub(super) fn flooded_ports(&self) -> impl Iterator<Item = PortNo> {
        let ports = self.ports.keys().copied();
        ports.filter(|&port| !self.has_flag(port, Port::CONFIG_NO_FLOOD))
    }

    /// Whether `NORMAL` has learnt or forgotten an address since the last call.
    pub fn take_station_changes(&mut self) -> bool {
        std::mem::take(&mut self.stations.has_changed)
    }

    /// Returns the notice for controllers, if anything changed.
    pub fn update_port(&mut self, number: PortNo, up: bool, rate: Option<Rate>) -> Option<Message> {
        self.ports.get_mut(&number)?.is_shaped = rate.is_some();
        let kbps = rate.map_or(0, |rate| rate.bits_per_second() / 1000);
        let kbps = u32::try_from(kbps).unwrap_or(u32::MAX);
        self.change_port(number, |port| {
            port.state = if up { 0 } else { Port::STATE_LINK_DOWN };
            port.current_kbps = kbps;
            port.max_kbps = kbps;
        })
    }

    /// Returns the notice for controllers, if anything changed.
    pub(super) fn change_port(
        &mut self,
        number: PortNo,
        change: impl FnOnce(&mut Port),
    ) -> Option<Message> {
        let port = &mut self.ports.get_mut(&number)?.description;
        let before = port.clone();
        change(port);
        if port.is_up() {
            port.state |= Port::STATE_LIVE;
        } else {
            port.state &= !Port::STATE_LIVE;
            self.stations.forget_port(number);
        }
        if *port == before {
            return None;
        }
        Some(Message::PortStatus(PortStatus {
            change: PortChange::Modified,
            port: port.clone(),
        }))
    }

    pub(super) fn is_port_or_any(&self, port: PortNo) -> bool {
        port == PortNo::ANY || self.ports.contains_key(&port)
    }

    pub(super) fn is_up(&self, port: PortNo) -> bool {
        self.ports
            .get(&port)
            .is_some_and(|port| port.description.is_up())
    }

    /// Whether any of `flags` is set in the port's configuration.
    pub(super) fn has_flag(&self, port: PortNo, flags: u32) -> bool {
        self.ports
            .get(&port)
            .is_some_and(|port| port.description.config & flags != 0)
    }

    pub fn rule(&self, table: u8, id: RuleId) -> Option<&FlowStats> {
        self.tables.get(&table)?.get(id)
    }

    /// When a rule that is still there was added.
    pub fn rule_added(&self, table: u8, id: RuleId) -> Option<Moment> {
        self.tables.get(&table)?.added(id)
    }

    pub fn last_change(&self) -> Moment {
        self.last_change
    }

    pub fn rule_count(&self) -> usize {
        self.tables.values().map(FlowTable::rule_count).sum()
    }

    /// Removes the rules whose time is up, and returns the notices that they asked for. Returns
    /// `None` if no rule was removed.
    pub fn expire(&mut self, now: Moment) -> Option<Vec<Message>> {
        self.stations.forget_silent(now);
        let mut notices: Option<Vec<Message>> = None;
        for table in self.tables.values_mut() {
            if let Some(removed) = table.expire(now) {
                self.last_change = now;
                let more = removed.into_iter().map(Message::FlowRemoved);
                notices.get_or_insert_default().extend(more);
            }
        }
        notices
    }
}
