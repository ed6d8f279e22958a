//! Keeps a token bucket large until the bursts that were queued for its old size have left. Pure.
//!
//! A bucket cannot let out a burst that is larger than itself. So when a lower rate calls for a
//! smaller one, it first only stops taking in such bursts.

use testbed_units::Bytes;

use super::inspection;
use crate::linux::qdisc_dump::FoundQdisc;
use crate::plan::{LARGEST_PLAIN_BURST, Plan, Stack};

#[derive(Clone, Debug)]
pub struct Draining {
    /// The size that the bucket keeps meanwhile.
    pub bucket: Bytes,
    /// For each queue, what it will have sent in all once its backlog of that time has left.
    goals: Vec<Bytes>,
}

/// The size that the bucket of `after` has to keep for now, if that is more than its own. It has
/// had the size `present`.
pub fn bucket_to_keep(present: Bytes, plan: &Plan, after: &Stack) -> Option<Bytes> {
    let largest_burst = plan.largest_burst.max(LARGEST_PLAIN_BURST);
    // A bucket also counts the headers of all the packets in a burst.
    let with_headers = largest_burst + Bytes(largest_burst.0 / 4);
    let largest_queued = present.min(with_headers);
    (after.bucket()?.size < largest_queued).then_some(largest_queued)
}

/// The qdiscs that each hold packets in their order of arrival.
fn queues<'a>(stack: &Stack, found: &'a [FoundQdisc]) -> Vec<&'a FoundQdisc> {
    if stack.queues.is_some() {
        return inspection::priority_fifos(found);
    }
    let is_bucket = |qdisc: &&FoundQdisc| Some(qdisc.handle) == stack.last_handle();
    found.iter().filter(is_bucket).collect()
}

impl Draining {
    /// `found` was read after the bucket had stopped taking in large bursts.
    pub fn new(bucket: Bytes, stack: &Stack, found: &[FoundQdisc]) -> Self {
        let goal_of = |queue: &&FoundQdisc| queue.sent + queue.backlog;
        let goals = queues(stack, found).iter().map(goal_of).collect();
        Self { bucket, goals }
    }

    pub fn is_over(&self, stack: &Stack, found: &[FoundQdisc]) -> bool {
        let mut queues = queues(stack, found).into_iter().zip(&self.goals);
        queues.all(|(queue, &goal)| queue.sent >= goal || queue.backlog == Bytes(0))
    }
}
