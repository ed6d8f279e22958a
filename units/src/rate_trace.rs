//! A rate that changes with time, and repeats.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Rate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Step {
    start: Duration,
    rate: Rate,
    /// What all earlier steps can carry together.
    before: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateTrace {
    steps: Vec<Step>,
    period: Duration,
    per_period: Bytes,
}

impl RateTrace {
    /// Each of `changes` holds until the next, and the last until `period`. The first is at zero,
    /// and their times rise. `None` if the trace never carries a byte.
    pub fn new(
        changes: impl IntoIterator<Item = (Duration, Rate)>,
        period: Duration,
    ) -> Option<Self> {
        let mut steps: Vec<Step> = Vec::new();
        for (start, rate) in changes {
            if steps.last().is_none_or(|last| last.rate != rate) {
                let before = steps.last().map_or(Bytes(0), |last| last.amount_by(start));
                steps.push(Step {
                    start,
                    rate,
                    before,
                });
            }
        }
        let per_period = steps.last()?.amount_by(period);
        (per_period.0 > 0).then_some(Self {
            steps,
            period,
            per_period,
        })
    }

    pub fn changes(&self) -> impl Iterator<Item = (Duration, Rate)> {
        self.steps.iter().map(|step| (step.start, step.rate))
    }

    pub fn period(&self) -> Duration {
        self.period
    }

    pub fn mean(&self) -> Rate {
        Rate::of(self.per_period, self.period)
    }

    /// What the link can carry from its start until `time`.
    pub fn amount_by(&self, time: Duration) -> Bytes {
        let rounds = time.as_nanos() / self.period.as_nanos();
        let within = Duration::from_nanos((time.as_nanos() % self.period.as_nanos()) as u64);
        let step = self.steps.partition_point(|step| step.start <= within) - 1;
        self.per_period.times(rounds as u64) + self.steps[step].amount_by(within)
    }

    /// The first time by which the link can have carried `amount`, which is more than nothing.
    pub fn time_for(&self, amount: Bytes) -> Duration {
        let rounds = amount.0.saturating_sub(1) / self.per_period.0;
        let within = amount.saturating_sub(self.per_period.times(rounds));
        let later_steps = self.steps.partition_point(|step| step.before < within);
        let step = self.steps[later_steps.saturating_sub(1)];
        let in_step = step.rate.time_for(within.saturating_sub(step.before));
        self.period.mul_f64(rounds as f64) + step.start + in_step
    }
}

impl Step {
    fn amount_by(self, time: Duration) -> Bytes {
        self.before + self.rate.amount_in(time.saturating_sub(self.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Seed;

    #[test]
    fn times_and_amounts_agree_across_outages_and_repeats() {
        let mut rng = Seed(1).rng();
        for _ in 0..200 {
            let mut changes = vec![(Duration::ZERO, Rate::from_bytes_per_second(0))];
            for millis in 1..20 {
                let rate = Rate::from_bytes_per_second(1_000_000 * rng.below(3) as u64);
                changes.push((Duration::from_millis(millis), rate));
            }
            let trace = RateTrace::new(changes, Duration::from_millis(20)).unwrap();
            let amount = Bytes(500 * (1 + rng.below(200) as u64));
            let time = trace.time_for(amount);
            let moment = Duration::from_micros(2);
            assert!(trace.amount_by(time + moment) >= amount);
            assert!(trace.amount_by(time - moment) < amount);
        }
    }
}
