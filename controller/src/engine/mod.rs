//! The controller's behaviour. The engine takes switches' messages and agents' announcements,
//! consults the policy, and queues messages for the switches. It does no I/O of its own, and reads
//! a clock only to time the policy.

mod announcements;
mod counters;
mod decisions;
mod packets;
mod rewiring;
mod senders;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use testbed_openflow::{
    Envelope, ErrorCode, Field, Hello, Match, Message, MultipartReply, MultipartRequest, Port,
    PortChange, PortStatus,
};
use testbed_units::{Flow, Moment, Rate, Speed, SwitchId};

use crate::arp_relay::{Arp, ArpRelay};
use crate::bridging::Bridging;
use crate::history::{Heard, History, Placement};
use crate::learning::Learning;
use crate::map::Sighting;
use crate::outbox::{HostQueueChange, Outbox, Outgoing};
use crate::pins::Pins;
use crate::policy::{Needs, PolicyEvent, Standing};
use crate::poller::Poller;
use crate::refusals::RefusedFlows;
use crate::routes::Routes;
use crate::{Hop, NetworkMap, Policy, arp, rules};

/// The limit for all switches together. Each rule costs about a kilobyte while the lab starts.
const MAX_RULES: usize = 1_000_000;

/// What an engine has had to do with a switch of a new map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// It is in charge already, and knew the switch by this number.
    Kept(SwitchId),
    /// It takes charge now.
    New,
    /// The switch has another controller, or none.
    Foreign,
}

pub struct Engine {
    map: NetworkMap,
    policy: Box<dyn Policy>,
    /// What the switches' rules have been made for.
    needs: Needs,
    speed: Speed,
    /// The switches of the map that have no other controller.
    own_switches: BTreeSet<SwitchId>,
    routes: BTreeMap<SwitchId, Routes>,
    /// Under [`Standing::Learnt`], this takes the place of `routes` and `bridging`.
    learning: Option<Learning>,
    bridging: Bridging,
    arp: ArpRelay,
    waiting_arp: Vec<Arp>,
    /// All that the map has learnt from hosts' frames, the latest last.
    sightings: Vec<Sighting>,
    pins: Pins,
    refused: RefusedFlows,
    poller: Poller,
    outbox: Outbox,
    /// The unanswered barriers that end each switch's set-up, by transaction id.
    set_up_barriers: BTreeMap<u32, SwitchId>,
    links_changed: bool,
    rates_changed: bool,
    next_tick: Moment,
    /// When the policy's program has to be looked at, even if it is silent.
    next_exchange: Option<Moment>,
    /// The latest news of each volume that has bytes left.
    open_volumes: BTreeMap<Flow, Heard>,
    /// Once rates have been stated, those that switches give for their ports are ignored.
    has_stated_rates: bool,
    failure: Option<String>,
    /// The placements that no watcher has taken yet.
    recent: Vec<Placement>,
}

impl Engine {
    /// Queues the handshake and the standing rules for every switch.
    pub fn new(map: NetworkMap, policy: Box<dyn Policy>, speed: Speed) -> anyhow::Result<Self> {
        let needs = policy.needs();
        let mut engine = Self {
            learning: (needs.standing == Standing::Learnt).then(|| Learning::new(&map)),
            bridging: Bridging::default(),
            arp: ArpRelay::default(),
            waiting_arp: Vec::new(),
            sightings: Vec::new(),
            map,
            policy,
            needs,
            speed,
            own_switches: BTreeSet::new(),
            routes: BTreeMap::new(),
            pins: Pins::new(speed),
            refused: RefusedFlows::default(),
            poller: Poller::default(),
            outbox: Outbox::default(),
            set_up_barriers: BTreeMap::new(),
            links_changed: false,
            rates_changed: false,
            next_tick: Moment::ORIGIN,
            next_exchange: None,
            open_volumes: BTreeMap::new(),
            has_stated_rates: false,
            failure: None,
            recent: Vec::new(),
        };
        for switch in engine.map.switches() {
            engine.greet(switch)?;
        }
        Ok(engine)
    }

    fn greet(&mut self, switch: SwitchId) -> anyhow::Result<()> {
        self.outbox.send(switch, Message::Hello(Hello::OURS));
        self.outbox.send(switch, Message::FeaturesRequest);
        self.set_up(switch);
        ensure!(
            self.outbox.len() <= MAX_RULES,
            "this network is over the limit of {MAX_RULES} rules; give the hosts of each \
             switch neighbouring addresses"
        );
        Ok(())
    }

    /// Sends its rules to a switch of the map, whose tables must be empty.
    pub(crate) fn set_up(&mut self, switch: SwitchId) {
        self.forget(switch);
        if self.learning.is_none() {
            let all_arp = Match::any().with(Field::EthType, arp::ETHERTYPE);
            let catch_arp = rules::to_controller(rules::ARP_PRIORITY, all_arp);
            self.outbox.send(switch, Message::FlowMod(catch_arp));
            if self.is_bridging() {
                Bridging::set_up(switch, &mut self.outbox);
            }
        }
        self.bring_up_to_date(switch);
    }

    /// The engine is not ready until the switch has listed its ports and confirmed its rules.
    fn bring_up_to_date(&mut self, switch: SwitchId) {
        self.own_switches.insert(switch);
        let list_ports = Message::MultipartRequest(MultipartRequest::Ports);
        self.outbox.send(switch, list_ports);
        self.update_rules(switch);
        self.await_rules_of(switch);
    }

    /// The engine is not ready again until the switch has confirmed all that it has been sent.
    fn await_rules_of(&mut self, switch: SwitchId) {
        // A switch that has another controller would never answer.
        if self.own_switches.contains(&switch) {
            let xid = self.outbox.send(switch, Message::BarrierRequest);
            self.set_up_barriers.insert(xid, switch);
        }
    }

    /// On a network that is being explored, the explorer sees to what no standing rule is for.
    fn is_bridging(&self) -> bool {
        self.map.has_stations()
    }

    /// Stops waiting for a switch, and assumes nothing about its tables.
    pub(crate) fn forget(&mut self, switch: SwitchId) {
        self.own_switches.remove(&switch);
        self.routes.remove(&switch);
        self.poller.forget(switch);
        if let Some(learning) = &mut self.learning {
            learning.forget(switch);
        }
        self.set_up_barriers.retain(|_, other| *other != switch);
    }

    /// Replaces the map, but keeps what is known of the rates and states of `ports`.
    pub(crate) fn remap(&mut self, map: NetworkMap, ports: &BTreeSet<Hop>) {
        self.map = map.with_ports_of(&self.map, ports);
        self.links_changed = true;
    }

    fn update_rules(&mut self, switch: SwitchId) {
        if let Some(learning) = &mut self.learning {
            return learning.start_afresh(switch, &self.map, &mut self.outbox);
        }
        let routes = self.routes.entry(switch).or_default();
        routes.update(switch, &self.map, self.needs.standing, &mut self.outbox);
        if self.needs.first_packets {
            routes.update_catchers(switch, &self.map, &mut self.outbox);
        }
    }

    /// Sets the rates of ports. This is for switches that give the rate of a device, and not that
    /// of the link which is emulated on it.
    pub fn set_rates(&mut self, rates: &[(Hop, Option<Rate>)]) {
        self.has_stated_rates = true;
        for &(hop, rate) in rates {
            self.rates_changed |= self.map.set_rate(hop, rate);
        }
    }

    /// What the policy gets to see. That of a program is settled once the program has started.
    pub fn needs(&self) -> Needs {
        self.needs
    }

    /// Why the policy has given up, if it has.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Whether every switch has confirmed its standing rules.
    pub fn is_ready(&self) -> bool {
        self.set_up_barriers.is_empty()
    }

    /// Keeps a history from now on.
    pub fn start_history(&mut self) {
        self.pins.history.get_or_insert_with(|| History {
            announce_mode: self.needs.announcements,
            announcements: self.open_volumes.values().copied().collect(),
            ..History::default()
        });
    }

    pub fn history(&self) -> Option<&History> {
        self.pins.history.as_ref()
    }

    /// The placements since the last call. Of very many, only the first ones are kept.
    pub fn take_recent_placements(&mut self) -> Vec<Placement> {
        std::mem::take(&mut self.recent)
    }

    /// Acts on a switch's message. If the message is an error, this fails with its code.
    pub fn on_message(
        &mut self,
        switch: SwitchId,
        packet: Envelope,
        now: Moment,
    ) -> Result<(), ErrorCode> {
        match packet.message {
            Message::Error(error) => {
                self.on_error(switch, packet.xid, &error, now);
                return Err(error.code);
            }
            Message::Hello(hello) if !hello.is_compatible() => {
                return Err(ErrorCode::HELLO_INCOMPATIBLE);
            }
            Message::EchoRequest(data) => {
                let reply = Message::EchoReply(data);
                self.outbox.reply(switch, packet.xid, reply);
            }
            Message::PacketIn(packet_in) => self.on_packet_in(switch, packet_in, now),
            Message::BarrierReply => {
                self.set_up_barriers.remove(&packet.xid);
                self.pins.on_barrier(packet.xid, now, &mut self.outbox);
            }
            Message::FlowRemoved(rule) => {
                if let Some(learning) = &mut self.learning {
                    learning.on_removed(switch, &rule, &self.map, &mut self.outbox);
                }
                if let Some(flow) = self.pins.on_removed(switch, &rule, now, &mut self.outbox) {
                    self.consult(PolicyEvent::Unplaced(flow), now);
                }
            }
            Message::PortStatus(PortStatus { change, port }) => {
                tracing::info!(
                    switch = switch.0 + 1,
                    port = %port.number,
                    ?change,
                    "a port has changed"
                );
                let is_up = change != PortChange::Deleted && port.is_up();
                self.note_port(switch, &port, is_up);
            }
            Message::MultipartReply(page) => match page.reply {
                MultipartReply::Ports(ports) => {
                    for port in &ports {
                        self.note_port(switch, port, port.is_up());
                    }
                }
                _ => self.on_counters(switch, page, now),
            },
            _ => {}
        }
        Ok(())
    }

    fn note_port(&mut self, switch: SwitchId, port: &Port, is_up: bool) {
        let hop = Hop::new(switch, port.number);
        if !self.has_stated_rates {
            let rate = match port.current_kbps {
                0 => None,
                kbps => Some(Rate::from_bits_per_second(u64::from(kbps) * 1000)),
            };
            self.rates_changed |= self.map.set_rate(hop, rate);
        }
        self.links_changed |= self.map.set_port_up(hop, is_up);
    }

    /// When [`Self::step`] is next due, even if nothing is heard.
    pub fn next_step(&self) -> Moment {
        let wishes = [
            self.next_exchange,
            self.policy.next_review(),
            self.arp.next_due(),
        ];
        wishes
            .into_iter()
            .flatten()
            .fold(self.next_tick, Moment::min)
    }

    /// What has to change on senders' own links, which no switch can do, since the last call.
    pub fn take_host_queue_changes(&mut self) -> Vec<HostQueueChange> {
        std::mem::take(&mut self.outbox.host_queue_changes)
    }

    /// Acts on changed links, on the time and on a program's answers. Returns all messages that
    /// wait to be sent.
    pub fn step(&mut self, now: Moment) -> Vec<Outgoing> {
        if self.links_changed {
            self.links_changed = false;
            self.reroute(now);
        }
        if self.rates_changed {
            self.rates_changed = false;
            self.consult(PolicyEvent::RatesChanged, now);
        }
        self.release_arp(now);
        self.arp.search(&self.map, now, &mut self.outbox);
        self.tick_if_due(now);
        if self.policy.next_review().is_some_and(|due| due <= now) {
            self.consult(PolicyEvent::Review, now);
        }
        // This follows the rerouting, so that no answer puts a flow on a link that has just failed.
        self.exchange_with_program(now);
        self.outbox.take()
    }

    fn reroute(&mut self, now: Moment) {
        if let Some(learning) = &mut self.learning
            && !learning.update_tree(&self.map)
        {
            return;
        }
        self.bridging.reset(&mut self.outbox);
        for switch in self.map.switches() {
            self.update_rules(switch);
        }
        // Placed paths may be dead, or no longer the shortest.
        let flows = self.pins.flows();
        for &flow in &flows {
            self.pins.release(flow, now, &mut self.outbox);
        }
        for flow in flows {
            self.consult(PolicyEvent::Unplaced(flow), now);
        }
        self.consult(PolicyEvent::LinksChanged, now);
    }
}
