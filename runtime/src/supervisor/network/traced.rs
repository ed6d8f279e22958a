//! The counters of links that follow a trace, whose queues are in the datapath.

use anyhow::Result;
use testbed_labfile::{Link, LinkId};

use super::Network;
use crate::protocol::DirectionCounters;

impl Network {
    /// The kernel has counted only what has passed its own bucket, which has no limit.
    pub(super) fn count_traced_queues(
        &self,
        links: &[Link],
        counters: &mut [[DirectionCounters; 2]],
    ) -> Result<()> {
        if self.lab.traces.is_empty() {
            return Ok(());
        }
        let by_lane = self.switches.own.datapath.traced_counters()?;
        for (index, both_ways) in counters.iter_mut().enumerate() {
            for (end, wire) in both_ways.iter_mut().enumerate() {
                let lane = self.plan.lane_of(LinkId(index), end);
                let Some(traced) = lane.and_then(|lane| by_lane.get(&lane)) else {
                    continue;
                };
                if links[index].shapes[end].trace.is_some() {
                    wire.sent = traced.sent;
                }
                wire.queued = Some(wire.queued.unwrap_or_default() + traced.queued);
                wire.drops = Some(wire.drops.unwrap_or_default() + traced.drops);
            }
        }
        Ok(())
    }
}
