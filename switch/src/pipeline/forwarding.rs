//! The outcome of taking a packet through the pipeline. It is plain data, so that it can be carried
//! out, counted, compared and cached.

use std::ops::Range;

use testbed_openflow::{Action, GroupId, PacketInReason, PortNo};
use testbed_units::QueueId;

use super::rule::RuleId;
use super::stations::Sighting;
use crate::edit;
use crate::frame::Frame;
use crate::headers::Context;

/// What the pipeline does with a packet, and with all others like it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forwarding {
    /// Each table that was consulted, and the rule that matched there.
    pub lookups: Vec<(u8, Option<RuleId>)>,
    pub groups: Vec<GroupVisit>,
    /// If there are none, the packet is dropped.
    pub departures: Vec<Departure>,
    /// Whether it holds only for this connection, rather than for any between the two hosts.
    pub depends_on_ports: bool,
    /// Whether the packet passed a meter, in which case this holds for that packet alone.
    pub is_metered: bool,
    /// What the switch learns from the packet, if it went to the port `NORMAL`.
    pub sighting: Option<Sighting>,
}

impl Forwarding {
    /// Whether it can be applied to a whole burst at once, and by the kernel.
    pub(crate) fn is_cacheable(&self) -> bool {
        let mut edits = self.departures.iter().flat_map(|it| &it.edits);
        !self.is_metered && edits.all(edit::is_cacheable)
    }

    /// Whether the two are the same apart from their queues, and so are counted alike.
    pub(crate) fn equals_but_for_queues(&self, other: &Self) -> bool {
        let mut requeued = self.clone();
        for (ours, theirs) in requeued.departures.iter_mut().zip(&other.departures) {
            ours.queue = theirs.queue;
        }
        requeued == *other
    }
}

/// A group that a packet passed, and the buckets that it took there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupVisit {
    pub group: GroupId,
    pub buckets: Range<usize>,
}

/// One copy of a packet that leaves the switch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    pub target: Target,
    /// Where the copy waits, if its port has queues.
    pub queue: QueueId,
    /// What has been done to the copy since the packet arrived.
    pub edits: Vec<Action>,
    /// How many bytes those edits have added.
    pub growth: isize,
}

impl Departure {
    pub fn port(&self) -> PortNo {
        match self.target {
            Target::Port(port) => port,
            Target::Controller(_) => PortNo::CONTROLLER,
        }
    }

    pub fn edited<'a>(&self, mut frame: Frame<'a>) -> Frame<'a> {
        for action in &self.edits {
            // The walk records only the edits that the packet's time to live allowed.
            let _ = edit::apply(&mut frame, action);
        }
        frame
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Port(PortNo),
    Controller(Cause),
}

/// Why a copy goes to the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: PacketInReason,
    pub table: u8,
    pub cookie: u64,
    pub context: Context,
}
