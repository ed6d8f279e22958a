//! What follows when a switch refuses a rule or a group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use testbed_openflow::ErrorMessage;
use testbed_units::{Flow, Moment};

/// A flow whose rule was refused is not placed again for this long. Otherwise each of its packets
/// would bring a new decision, and a new refusal.
const RETRY_DELAY: Duration = Duration::from_secs(5);
/// Where an OpenFlow header has the type of its message.
const MESSAGE_TYPE_OFFSET: usize = 1;
const FLOW_MOD_TYPE: u8 = 14;
const GROUP_MOD_TYPE: u8 = 15;
/// The error types from a bad action to a failed group (OpenFlow 1.3, section 7.4.4).
const RULE_ERROR_TYPES: std::ops::RangeInclusive<u16> = 2..=6;

/// Whether an error answers a rule or a group, and not, for example, a packet that was passed on.
pub(crate) fn is_about_rule_or_group(error: &ErrorMessage) -> bool {
    // An error should quote the start of the message that it answers.
    match error.data.get(MESSAGE_TYPE_OFFSET) {
        Some(message_type) => [FLOW_MOD_TYPE, GROUP_MOD_TYPE].contains(message_type),
        None => RULE_ERROR_TYPES.contains(&error.code.0),
    }
}

/// The flows that get no rules for now, because a switch has refused one.
#[derive(Default)]
pub(crate) struct RefusedFlows {
    retry_times: BTreeMap<Flow, Moment>,
    /// Those that the policy has placed again meanwhile, and wrongly takes to be on their paths.
    ignored: BTreeSet<Flow>,
}

impl RefusedFlows {
    pub fn add(&mut self, flow: Flow, now: Moment) {
        self.retry_times.insert(flow, now + RETRY_DELAY);
    }

    pub fn contains(&self, flow: Flow) -> bool {
        self.retry_times.contains_key(&flow)
    }

    pub fn note_ignored(&mut self, flow: Flow) {
        self.ignored.insert(flow);
    }

    pub fn take_ignored(&mut self) -> BTreeSet<Flow> {
        std::mem::take(&mut self.ignored)
    }

    pub fn expire(&mut self, now: Moment) {
        self.retry_times.retain(|_, retry_time| now < *retry_time);
    }
}
