//! The controller's behaviour: messages and agents' announcements in, messages out. No I/O, and its only use of
//! a clock is to time the policy.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use testbed_openflow::{
    Action, ErrorCode, Failure, Field, FlowMod, FlowStats, Hello, Match, Message, MultipartReply,
    MultipartRequest, Packet, PacketIn, PacketOut, Page, Port, PortChange, PortNo, PortStatus,
};
use testbed_units::{Announcement, Bytes, Flow, Moment, Rate, Speed, SwitchId};

use crate::flow_match::flow_of_frame;
use crate::history::{History, Placement};
use crate::outbox::{Outbox, Outgoing};
use crate::pins::{self, Pins};
use crate::policy::{Decision, PolicyEvent, Routing};
use crate::routes::Routes;
use crate::{Hop, NetworkMap, Path, Policy, arp};

const ARP_PRIORITY: u16 = 300;
/// In all switches together. Each costs about a kilobyte while the lab starts.
const MOST_RULES: usize = 1_000_000;
/// Connections past this many take a shortest path through the controller, until others have ended.
const MOST_PLACED: usize = 100_000;
/// Reading counters holds new connections up, so past this many flows it is done less often.
const POLLED_FREELY: usize = 1500;
const POLL_TIME_PER_FLOW: Duration = Duration::from_micros(300);
const POLL_PATIENCE: Duration = Duration::from_secs(10);
const MOST_RECENT: usize = 1024;
/// How often a policy may act when nothing happens.
const TICK: Duration = Duration::from_secs(1);

pub struct Engine {
    map: NetworkMap,
    policy: Box<dyn Policy>,
    routes: BTreeMap<SwitchId, Routes>,
    pins: Pins,
    outbox: Outbox,
    /// The barriers that end each switch's set-up.
    setting_up: BTreeMap<u32, SwitchId>,
    links_changed: bool,
    poll_period: Option<Duration>,
    next_tick: Moment,
    /// Switches that have yet to send all their counters.
    polled: BTreeSet<SwitchId>,
    announced: BTreeMap<Flow, Bytes>,
    /// When they are asked again even so: an answer may be an error, or beyond the codec.
    poll_deadline: Moment,
    /// Whether to pass over the rates that switches announcement.
    knows_rates: bool,
    failure: Option<String>,
    /// Kept once somebody has asked for them.
    recent: Option<Vec<Placement>>,
}

impl Engine {
    /// Queues the handshake and the standing rules for every switch. `policy` is that of `routing`.
    pub fn new(
        map: NetworkMap,
        routing: &Routing,
        policy: Box<dyn Policy>,
        speed: Speed,
    ) -> anyhow::Result<Self> {
        let pins = Pins::new(speed.real_time(Duration::from_secs(1)).as_secs_f64().ceil() as u16);
        let poll_period = routing
            .watches_connections
            .map(|period| speed.real_time(period));
        let (routes, outbox, setting_up, links_changed, next_tick) = Default::default();
        let (polled, announced, poll_deadline, knows_rates, failure, recent) = Default::default();
        let mut engine = Self {
            map,
            policy,
            routes,
            pins,
            outbox,
            setting_up,
            links_changed,
            poll_period,
            next_tick,
            polled,
            announced,
            poll_deadline,
            knows_rates,
            failure,
            recent,
        };
        for switch in engine.map.switches() {
            engine.outbox.send(switch, Message::Hello(Hello::OURS));
            engine.outbox.send(switch, Message::FeaturesRequest);
            engine.set_up(switch);
            anyhow::ensure!(
                engine.outbox.packets.len() <= MOST_RULES,
                "this network is over the limit of {MOST_RULES} rules; give the hosts of each switch neighbouring addresses"
            );
        }
        Ok(engine)
    }

    /// Gives a switch of the map, whose tables are empty, its rules.
    pub(crate) fn set_up(&mut self, switch: SwitchId) {
        self.forget(switch);
        let arp = Match::any().with(Field::EthType, 0x0806u16);
        self.outbox
            .send(switch, Message::MultipartRequest(MultipartRequest::Ports));
        self.outbox.send(
            switch,
            Message::FlowMod(FlowMod::add(
                ARP_PRIORITY,
                arp,
                vec![Action::output(PortNo::CONTROLLER)],
            )),
        );
        self.update_rules(switch);
        self.setting_up
            .insert(self.outbox.send(switch, Message::BarrierRequest), switch);
    }

    /// Stops waiting for a switch, and assumes nothing about its tables.
    pub(crate) fn forget(&mut self, switch: SwitchId) {
        self.routes.remove(&switch);
        self.polled.remove(&switch);
        self.setting_up.retain(|_, other| *other != switch);
    }

    /// What is known of `ports` is kept.
    pub(crate) fn remap(&mut self, map: NetworkMap, ports: &BTreeSet<Hop>) {
        self.map = map.with_ports_of(&self.map, ports);
        self.links_changed = true;
    }

    fn update_rules(&mut self, switch: SwitchId) {
        let routes = self.routes.entry(switch).or_default();
        let mut messages = routes.update(switch, &self.map, &*self.policy);
        if self.poll_period.is_some() {
            messages.extend(routes.update_catchers(switch, &self.map));
        }
        for message in messages {
            self.outbox.send(switch, message);
        }
    }

    /// For switches that announcement the rate of a device, not of the link that is emulated on it.
    pub fn state_rates(&mut self, rates: &[(Hop, Option<Rate>)]) {
        self.knows_rates = true;
        rates
            .iter()
            .for_each(|&(hop, rate)| self.map.set_rate(hop, rate));
    }

    /// Why the policy has given up, if it has.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Whether every switch has confirmed its standing rules.
    pub fn is_ready(&self) -> bool {
        self.setting_up.is_empty()
    }

    /// Keeps a history from now on.
    pub fn start_history(&mut self) {
        self.pins.history.get_or_insert_default();
    }

    pub fn history(&self) -> Option<&History> {
        self.pins.history.as_ref()
    }

    /// The first of the placements since this was last called.
    pub fn take_recent(&mut self) -> Vec<Placement> {
        self.recent.replace(Vec::new()).unwrap_or_default()
    }

    /// Fails with the error, if the message is one.
    pub fn on_message(
        &mut self,
        switch: SwitchId,
        packet: Packet,
        now: Moment,
    ) -> Result<(), ErrorCode> {
        match packet.message {
            Message::Error(Failure { code, .. }) => return Err(code),
            Message::Hello(hello) if !hello.is_compatible() => {
                return Err(ErrorCode::HELLO_INCOMPATIBLE);
            }
            Message::EchoRequest(data) => self.outbox.packets.push((
                switch,
                Packet {
                    xid: packet.xid,
                    message: Message::EchoReply(data),
                },
            )),
            Message::PacketIn(packet) => drop(self.on_packet(switch, packet, now)),
            Message::BarrierReply => {
                self.setting_up.remove(&packet.xid);
                self.pins.on_barrier(packet.xid, now, &mut self.outbox);
            }
            Message::FlowRemoved(removed) => {
                if let Some(flow) = self
                    .pins
                    .on_removed(switch, &removed, now, &mut self.outbox)
                {
                    self.consult(PolicyEvent::Unplaced(flow), now);
                }
            }
            Message::PortStatus(PortStatus { change, port }) => {
                tracing::info!(switch = switch.0 + 1, port = %port.number, ?change, "a port has changed");
                self.note_port(switch, &port, change != PortChange::Deleted)
            }
            Message::MultipartReply(Page {
                reply: MultipartReply::Ports(ports),
                ..
            }) => {
                ports
                    .iter()
                    .for_each(|port| self.note_port(switch, port, true));
            }
            Message::MultipartReply(Page {
                reply: MultipartReply::Flows(rules),
                more,
            }) => self.on_counters(switch, &rules, more, now),
            _ => {}
        }
        Ok(())
    }

    fn on_packet(&mut self, switch: SwitchId, packet: PacketIn, now: Moment) -> Option<()> {
        let in_port = packet.in_port()?;
        if let Some(reply) = arp::reply_to(&packet.frame, &self.map) {
            self.outbox.send(
                switch,
                Message::PacketOut(PacketOut::through(in_port, reply)),
            );
            return Some(());
        }
        let (flow, opens) = flow_of_frame(&packet.frame).filter(|_| self.poll_period.is_some())?;
        // A host may send from an address that is not its own.
        let is_own = self
            .map
            .hosts()
            .get(&flow.source)
            .is_some_and(|host| host.at.switch == switch);
        if is_own
            && flow.is_one_connection()
            && self.pins.port_of(flow).is_none()
            && self.pins.count() < MOST_PLACED
        {
            self.consult(PolicyEvent::FirstPacket { flow, opens }, now);
        }
        let end = self.map.hosts().get(&flow.destination)?.at;
        let standing = || {
            if end.switch == switch {
                Some(end.port)
            } else {
                Some(self.map.shortest_steps(switch, end.switch).first()?.0)
            }
        };
        let port = self
            .pins
            .port_of(flow)
            .filter(|_| is_own)
            .or_else(standing)?;
        self.outbox.send(
            switch,
            Message::PacketOut(PacketOut {
                in_port,
                ..PacketOut::through(port, packet.frame)
            }),
        );
        Some(())
    }

    fn on_counters(&mut self, switch: SwitchId, rules: &[FlowStats], more: bool, now: Moment) {
        for rule in rules {
            if let Some(flow) = self.pins.flow_of(switch, rule.cookie) {
                self.consult(PolicyEvent::Counted(flow, rule.traffic), now);
            }
        }
        if !more && self.polled.remove(&switch) && self.polled.is_empty() {
            self.consult(PolicyEvent::Tick, now);
        }
    }

    fn note_port(&mut self, switch: SwitchId, port: &Port, exists: bool) {
        let rate = Rate::from_bits_per_second(u64::from(port.current_kbps) * 1000);
        let hop = Hop {
            switch,
            port: port.number,
        };
        if !self.knows_rates {
            self.map
                .set_rate(hop, (port.current_kbps != 0).then_some(rate));
        }
        self.links_changed |= self.map.set_up(hop, exists && port.is_up());
    }

    /// What is not about two of the lab's hosts is dropped.
    pub fn on_announcement(&mut self, announcement: Announcement, now: Moment) {
        let flow = announcement.flow();
        let is_known = [flow.source, flow.destination]
            .iter()
            .all(|host| self.map.hosts().contains_key(host));
        let is_end = matches!(
            announcement,
            Announcement::Ended(_)
                | Announcement::Expected {
                    outstanding: Bytes(0),
                    ..
                }
        );
        if !is_known
            || flow.source == flow.destination
            || flow.source_port.is_none()
            || (self.pins.count() >= MOST_PLACED && !is_end)
        {
            return;
        }
        if let Some(history) = &mut self.pins.history {
            match announcement {
                Announcement::Expected { total, .. }
                    if self.announced.insert(flow, total) != Some(total) =>
                {
                    history.announcements.push((now, flow, total))
                }
                Announcement::Started(_) => {
                    history.announcements.push((now, flow, Bytes(u64::MAX)))
                }
                _ => {}
            }
        }
        self.consult(PolicyEvent::Announcement(announcement), now);
    }

    fn consult(&mut self, event: PolicyEvent, now: Moment) {
        let (start, decisions) = (Instant::now(), self.policy.decide(event, &self.map, now));
        let latency = start.elapsed();
        tracing::trace!(?event, ?latency, "consulted the policy");
        for decision in decisions {
            tracing::debug!(?decision, "the policy has decided");
            match decision {
                Decision::Place { flow, path, reason } => {
                    self.place(flow, &path, (&reason, latency), now)
                }
                Decision::GiveUp(why) => drop(self.failure.get_or_insert(why)),
                Decision::Release(flow) => self.pins.release(flow, now, &mut self.outbox),
            }
        }
    }

    fn place(&mut self, flow: Flow, path: &Path, (reason, latency): (&str, Duration), now: Moment) {
        let (map, Some(end)) = (&self.map, path.last()) else {
            return;
        };
        let has_choice =
            |hop: &&Hop| **hop == path[0] || map.shortest_steps(hop.switch, end.switch).len() > 1;
        let entry = || Placement {
            flow,
            switches: path.iter().map(|hop| hop.switch).collect(),
            is_detour: map.default_path(flow.source, flow.destination).as_ref() != Some(path),
            reason: reason.into(),
            decided: now,
            latency,
            effective: None,
            withdrawn: None,
        };
        self.recent
            .iter_mut()
            .filter(|recent| recent.len() < MOST_RECENT)
            .for_each(|recent| recent.push(entry()));
        self.pins.place(
            flow,
            path.iter().filter(has_choice).copied().collect(),
            entry,
            now,
            &mut self.outbox,
        );
    }

    /// When [`Self::step`] is next due, even if nothing is heard.
    pub fn next_step(&self) -> Moment {
        self.next_tick
    }

    /// Acts on changes of links and on the time, and returns all messages that are waiting to be sent.
    pub fn step(&mut self, now: Moment) -> Vec<Outgoing> {
        if std::mem::take(&mut self.links_changed) {
            self.map
                .switches()
                .for_each(|switch| self.update_rules(switch));
            // Placed paths may be dead, or no longer the shortest.
            let flows = self.pins.all();
            flows
                .iter()
                .for_each(|&flow| self.pins.release(flow, now, &mut self.outbox));
            flows
                .into_iter()
                .for_each(|flow| self.consult(PolicyEvent::Unplaced(flow), now));
        }
        let period = self
            .poll_period
            .filter(|_| self.pins.count() > 0)
            .map(|period| {
                period.max(
                    POLL_TIME_PER_FLOW * self.pins.count().saturating_sub(POLLED_FREELY) as u32,
                )
            });
        if now >= self.next_tick {
            if period.is_none() {
                self.consult(PolicyEvent::Tick, now);
            } else if self.polled.is_empty() || now >= self.poll_deadline {
                (self.polled, self.poll_deadline) =
                    (self.pins.first_switches(), now + POLL_PATIENCE);
                for &switch in &self.polled {
                    self.outbox.send(
                        switch,
                        Message::MultipartRequest(MultipartRequest::Flows(pins::all_rules())),
                    );
                }
            }
            self.next_tick = Moment::ORIGIN + Duration::MAX;
        }
        let idle = TICK.max(self.poll_period.unwrap_or_default());
        self.next_tick = self.next_tick.min(now + period.unwrap_or(idle));
        std::mem::take(&mut self.outbox.packets)
    }
}
