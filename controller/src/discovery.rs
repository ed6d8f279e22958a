//! Draws the map of a network that somebody else built: links by LLDP, hosts by their traffic. No I/O.
//!
//! No host's frame is ever flooded. The controller asks for an unknown address with a probe of its own, and
//! ignores that when it comes back over a link that it has yet to find. So loops cannot make a storm.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use etherparse::ArpOperation;
use testbed_openflow::{
    Action, DatapathId, Edit, ErrorCode, Field, FlowCommand, FlowFilter, FlowMod, Group, GroupId,
    GroupKind, GroupMod, MacAddress, Match, Message, MultipartReply, Packet, PacketIn,
    PacketInReason, PacketOut, Page, Port, PortChange, PortNo, PortStatus,
};
use testbed_units::{Moment, SwitchId};

use crate::flow_match::flow_of_frame;
use crate::lldp::{self, CONTROLLER_MAC};
use crate::outbox::Outbox;
use crate::policy::{Routing, Setting};
use crate::{Engine, Hop, HostPort, NetworkMap, Outgoing, arp};

const PROBE_PERIOD: Duration = Duration::from_secs(2);
/// Switches announcement most failures at once. This is for those that they cannot see.
const LINK_LIFE: Duration = Duration::from_secs(9);
const QUESTION_LIFE: Duration = Duration::from_millis(900);
/// What peers can make the controller remember.
const MOST_SWITCHES: usize = 4096;
const MOST_PORTS: usize = 4096;
const MOST_HOSTS: usize = 16_384;
const MOST_HOSTS_AT_A_PORT: usize = 1024;
const MOST_QUESTIONS: usize = 256;
const MOST_WAITING: usize = 8;

type Arrival = (Hop, PacketIn);

pub struct Explorer {
    engine: Engine,
    /// By [`SwitchId`], which a switch keeps when it comes back.
    datapaths: Vec<DatapathId>,
    departed: BTreeSet<SwitchId>,
    ports: BTreeSet<Hop>,
    live_ports: BTreeSet<Hop>,
    /// Each end has the other, and when a probe last crossed.
    links: BTreeMap<Hop, (Hop, Moment)>,
    hosts: BTreeMap<Ipv4Addr, HostPort>,
    has_changed: bool,
    /// Addresses that have been asked for, since when, and the packets that wait for the answer.
    questions: BTreeMap<Ipv4Addr, (Moment, Vec<Arrival>)>,
    arrivals: Vec<Arrival>,
    next_probe: Moment,
    outbox: Outbox,
    /// What has been found or lost, in words, for the caller to take.
    pub news: Vec<String>,
}

/// The addresses that an ARP or IPv4 frame is from and for.
fn addresses(frame: &[u8]) -> Option<[Ipv4Addr; 2]> {
    let of_arp =
        arp::parse(frame).map(|arp| [arp.sender_ipv4, arp.target_ipv4].map(Ipv4Addr::from));
    of_arp.or_else(|| flow_of_frame(frame).map(|(flow, _)| [flow.source, flow.destination]))
}

fn is_unicast(address: Ipv4Addr) -> bool {
    !(address.is_unspecified() || address.is_multicast() || address.is_broadcast())
}

impl Explorer {
    pub fn new(routing: &Routing, setting: Setting) -> anyhow::Result<Self> {
        let engine = Engine::new(
            NetworkMap::new(0, &[], BTreeMap::new()),
            routing,
            (routing.build)(setting),
            setting.speed,
        )?;
        let (datapaths, departed, ports, live_ports, links, hosts, has_changed) =
            Default::default();
        let (questions, arrivals, next_probe, outbox, news) = Default::default();
        Ok(Self {
            engine,
            datapaths,
            departed,
            ports,
            live_ports,
            links,
            hosts,
            has_changed,
            questions,
            arrivals,
            next_probe,
            outbox,
            news,
        })
    }

    /// Takes a switch over, in place of whatever programmed it before. `None` if there are too many.
    pub fn join(&mut self, datapath: DatapathId) -> Option<SwitchId> {
        let switch = match self.switch_of(datapath) {
            Some(known) => known,
            None if self.datapaths.len() < MOST_SWITCHES => {
                self.datapaths.push(datapath);
                SwitchId(self.datapaths.len() - 1)
            }
            None => *self.departed.first()?,
        };
        self.datapaths[switch.0] = datapath;
        self.departed.remove(&switch);
        let everything = FlowMod {
            filter: FlowFilter::covered_by(Match::any()),
            ..FlowMod::new(FlowCommand::Delete, 0, Match::any())
        };
        let groups = Group {
            id: GroupId::ALL,
            kind: GroupKind::All,
            buckets: Vec::new(),
        };
        let catch = |priority, matching| {
            Message::FlowMod(FlowMod::add(
                priority,
                matching,
                vec![Action::output(PortNo::CONTROLLER)],
            ))
        };
        for message in [
            Message::FlowMod(everything),
            Message::GroupMod(GroupMod {
                command: Edit::Delete,
                group: groups,
            }),
            Message::BarrierRequest,
            catch(u16::MAX, Match::any().with(Field::EthType, lldp::ETHERTYPE)),
            catch(0, Match::any()),
        ] {
            self.outbox.send(switch, message);
        }
        self.remap();
        self.engine.set_up(switch);
        self.news
            .push(format!("switch {:#x} has connected", datapath.0));
        Some(switch)
    }

    pub fn leave(&mut self, switch: SwitchId) {
        self.remove_ports(|hop| hop.switch == switch);
        self.engine.forget(switch);
        self.departed.insert(switch);
        self.news
            .push(format!("switch {:#x} has gone", self.datapaths[switch.0].0));
    }

    fn remove_ports(&mut self, is_gone: impl Fn(&Hop) -> bool) {
        self.ports.retain(|hop| !is_gone(hop));
        self.live_ports.retain(|hop| !is_gone(hop));
        self.links
            .retain(|near, (far, _)| !is_gone(near) && !is_gone(far));
        self.hosts.retain(|_, host| !is_gone(&host.at));
        self.has_changed = true;
    }

    fn switch_of(&self, datapath: DatapathId) -> Option<SwitchId> {
        self.datapaths
            .iter()
            .position(|&known| known == datapath)
            .map(SwitchId)
    }

    fn name(&self, hop: Hop) -> String {
        format!(
            "port {} of switch {:#x}",
            hop.port, self.datapaths[hop.switch.0].0
        )
    }

    /// Fails with the error, if the message is one.
    pub fn on_message(
        &mut self,
        switch: SwitchId,
        packet: Packet,
        now: Moment,
    ) -> Result<(), ErrorCode> {
        match packet.message {
            Message::PacketIn(packet) => {
                self.on_packet(switch, packet, now);
                return Ok(());
            }
            Message::PortStatus(PortStatus {
                change: PortChange::Deleted,
                port,
            }) => {
                self.remove_ports(|hop| {
                    *hop == Hop {
                        switch,
                        port: port.number,
                    }
                });
                return Ok(());
            }
            Message::PortStatus(PortStatus { ref port, .. }) if !self.note_port(switch, port) => {
                return Ok(());
            }
            Message::MultipartReply(Page {
                reply: MultipartReply::Ports(ref ports),
                ..
            }) if !ports.iter().all(|port| self.note_port(switch, port)) => {
                return Ok(());
            }
            _ => {}
        }
        self.engine.on_message(switch, packet, now)
    }

    /// False if the switch has too many ports.
    fn note_port(&mut self, switch: SwitchId, port: &Port) -> bool {
        let hop = Hop {
            switch,
            port: port.number,
        };
        if !self.ports.contains(&hop) && self.ports.range(Hop::all_of(switch)).count() >= MOST_PORTS
        {
            return false;
        }
        self.ports.insert(hop);
        if !(port.is_up() && port.number.is_physical()) {
            self.live_ports.remove(&hop);
        } else if self.live_ports.insert(hop) {
            self.probe(hop);
        }
        true
    }

    fn probe(&mut self, hop: Hop) {
        let frame = lldp::emit(self.datapaths[hop.switch.0], hop.port);
        self.outbox.send(
            hop.switch,
            Message::PacketOut(PacketOut::through(hop.port, frame)),
        );
    }

    fn on_packet(&mut self, switch: SwitchId, packet: PacketIn, now: Moment) -> Option<()> {
        let at = Some(Hop {
            switch,
            port: packet.in_port()?,
        })
        .filter(|at| self.live_ports.contains(at))?;
        if let Some((datapath, port)) = lldp::parse(&packet.frame) {
            let from = Some(Hop {
                switch: self.switch_of(datapath)?,
                port,
            })
            .filter(|from| self.live_ports.contains(from))?;
            self.note_link([from, at], now);
            return Some(());
        }
        let mac = MacAddress(
            *packet
                .frame
                .get(6..)?
                .first_chunk()
                .filter(|&&mac| mac != CONTROLLER_MAC)?,
        );
        let ([source, _], host) = (addresses(&packet.frame)?, HostPort { mac, at });
        // Only ARP moves a host: a router passes on packets from addresses that are not its own.
        let is_news = match self.hosts.get(&source) {
            Some(known) => *known != host && arp::parse(&packet.frame).is_some(),
            None => {
                is_unicast(source)
                    && self.hosts.len() < MOST_HOSTS
                    && self.hosts.values().filter(|host| host.at == at).count()
                        < MOST_HOSTS_AT_A_PORT
            }
        };
        if is_news && !self.links.contains_key(&at) {
            self.hosts.insert(source, host);
            self.has_changed = true;
            self.news
                .push(format!("host {source} is at {}", self.name(at)));
            self.arrivals.extend(
                self.questions
                    .remove(&source)
                    .into_iter()
                    .flat_map(|(_, waiting)| waiting),
            );
        }
        self.arrivals.push((at, packet));
        Some(())
    }

    fn note_link(&mut self, [a, b]: [Hop; 2], now: Moment) {
        if self.links.get(&a).is_none_or(|(far, _)| *far != b) {
            self.links.retain(|_, (far, _)| ![a, b].contains(far));
            self.hosts.retain(|_, host| ![a, b].contains(&host.at));
            self.has_changed = true;
            self.news.push(format!(
                "a link joins {} and {}",
                self.name(a),
                self.name(b)
            ));
        }
        self.links.extend([(a, (b, now)), (b, (a, now))]);
    }

    fn remap(&mut self) {
        let links = self
            .links
            .iter()
            .map(|(&near, &(far, _))| [near, far])
            .filter(|[near, far]| near.switch < far.switch);
        self.engine.remap(
            NetworkMap::new(
                self.datapaths.len(),
                &Vec::from_iter(links),
                self.hosts.clone(),
            ),
            &self.ports,
        );
    }

    fn deliver(&mut self, (at, packet): Arrival, now: Moment) -> Option<()> {
        let ([_, target], arp) = (addresses(&packet.frame)?, arp::parse(&packet.frame));
        match self.hosts.get(&target) {
            _ if arp
                .as_ref()
                .is_some_and(|arp| arp.operation != ArpOperation::REQUEST) => {}
            // Its rules are still on their way to the switches.
            Some(host) if arp.is_none() && packet.reason == PacketInReason::NoMatch => {
                self.outbox.send(
                    host.at.switch,
                    Message::PacketOut(PacketOut::through(host.at.port, packet.frame)),
                );
            }
            Some(_) => self
                .engine
                .on_message(
                    at.switch,
                    Packet {
                        xid: 0,
                        message: Message::PacketIn(packet),
                    },
                    now,
                )
                .ok()?,
            None if is_unicast(target) => self.ask_for(target, (at, packet), now)?,
            None => {}
        }
        Some(())
    }

    fn ask_for(&mut self, address: Ipv4Addr, arrival: Arrival, now: Moment) -> Option<()> {
        if !self.questions.contains_key(&address) {
            let probe = arp::probe_for(address, CONTROLLER_MAC)
                .filter(|_| self.questions.len() < MOST_QUESTIONS)?;
            for edge in self
                .live_ports
                .iter()
                .filter(|hop| !self.links.contains_key(hop))
            {
                self.outbox.send(
                    edge.switch,
                    Message::PacketOut(PacketOut::through(edge.port, probe.clone())),
                );
            }
        }
        let (_, waiting) = self.questions.entry(address).or_insert((now, Vec::new()));
        (waiting.len() < MOST_WAITING).then(|| waiting.push(arrival))
    }

    /// When [`Self::step`] is next due, even if nothing is heard.
    pub fn next_step(&self) -> Moment {
        self.engine.next_step().min(self.next_probe)
    }

    /// Returns all messages that are waiting to be sent. Rules go out ahead of the packets that need them.
    pub fn step(&mut self, now: Moment) -> Vec<Outgoing> {
        if now >= self.next_probe {
            self.next_probe = now + PROBE_PERIOD;
            self.live_ports
                .clone()
                .into_iter()
                .for_each(|hop| self.probe(hop));
            self.has_changed |= self
                .links
                .extract_if(.., |_, (_, seen)| now.since(*seen) > LINK_LIFE)
                .count()
                > 0;
        }
        self.questions
            .retain(|_, (asked, _)| now.since(*asked) < QUESTION_LIFE);
        if std::mem::take(&mut self.has_changed) {
            self.remap();
        }
        let rules = [
            std::mem::take(&mut self.outbox.packets),
            self.engine.step(now),
        ];
        for arrival in std::mem::take(&mut self.arrivals) {
            self.deliver(arrival, now);
        }
        rules
            .into_iter()
            .chain([
                std::mem::take(&mut self.outbox.packets),
                self.engine.step(now),
            ])
            .flatten()
            .collect()
    }
}
