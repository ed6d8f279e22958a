//! The queue of a link whose rate follows a trace. No token bucket could change its rate every
//! millisecond, or stand still.

use std::collections::VecDeque;

use testbed_units::{Bytes, Moment, Rate, RateTrace};

/// How one direction of a link plays a trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Playback {
    /// The trace's position among the lab's.
    pub trace: usize,
    /// The real mean rate. The trace is played as quickly as that takes.
    pub rate: Rate,
    pub room: Bytes,
}

/// The counters run from the start of the lab.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TracedCounters {
    pub sent: Bytes,
    pub queued: Bytes,
    pub drops: u64,
}

#[derive(Default)]
pub(super) struct TracedQueue {
    /// When each waiting frame will have been sent, and its size.
    waiting: VecDeque<(Moment, Bytes)>,
    /// How much of the trace's capacity has been used, or has passed unused.
    spent: Bytes,
    counters: TracedCounters,
}

impl TracedQueue {
    /// Returns when the frame will have been sent, unless there is no room for it. The trace has
    /// started at `origin`.
    pub fn admit(
        &mut self,
        size: Bytes,
        playback: Playback,
        (trace, origin): (&RateTrace, Moment),
        now: Moment,
    ) -> Option<Moment> {
        if self.counters_at(now).queued + size > playback.room {
            self.counters.drops += 1;
            return None;
        }
        let pace = playback.rate.bits_per_second() as f64 / trace.mean().bits_per_second() as f64;
        let passed = trace.amount_by(now.since(origin).mul_f64(pace));
        self.spent = self.spent.max(passed) + size;
        let sent = origin + trace.time_for(self.spent).div_f64(pace);
        self.waiting.push_back((sent, size));
        self.counters.queued += size;
        Some(sent)
    }

    pub fn counters_at(&mut self, now: Moment) -> TracedCounters {
        while let Some((_, size)) = self.waiting.pop_front_if(|(sent, _)| *sent <= now) {
            self.counters.queued = self.counters.queued.saturating_sub(size);
            self.counters.sent += size;
        }
        self.counters
    }

    pub fn rewind(&mut self) {
        self.spent = Bytes(0);
    }
}
