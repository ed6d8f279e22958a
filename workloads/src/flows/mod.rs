//! Flows that arrive at random, at a stated load. This only plans them, and does no I/O.
//!
//! A few huge flows carry most of the bytes, so independent draws would miss the load by far. Flows
//! are therefore planned in batches. A batch takes one size from each equal slice of the
//! distribution, and lasts as long as its bytes take at the load. Its arrivals are spread evenly at
//! random over that time, which is what a Poisson process with a given count is.

pub mod alone;
mod sizes;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Rate, Rng, Seed, Share, Speed, TCP_FRAME_HEADERS};

pub use sizes::Sizes;

/// Flows up to this size, before `size_scale`, are called small.
pub const SMALL_FLOW: Bytes = Bytes(100_000);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flows {
    pub sizes: Sizes,
    pub size_scale: Share,
    /// The share of each receiver's own link, headers included.
    pub load: Share,
    /// How many flows are counted.
    pub count: usize,
    pub warm_up: WarmUp,
    pub from: Vec<HostId>,
    pub to: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WarmUp {
    Flows(usize),
    Time(Duration),
}

/// What the plan needs to know of the network.
#[derive(Clone, Debug)]
pub struct Receivers {
    /// The rate into each host of [`Flows::to`].
    pub rates: Vec<Rate>,
    /// The data in a full packet.
    pub payload: Bytes,
}

impl Receivers {
    pub fn capacity(&self) -> Rate {
        Rate::from_bits_per_second(self.rates.iter().map(|it| it.bits_per_second()).sum())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlannedFlow {
    pub arrival: Duration,
    pub from: HostId,
    pub to: HostId,
    pub size: Bytes,
    pub is_counted: bool,
}

/// The bytes of a flow with the headers of all its packets.
pub fn on_the_wire(size: Bytes, payload: Bytes) -> Bytes {
    size + TCP_FRAME_HEADERS.times(size.0.div_ceil(payload.0))
}

impl Flows {
    /// The warm-up, then the counted flows, and then more without end, in the order of arrival.
    pub fn plan(self, receivers: Receivers, seed: Seed) -> impl Iterator<Item = PlannedFlow> {
        let gap = self.mean_gap(&receivers);
        let count = self.count;
        let warm_up_count = self.warm_up_count(&receivers);
        let warm_up_time = match self.warm_up {
            WarmUp::Flows(count) => gap.mul_f64(count as f64),
            WarmUp::Time(time) => time,
        };
        let mut planner = Planner {
            flows: self,
            receivers,
            rng: seed.for_purpose("flows").rng(),
            end: Duration::ZERO,
        };
        let warm_up = planner.batch(warm_up_count, Some(warm_up_time), false);
        let later = (0..).flat_map(move |number| planner.batch(count, None, number == 0));
        warm_up.into_iter().chain(later)
    }

    /// All other times follow from the links' rates.
    pub fn change_speed(&mut self, speed: Speed) {
        if let WarmUp::Time(time) = &mut self.warm_up {
            *time = speed.real_time(*time);
        }
    }

    /// The time from one arrival to the next.
    pub fn mean_gap(&self, receivers: &Receivers) -> Duration {
        let size = Bytes((self.sizes.mean() * self.size_scale.0).ceil() as u64);
        self.time_for(on_the_wire(size, receivers.payload), receivers)
    }

    pub fn warm_up_count(&self, receivers: &Receivers) -> usize {
        match self.warm_up {
            WarmUp::Flows(count) => count,
            WarmUp::Time(time) => time.div_duration_f64(self.mean_gap(receivers)) as usize,
        }
    }

    fn time_for(&self, bytes: Bytes, receivers: &Receivers) -> Duration {
        receivers.capacity().scaled(self.load.0).time_for(bytes)
    }
}

struct Planner {
    flows: Flows,
    receivers: Receivers,
    rng: Rng,
    /// When the latest batch ends.
    end: Duration,
}

impl Planner {
    /// Without a `length`, the batch has exactly the load.
    fn batch(
        &mut self,
        count: usize,
        length: Option<Duration>,
        is_counted: bool,
    ) -> Vec<PlannedFlow> {
        let mut sizes = Vec::new();
        for slice in 0..count {
            let share = (slice as f64 + self.rng.fraction()) / count as f64;
            let size = self.flows.sizes.quantile(share) * self.flows.size_scale.0;
            sizes.push(Bytes((size.round() as u64).max(1)));
        }
        self.rng.shuffle(&mut sizes);
        let payload = self.receivers.payload;
        let bytes = sizes.iter().map(|&size| on_the_wire(size, payload)).sum();
        let length = length.unwrap_or(self.flows.time_for(bytes, &self.receivers));

        let mut batch = Vec::new();
        for size in sizes {
            let to = self.draw_receiver();
            batch.push(PlannedFlow {
                arrival: self.end + length.mul_f64(self.rng.fraction()),
                from: self.draw_sender(to),
                to,
                size,
                is_counted,
            });
        }
        batch.sort_by_key(|flow| flow.arrival);
        self.end += length;
        batch
    }

    /// A host's chance follows the rate of its link.
    fn draw_receiver(&mut self) -> HostId {
        let capacity = self.receivers.capacity().bits_per_second();
        let mut left = self.rng.below(capacity as usize) as u64;
        for (&host, rate) in self.flows.to.iter().zip(&self.receivers.rates) {
            match left.checked_sub(rate.bits_per_second()) {
                Some(rest) => left = rest,
                None => return host,
            }
        }
        self.flows.to[0]
    }

    /// The reader has made sure that each receiver has another host to send to it.
    fn draw_sender(&mut self, receiver: HostId) -> HostId {
        loop {
            let sender = *self.rng.pick(&self.flows.from);
            if sender != receiver {
                return sender;
            }
        }
    }
}
