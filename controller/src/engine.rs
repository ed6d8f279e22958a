//! The controller's behaviour: messages and forecasts in, messages out. No I/O and no clock.

use std::collections::BTreeSet;

use testbed_openflow::{
    Action, ErrorCode, Field, FlowMod, Match, Message, MultipartReply, MultipartRequest, Packet,
    PacketOut, Port, PortChange, PortNo,
};
use testbed_units::{Moment, Rate};

use crate::pins::{Pins, Placement};
use crate::policy::Decision;
use crate::prediction::Forecast;
use crate::routes::Routes;
use crate::{Hop, NetworkMap, Policy, SwitchId, arp};

const ARP_PRIORITY: u16 = 300;
/// In all switches together. Each costs about a kilobyte while the lab starts.
const MOST_RULES: usize = 1_000_000;

pub type Outgoing = (SwitchId, Packet);

#[derive(Default)]
pub(crate) struct Outbox {
    packets: Vec<Outgoing>,
    last_xid: u32,
}

impl Outbox {
    /// Returns the transaction id that the reply will carry.
    pub fn send(&mut self, switch: SwitchId, message: Message) -> u32 {
        self.last_xid = self.last_xid.wrapping_add(1);
        self.packets.push((switch, Packet { xid: self.last_xid, message }));
        self.last_xid
    }
}

pub struct Engine {
    map: NetworkMap,
    policy: Box<dyn Policy>,
    routes: Vec<Routes>,
    pins: Pins,
    outbox: Outbox,
    /// The barriers that end each switch's set-up.
    setting_up: BTreeSet<u32>,
    links_changed: bool,
}

impl Engine {
    /// Queues the handshake and the standing rules for every switch.
    pub fn new(map: NetworkMap, policy: Box<dyn Policy>) -> anyhow::Result<Self> {
        let (mut outbox, mut setting_up, mut routes) =
            (Outbox::default(), BTreeSet::new(), Vec::new());
        for switch in map.switches() {
            let arp = Match::any().with(Field::EthType, 0x0806u16);
            let opening = [
                Message::Hello { compatible: true },
                Message::FeaturesRequest,
                Message::MultipartRequest(MultipartRequest::Ports),
                Message::FlowMod(FlowMod::add(
                    ARP_PRIORITY,
                    arp,
                    vec![Action::output(PortNo::CONTROLLER)],
                )),
            ];
            let mut table = Routes::default();
            for message in opening.into_iter().chain(table.update(switch, &map, &*policy)) {
                outbox.send(switch, message);
            }
            setting_up.insert(outbox.send(switch, Message::BarrierRequest));
            routes.push(table);
            anyhow::ensure!(
                outbox.packets.len() <= MOST_RULES,
                "this network is over the limit of {MOST_RULES} rules; give the hosts of each switch neighbouring addresses"
            );
        }
        Ok(Self {
            map,
            policy,
            routes,
            pins: Pins::default(),
            outbox,
            setting_up,
            links_changed: false,
        })
    }

    /// Whether every switch has confirmed its standing rules.
    pub fn is_ready(&self) -> bool {
        self.setting_up.is_empty()
    }

    pub fn placements(&self) -> &[Placement] {
        &self.pins.record
    }

    /// Fails with the error, if the message is one.
    pub fn on_message(
        &mut self,
        switch: SwitchId,
        packet: Packet,
        now: Moment,
    ) -> Result<(), ErrorCode> {
        match packet.message {
            Message::Error { code, .. } => return Err(code),
            Message::Hello { compatible: false } => return Err(ErrorCode::HELLO_INCOMPATIBLE),
            Message::EchoRequest(data) => {
                self.outbox
                    .packets
                    .push((switch, Packet { xid: packet.xid, message: Message::EchoReply(data) }));
            }
            Message::PacketIn(packet) => {
                if let Some((port, reply)) =
                    packet.in_port().zip(arp::reply_to(&packet.frame, &self.map))
                {
                    self.outbox.send(switch, Message::PacketOut(PacketOut::through(port, reply)));
                }
            }
            Message::BarrierReply => {
                self.setting_up.remove(&packet.xid);
                self.pins.on_barrier(packet.xid, now, &mut self.outbox);
            }
            Message::FlowRemoved(removed) => self.pins.on_removed(&removed),
            Message::PortStatus { change, port } => {
                self.note_port(switch, &port, change != PortChange::Deleted)
            }
            Message::MultipartReply { reply: MultipartReply::Ports(ports), .. } => {
                ports.iter().for_each(|port| self.note_port(switch, port, true));
            }
            _ => {}
        }
        Ok(())
    }

    fn note_port(&mut self, switch: SwitchId, port: &Port, exists: bool) {
        let rate = Rate::from_bits_per_second(u64::from(port.current_kbps) * 1000);
        let rate = (port.current_kbps != 0).then_some(rate);
        let hop = Hop { switch, port: port.number };
        self.links_changed |= self.map.update_port(hop, exists && port.is_up(), rate);
    }

    pub fn on_forecast(&mut self, forecast: Forecast, now: Moment) {
        self.policy.observe(forecast, now);
    }

    /// Acts on all that has been heard since the last call, and returns the messages to send.
    pub fn step(&mut self, now: Moment) -> Vec<Outgoing> {
        if std::mem::take(&mut self.links_changed) {
            self.policy.on_links_changed();
            for (switch, routes) in self.map.switches().zip(&mut self.routes) {
                for message in routes.update(switch, &self.map, &*self.policy) {
                    self.outbox.send(switch, message);
                }
            }
        }
        for decision in self.policy.decide(&self.map, now) {
            match decision {
                Decision::Place(flow, path) => self.pins.place(flow, path, now, &mut self.outbox),
                Decision::Release(flow) => self.pins.release(flow, now, &mut self.outbox),
            }
        }
        std::mem::take(&mut self.outbox.packets)
    }
}
