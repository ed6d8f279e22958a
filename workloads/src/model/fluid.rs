//! Flows that share resources max-min fairly: none can go faster without slowing a slower one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::storage::MOST_STREAMS;

/// With many flows, this share of them ends in each step, all at their mean time. One step for each
/// would cost time quadratic in their number.
const BATCH: usize = 16;
const EXACT_UP_TO: usize = 256;

pub struct Flow<T> {
    pub tag: T,
    pub bytes: f64,
    /// Seconds for each byte even if nothing else is in its way.
    pub least_cost: f64,
    /// Resources, and the seconds of each that a byte takes.
    pub uses: Vec<(usize, f64)>,
}

pub struct Fluid<T> {
    /// For each resource, the share of its time that is lost for each flow beyond the first.
    slowdowns: Vec<f64>,
    users: Vec<usize>,
    flows: Vec<Flow<T>>,
    /// Kept for their memory.
    members: Vec<Vec<usize>>,
}

impl<T> Fluid<T> {
    pub fn new(slowdowns: Vec<f64>) -> Self {
        let (users, members) = (vec![0; slowdowns.len()], vec![Vec::new(); slowdowns.len()]);
        Self {
            slowdowns,
            users,
            flows: Vec::new(),
            members,
        }
    }

    pub fn users(&self, resource: usize) -> usize {
        self.users[resource]
    }

    pub fn add(&mut self, mut flow: Flow<T>) {
        flow.uses.retain(|&(_, cost)| cost > 0.0);
        flow.uses
            .iter()
            .for_each(|&(resource, _)| self.users[resource] += 1);
        // What costs nothing at all still needs a rate.
        flow.least_cost = flow.least_cost.max(1e-15);
        self.flows.push(flow);
    }

    /// Bytes a second of each flow, in the order of their addition. All rates rise together, and each
    /// stops when a resource of its flow is full.
    pub fn rates(&mut self) -> Vec<f64> {
        let time = |(slowdown, &users): (&f64, &usize)| {
            1.0 / (1.0 + slowdown * (users.clamp(1, MOST_STREAMS) - 1) as f64)
        };
        let mut spare: Vec<_> = self.slowdowns.iter().zip(&self.users).map(time).collect();
        let (mut demand, mut rising) = (vec![0.0; spare.len()], self.users.clone());
        self.members.iter_mut().for_each(Vec::clear);
        // The bits of positive floats are in their order. Past the resources come the flows' own limits.
        let mut limits = Vec::new();
        for (index, flow) in self.flows.iter().enumerate() {
            for &(resource, cost) in &flow.uses {
                demand[resource] += cost;
                self.members[resource].push(index);
            }
            if flow.uses.iter().all(|&(_, cost)| cost < flow.least_cost) {
                limits.push(Reverse((
                    flow.least_cost.recip().to_bits(),
                    spare.len() + index,
                )));
            }
        }
        let in_use = (0..spare.len()).filter(|&resource| rising[resource] > 0);
        limits.extend(
            in_use.map(|resource| {
                Reverse(((spare[resource] / demand[resource]).to_bits(), resource))
            }),
        );
        let (mut limits, mut rates) = (BinaryHeap::from(limits), vec![0.0; self.flows.len()]);
        while let Some(Reverse((level, limit))) = limits.pop() {
            let (level, own) = (f64::from_bits(level), [limit.wrapping_sub(spare.len())]);
            let stopped = match self.members.get(limit) {
                None => &own[..],
                Some(_) if rising[limit] == 0 => continue,
                Some(_) if spare[limit] / demand[limit] > level => {
                    limits.push(Reverse(((spare[limit] / demand[limit]).to_bits(), limit)));
                    continue;
                }
                Some(members) => members,
            };
            for &index in stopped {
                if rates[index] == 0.0 {
                    rates[index] = level;
                    for &(resource, cost) in &self.flows[index].uses {
                        spare[resource] -= cost * level;
                        demand[resource] = (demand[resource] - cost).max(f64::MIN_POSITIVE);
                        rising[resource] -= 1;
                    }
                }
            }
        }
        rates
    }

    /// Runs until flows end, or for `most` seconds. Returns the seconds that passed, and those flows' tags.
    pub fn advance(&mut self, most: f64) -> (f64, Vec<T>) {
        let rates = self.rates();
        let mut times: Vec<_> = self
            .flows
            .iter()
            .zip(&rates)
            .map(|(flow, rate)| flow.bytes / rate)
            .collect();
        if times.is_empty() {
            return (most, Vec::new());
        }
        let batch = if times.len() > EXACT_UP_TO {
            times.len() / BATCH
        } else {
            1
        };
        let (sooner, &mut last, _) = times.select_nth_unstable_by(batch - 1, f64::total_cmp);
        let mean = (sooner.iter().sum::<f64>() + last) / batch as f64;
        let (passed, horizon) = if mean <= most {
            (mean, last)
        } else {
            (most, most)
        };
        let mut rates = rates.into_iter();
        let has_ended = |flow: &mut Flow<T>| {
            let rate = rates.next().unwrap_or_default();
            let has_ended = flow.bytes / rate <= horizon * (1.0 + 1e-9);
            flow.bytes -= rate * passed;
            has_ended
        };
        let leave = |flow: Flow<T>| {
            flow.uses
                .iter()
                .for_each(|&(resource, _)| self.users[resource] -= 1);
            flow.tag
        };
        (
            passed,
            self.flows.extract_if(.., has_ended).map(leave).collect(),
        )
    }
}
