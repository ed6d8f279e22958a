//! Rules that hold one flow on a chosen path, above the standing rules, and the record of them.
//!
//! The first switch gets its rule only once all later ones have confirmed theirs, so no packet
//! starts down a path that is not ready.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use testbed_openflow::{Action, Field, FlowCommand, FlowMod, FlowRemoved, Match, Message};
use testbed_units::{Bytes, Moment};

use crate::engine::Outbox;
use crate::prediction::Flow;
use crate::{Hop, Path, SwitchId};

const PRIORITY: u16 = 200;

/// One spell that a flow spent on a chosen path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub flow: Flow,
    pub switches: Vec<SwitchId>,
    /// When the last switch confirmed its rule.
    pub effective: Option<Moment>,
    pub withdrawn: Option<Moment>,
    /// What the first switch's rule had matched when it was removed, headers included.
    pub forwarded: Option<Bytes>,
}

struct Pin {
    path: Path,
    /// Its place in the record.
    placement: usize,
    /// Switches that have yet to confirm, the first one included.
    unconfirmed: usize,
}

#[derive(Default)]
pub(crate) struct Pins {
    pins: BTreeMap<Flow, Pin>,
    /// The placement that each unanswered barrier is for.
    barriers: BTreeMap<u32, usize>,
    pub record: Vec<Placement>,
}

fn matching(flow: Flow) -> Match {
    Match::any()
        .with(Field::EthType, 0x0800u16)
        .with(Field::IpProto, 6u8)
        .with(Field::Ipv4Src, flow.source.to_bits())
        .with(Field::Ipv4Dst, flow.destination.to_bits())
        .with(Field::TcpSrc, flow.source_port)
}

impl Pins {
    pub fn place(&mut self, flow: Flow, path: Path, now: Moment, out: &mut Outbox) {
        self.release(flow, now, out);
        let placement = self.record.len();
        let switches = path.iter().map(|hop| hop.switch).collect();
        self.record.push(Placement {
            flow,
            switches,
            effective: None,
            withdrawn: None,
            forwarded: None,
        });
        for &hop in path.iter().skip(1).rev() {
            self.install(placement, hop, 0, out);
        }
        self.pins.insert(flow, Pin { unconfirmed: path.len(), path, placement });
        self.advance(placement, now, out);
    }

    pub fn release(&mut self, flow: Flow, now: Moment, out: &mut Outbox) {
        let Some(pin) = self.pins.remove(&flow) else { return };
        self.record[pin.placement].withdrawn = Some(now);
        for hop in pin.path {
            let delete = FlowMod::new(FlowCommand::DeleteStrict, PRIORITY, matching(flow));
            out.send(hop.switch, Message::FlowMod(delete));
        }
    }

    pub fn on_barrier(&mut self, xid: u32, now: Moment, out: &mut Outbox) {
        if let Some(placement) = self.barriers.remove(&xid)
            && let Some(pin) = self.pins.get_mut(&self.record[placement].flow)
            && pin.placement == placement
        {
            pin.unconfirmed -= 1;
            self.advance(placement, now, out);
        }
    }

    pub fn on_removed(&mut self, removed: &FlowRemoved) {
        if let Some(placement) = self.record.get_mut(removed.cookie as usize)
            && removed.matching == matching(placement.flow)
        {
            placement.forwarded = Some(Bytes(removed.traffic.bytes));
        }
    }

    fn advance(&mut self, placement: usize, now: Moment, out: &mut Outbox) {
        let pin = &self.pins[&self.record[placement].flow];
        match pin.unconfirmed {
            0 => self.record[placement].effective = Some(now),
            1 => self.install(placement, pin.path[0], FlowMod::SEND_FLOW_REMOVED, out),
            _ => {}
        }
    }

    fn install(&mut self, placement: usize, hop: Hop, flags: u16, out: &mut Outbox) {
        let flow = self.record[placement].flow;
        let mut rule = FlowMod::add(PRIORITY, matching(flow), vec![Action::output(hop.port)]);
        (rule.flags, rule.filter.cookie) = (flags, placement as u64);
        out.send(hop.switch, Message::FlowMod(rule));
        self.barriers.insert(out.send(hop.switch, Message::BarrierRequest), placement);
    }
}
