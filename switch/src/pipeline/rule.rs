//! One rule of a flow table: when it times out, and which requests select it.

use std::time::Duration;

use testbed_openflow::{FlowFilter, FlowRemoved, FlowStats, GroupId, PortNo, RemovalReason};
use testbed_units::Moment;

/// An id is never reused, so a late count cannot land on a rule's successor. Older rules have lower
/// ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleId(pub(super) u64);

#[derive(Debug)]
pub(super) struct Rule {
    pub entry: FlowStats,
    pub created: Moment,
    pub last_used: Moment,
}

impl Rule {
    pub fn stats(&self, now: Moment) -> FlowStats {
        FlowStats {
            age: now.since(self.created),
            ..self.entry.clone()
        }
    }

    pub fn timed_out(&self, now: Moment) -> Option<RemovalReason> {
        // A timeout of zero means that there is none.
        let has_passed = |seconds: u16, start| {
            seconds != 0 && now.since(start) >= Duration::from_secs(seconds.into())
        };
        if has_passed(self.entry.hard_timeout, self.created) {
            Some(RemovalReason::HardTimeout)
        } else if has_passed(self.entry.idle_timeout, self.last_used) {
            Some(RemovalReason::IdleTimeout)
        } else {
            None
        }
    }

    pub fn passes(&self, filter: &FlowFilter) -> bool {
        let entry = &self.entry;
        let sends_to_port = |port| entry.actions().any(|action| action.port() == Some(port));
        let sends_to_group = |id| entry.actions().any(|action| action.group() == Some(id));
        entry.cookie & filter.cookie_mask == filter.cookie & filter.cookie_mask
            && (filter.out_port == PortNo::ANY || sends_to_port(filter.out_port))
            && (filter.out_group == GroupId::ANY || sends_to_group(filter.out_group))
            && filter.matching.covers(&entry.matching)
    }

    pub fn into_notice(self, reason: RemovalReason, now: Moment) -> FlowRemoved {
        let entry = self.entry;
        FlowRemoved {
            cookie: entry.cookie,
            priority: entry.priority,
            reason,
            table: entry.table,
            age: now.since(self.created),
            idle_timeout: entry.idle_timeout,
            hard_timeout: entry.hard_timeout,
            traffic: entry.traffic,
            matching: entry.matching,
        }
    }
}
