//! Rules that hold one flow on a chosen path, above the standing rules. Only the first switch, and
//! later ones that have a choice, need one.
//!
//! The first switch gets its rule only once all later ones have confirmed theirs, and the rules of an
//! earlier path go only after that. So no rule sends packets down a path that is not ready. One that the
//! controller itself passes on meanwhile may meet the standing rules, which deliver it too.

use std::collections::{BTreeMap, BTreeSet};

use testbed_openflow::{
    Action, FlowCommand, FlowFilter, FlowMod, FlowRemoved, Match, Message, PortNo,
};
use testbed_units::{Bytes, Flow, Moment, SwitchId};

use crate::Hop;
use crate::flow_match::match_flow;
use crate::history::{History, Placement};
use crate::outbox::Outbox;

/// One connection's rule wins over its service's.
const PRIORITIES: [u16; 2] = [200, 220];
/// Seconds. Policies release what was announced, so this only clears up after a controller that died.
const SERVICE_TIMEOUT: u16 = 60;

/// A bit of every cookie, which tells these rules from any that a user adds.
const MARK: u64 = 1 << 48;

struct Pin {
    /// The first switch's, then those of later ones.
    hops: Vec<Hop>,
    cookie: u64,
    /// Switches that have yet to confirm, the first one included.
    unconfirmed: usize,
    /// Switches that still have the rule of an earlier path.
    leftovers: BTreeSet<SwitchId>,
    /// Those that have been sent for it.
    barriers: Vec<u32>,
    /// Its place in the history, and those of the earlier paths that it is about to replace.
    entries: Vec<usize>,
}

pub(crate) struct Pins {
    pins: BTreeMap<Flow, Pin>,
    flows: BTreeMap<u64, Flow>,
    /// The flow that each unanswered barrier is for.
    barriers: BTreeMap<u32, Flow>,
    last_cookie: u64,
    rules: usize,
    /// Seconds without a packet after which a connection's rules go.
    idle_timeout: u16,
    /// Kept only during a run, since it grows without end.
    pub history: Option<History>,
}

pub(crate) fn all_rules() -> FlowFilter {
    FlowFilter {
        cookie: MARK,
        cookie_mask: MARK,
        ..FlowFilter::covered_by(Match::any())
    }
}

fn priority(flow: Flow) -> u16 {
    PRIORITIES[usize::from(flow.is_one_connection())]
}

fn delete(flow: Flow, switch: SwitchId, out: &mut Outbox) {
    out.send(
        switch,
        Message::FlowMod(FlowMod::new(
            FlowCommand::DeleteStrict,
            priority(flow),
            match_flow(flow),
        )),
    );
}

impl Pins {
    pub fn new(idle_timeout: u16) -> Self {
        let (pins, flows, barriers) = Default::default();
        Self {
            pins,
            flows,
            barriers,
            last_cookie: MARK,
            rules: 0,
            idle_timeout,
            history: None,
        }
    }

    pub fn count(&self) -> usize {
        self.pins.len()
    }

    pub fn first_switches(&self) -> BTreeSet<SwitchId> {
        self.pins.values().map(|pin| pin.hops[0].switch).collect()
    }

    pub fn all(&self) -> Vec<Flow> {
        self.pins.keys().copied().collect()
    }

    /// The way out of the first switch.
    pub fn port_of(&self, flow: Flow) -> Option<PortNo> {
        Some(
            self.pins
                .get(&flow)
                .or(self.pins.get(&flow.from_service()))?
                .hops[0]
                .port,
        )
    }

    /// The flow whose rule in its first switch this is.
    pub fn flow_of(&self, switch: SwitchId, cookie: u64) -> Option<Flow> {
        self.flows
            .get(&cookie)
            .copied()
            .filter(|flow| self.pins[flow].hops[0].switch == switch)
    }

    fn take(&mut self, flow: Flow) -> Option<Pin> {
        let pin = self.pins.remove(&flow)?;
        self.flows.remove(&pin.cookie);
        pin.barriers
            .iter()
            .for_each(|xid| _ = self.barriers.remove(xid));
        self.rules -= pin.hops.len();
        Some(pin)
    }

    /// `entry` is asked for only while a history is kept.
    pub fn place(
        &mut self,
        flow: Flow,
        hops: Vec<Hop>,
        entry: impl FnOnce() -> Placement,
        now: Moment,
        out: &mut Outbox,
    ) {
        let (mut leftovers, mut entries) = (BTreeSet::new(), Vec::new());
        if let Some(earlier) = self.take(flow) {
            (leftovers, entries) = (earlier.leftovers, earlier.entries);
            leftovers.extend(earlier.hops.iter().map(|hop| hop.switch));
            leftovers.retain(|&switch| hops.iter().all(|hop| hop.switch != switch));
        }
        (self.last_cookie, self.rules) = (self.last_cookie + 1, self.rules + hops.len());
        if let Some(history) = &mut self.history {
            entries.push(history.placements.len());
            history.placements.push(entry());
            history.most_rules = history.most_rules.max(self.rules);
        }
        let cookie = self.last_cookie;
        let later = hops[1..].to_vec();
        self.flows.insert(cookie, flow);
        self.pins.insert(
            flow,
            Pin {
                unconfirmed: hops.len(),
                hops,
                cookie,
                leftovers,
                barriers: Vec::new(),
                entries,
            },
        );
        for hop in later.into_iter().rev() {
            self.install(flow, cookie, hop, 0, out);
            self.confirm(flow, hop, out);
        }
        self.advance(flow, now, out);
    }

    pub fn release(&mut self, flow: Flow, now: Moment, out: &mut Outbox) {
        self.release_from(0, flow, now, out);
    }

    /// Deletes the flow's rules from its hop of that number on.
    fn release_from(&mut self, hop: usize, flow: Flow, now: Moment, out: &mut Outbox) {
        let Some(pin) = self.take(flow) else { return };
        self.withdraw(&pin.entries, now);
        let switches = pin.hops[hop..]
            .iter()
            .map(|hop| hop.switch)
            .chain(pin.leftovers);
        switches.for_each(|switch| delete(flow, switch, out));
    }

    fn withdraw(&mut self, entries: &[usize], now: Moment) {
        if let Some(history) = &mut self.history {
            entries
                .iter()
                .for_each(|&entry| history.placements[entry].withdrawn = Some(now));
        }
    }

    pub fn on_barrier(&mut self, xid: u32, now: Moment, out: &mut Outbox) {
        if let Some(flow) = self.barriers.remove(&xid) {
            self.pins.entry(flow).and_modify(|pin| pin.unconfirmed -= 1);
            self.advance(flow, now, out);
        }
    }

    /// Returns the flow, if this was the rule that held it.
    pub fn on_removed(
        &mut self,
        switch: SwitchId,
        removed: &FlowRemoved,
        now: Moment,
        out: &mut Outbox,
    ) -> Option<Flow> {
        if let Some(history) = self
            .history
            .as_mut()
            .filter(|_| removed.priority == PRIORITIES[0])
        {
            history.counted_by_rules += Bytes(removed.traffic.bytes);
        }
        let flow = self.flow_of(switch, removed.cookie)?;
        self.release_from(1, flow, now, out);
        Some(flow)
    }

    fn advance(&mut self, flow: Flow, now: Moment, out: &mut Outbox) {
        let Some(pin) = self.pins.get_mut(&flow) else {
            return;
        };
        if pin.unconfirmed == 1 {
            let (cookie, first) = (pin.cookie, pin.hops[0]);
            // Usually nothing depends on this rule's confirmation, which would cost each new connection time.
            let is_awaited = !pin.leftovers.is_empty() || !pin.entries.is_empty();
            self.install(flow, cookie, first, FlowMod::SEND_FLOW_REMOVED, out);
            if is_awaited {
                self.confirm(flow, first, out);
            }
        } else if pin.unconfirmed == 0 {
            std::mem::take(&mut pin.leftovers)
                .into_iter()
                .for_each(|switch| delete(flow, switch, out));
            let Some((history, own)) = self.history.as_mut().zip(pin.entries.pop()) else {
                return;
            };
            history.placements[own].effective = Some(now);
            let replaced = std::mem::replace(&mut pin.entries, vec![own]);
            self.withdraw(&replaced, now);
        }
    }

    fn install(&self, flow: Flow, cookie: u64, hop: Hop, flags: u16, out: &mut Outbox) {
        let mut rule = FlowMod::add(
            priority(flow),
            match_flow(flow),
            vec![Action::output(hop.port)],
        );
        rule.idle_timeout = if flow.is_one_connection() {
            self.idle_timeout
        } else {
            SERVICE_TIMEOUT.max(self.idle_timeout)
        };
        (rule.flags, rule.filter.cookie) = (flags, cookie);
        out.send(hop.switch, Message::FlowMod(rule));
    }

    fn confirm(&mut self, flow: Flow, hop: Hop, out: &mut Outbox) {
        let xid = out.send(hop.switch, Message::BarrierRequest);
        self.barriers.insert(xid, flow);
        self.pins
            .entry(flow)
            .and_modify(|pin| pin.barriers.push(xid));
    }
}
