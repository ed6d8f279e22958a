//! What a switch says of its ports' queues (sections 7.3.5.8 and 7.3.6). The queues themselves are
//! the links', so the switch only repeats what it has been told of them.

use testbed_openflow::{
    ErrorCode, PortNo, Queue, QueueConfig, QueueFilter, QueueProperty, QueueStats, Refusal,
};
use testbed_units::{Moment, QueueId, Share};

use super::switch::{QueueUse, Switch};

/// The reply that lists queues has no pages, and one message holds this many with a rate each.
const MAX_LISTED_QUEUES: usize = 2047;
const THOUSANDTHS: f64 = 1000.0;

impl Switch {
    /// Gives queues to each port that has a rate. `min_shares` is what each queue is guaranteed.
    pub fn enable_queues(&mut self, min_shares: [Share; QueueId::COUNT]) {
        self.min_shares = Some(min_shares);
    }

    /// Lets rules name the queues that a script makes by itself, as classes of a port's qdisc.
    pub fn allow_any_queue(&mut self) {
        self.allows_any_queue = true;
    }

    /// The ports that have queues: all of them for [`PortNo::ANY`], or else only `wanted`.
    pub fn ports_with_queues(&self, wanted: PortNo) -> Vec<PortNo> {
        let mut ports = Vec::new();
        for (&port, state) in &self.ports {
            let has_queues = self.min_shares.is_some() && state.is_shaped;
            if has_queues && (wanted == PortNo::ANY || wanted == port) {
                ports.push(port);
            }
        }
        ports
    }

    /// Sets the counters with which requests for statistics are answered from now on.
    pub fn update_queue_use(&mut self, port: PortNo, queues: [QueueUse; QueueId::COUNT]) {
        if let Some(state) = self.ports.get_mut(&port) {
            state.queues = queues.into();
        }
    }

    /// Checks the number in a `set_queue`. Every port has the first queue, if only as its sole one.
    pub(super) fn check_queue(&self, number: u32) -> Result<(), Refusal> {
        if self.allows_any_queue {
            return match u8::try_from(number) {
                Ok(_) => Ok(()),
                Err(_) => ErrorCode::ACTION_BAD_QUEUE.refuse("a port has the queues 0 to 255"),
            };
        }
        let Some(queue) = QueueId::numbered(number.into()) else {
            let last = QueueId::LAST.0;
            let why = format!("a lab with the key `queues` has the queues 0 to {last}");
            return ErrorCode::ACTION_BAD_QUEUE.refuse(why);
        };
        if queue != QueueId::FIRST && self.min_shares.is_none() {
            let why = "a port has only queue 0, unless the lab has the key `queues`";
            return ErrorCode::ACTION_BAD_QUEUE.refuse(why);
        }
        Ok(())
    }

    pub(super) fn queue_config(&self, wanted: PortNo) -> Result<QueueConfig, Refusal> {
        if !self.is_port_or_any(wanted) {
            return ErrorCode::QUEUE_BAD_PORT.refuse("no such port");
        }
        let mut queues = Vec::new();
        for port in self.ports_with_queues(wanted) {
            for (queue, &min_share) in QueueId::all().zip(self.min_shares.iter().flatten()) {
                queues.push(describe_queue(port, queue, min_share));
            }
        }
        if queues.len() > MAX_LISTED_QUEUES {
            return ErrorCode::QUEUE_BAD_PORT.refuse("too many queues; ask port by port");
        }
        Ok(QueueConfig {
            port: wanted,
            queues,
        })
    }

    pub(super) fn queue_stats(
        &self,
        filter: QueueFilter,
        now: Moment,
    ) -> Result<Vec<QueueStats>, Refusal> {
        if !self.is_port_or_any(filter.port) {
            return ErrorCode::QUEUE_BAD_PORT.refuse("no such port");
        }
        let wants_all_queues = filter.queue == QueueFilter::ALL_QUEUES;
        let mut stats = Vec::new();
        for port in self.ports_with_queues(filter.port) {
            for (queue, used) in QueueId::all().zip(&self.ports[&port].queues) {
                if wants_all_queues || filter.queue == u32::from(queue.0) {
                    stats.push(QueueStats {
                        port,
                        queue: queue.0.into(),
                        bytes: used.sent.bytes,
                        packets: used.sent.packets,
                        overruns: used.drops,
                        age: now.since(self.started),
                    });
                }
            }
        }
        if stats.is_empty() && !wants_all_queues {
            return ErrorCode::QUEUE_UNKNOWN.refuse("no such queue");
        }
        Ok(stats)
    }
}

fn describe_queue(port: PortNo, queue: QueueId, min_share: Share) -> Queue {
    let mut properties = Vec::new();
    if min_share.0 > 0.0 {
        let thousandths = (min_share.0 * THOUSANDTHS).round() as u16;
        properties.push(QueueProperty::MinRate(thousandths));
    }
    Queue {
        id: queue.0.into(),
        port,
        properties,
    }
}
