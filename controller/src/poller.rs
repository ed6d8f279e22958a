//! Asks switches for the counters of placed flows, and keeps track of which have answered.

use std::collections::BTreeSet;
use std::time::Duration;

use testbed_openflow::{Message, MultipartRequest};
use testbed_units::{Moment, SwitchId};

use crate::outbox::Outbox;
use crate::pins::{self, Pins};

/// Reading counters holds new connections up, so past this many flows it is done less often.
const FLOWS_WITHOUT_SLOWDOWN: usize = 1500;
const TIME_PER_FURTHER_FLOW: Duration = Duration::from_micros(300);
/// After this long, switches are asked again even if some seem not to have answered. Their answer
/// may have been an error, or a message that the codec cannot read.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Poller {
    /// The period that the routing asks for, in real time, if it watches connections.
    pub wanted_period: Option<Duration>,
    /// The switches that have yet to send all their counters.
    awaited: BTreeSet<SwitchId>,
    deadline: Moment,
}

impl Poller {
    pub fn new(wanted_period: Option<Duration>) -> Self {
        Self {
            wanted_period,
            awaited: BTreeSet::new(),
            deadline: Moment::ORIGIN,
        }
    }

    /// How often to poll while so many flows are placed. `None` if there is nothing to poll.
    pub fn period(&self, placed_flows: usize) -> Option<Duration> {
        let wanted = self.wanted_period?;
        if placed_flows == 0 {
            return None;
        }
        let further_flows = placed_flows.saturating_sub(FLOWS_WITHOUT_SLOWDOWN);
        Some(wanted.max(TIME_PER_FURTHER_FLOW * further_flows as u32))
    }

    /// Starts a round of requests, unless the last round is still under way.
    pub fn poll(&mut self, pins: &Pins, now: Moment, outbox: &mut Outbox) {
        if !self.awaited.is_empty() && now < self.deadline {
            return;
        }
        self.awaited = pins.first_switches();
        self.deadline = now + TIMEOUT;
        for &switch in &self.awaited {
            let request = MultipartRequest::Flows(pins::all_rules());
            outbox.send(switch, Message::MultipartRequest(request));
        }
    }

    /// Notes that a switch has sent all its counters. Returns whether that ends the round.
    pub fn note_answer(&mut self, switch: SwitchId) -> bool {
        let was_awaited = self.awaited.remove(&switch);
        was_awaited && self.awaited.is_empty()
    }

    /// Stops waiting for a switch.
    pub fn forget(&mut self, switch: SwitchId) {
        self.awaited.remove(&switch);
    }
}
