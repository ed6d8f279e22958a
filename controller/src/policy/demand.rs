//! Natural demand (Al-Fares et al., Hedera, NSDI 2010): the max-min fair rate that each flow would
//! get if only its two hosts' links limited it.
//!
//! Senders and receivers take turns. Each sender shares its link evenly among its flows, and each
//! receiver cuts back what it cannot take. This repeats until the demands settle.

use std::collections::BTreeMap;

use testbed_units::Rate;

/// Each round settles at least one receiver. Real inputs need a few; this only bounds strange ones.
const MAX_ROUNDS: usize = 100;
/// Demands have settled when a round changes none by this many bits a second.
const SETTLED_CHANGE: f64 = 1.0;
/// A demand that is over its share by no more bits a second than this is only rounded differently.
const ROUNDING_ERROR: f64 = 1e-3;

#[derive(Clone, Copy, Default)]
struct Demand {
    bits_per_second: f64,
    /// Once its receiver has cut a demand back, its sender cannot raise it.
    is_limited_by_receiver: bool,
}

/// One direction of a host's link.
struct HostLink {
    capacity: f64,
    /// The indices of the flows that use it.
    flows: Vec<usize>,
}

/// The demand of each (sender, receiver) in `flows`, given the rate of each host's link.
pub fn natural_demands<H: Copy + Ord>(flows: &[(H, H)], rate: impl Fn(H) -> Rate) -> Vec<Rate> {
    let senders = host_links(flows.iter().map(|&(sender, _)| sender), &rate);
    let mut receivers = host_links(flows.iter().map(|&(_, receiver)| receiver), &rate);
    let mut demands = vec![Demand::default(); flows.len()];

    for _ in 0..MAX_ROUNDS {
        let before = demands.clone();
        for sender in &senders {
            share_sender(sender, &mut demands);
        }
        for receiver in &mut receivers {
            limit_to_receiver(receiver, &mut demands);
        }
        if have_settled(&before, &demands) {
            break;
        }
    }
    demands
        .into_iter()
        .map(|demand| Rate::from_bits_per_second(demand.bits_per_second.round() as u64))
        .collect()
}

/// Groups flows by host. `hosts` has the host at one end of each flow.
fn host_links<H: Copy + Ord>(
    hosts: impl Iterator<Item = H>,
    rate: impl Fn(H) -> Rate,
) -> Vec<HostLink> {
    let mut links = BTreeMap::new();
    for (flow, host) in hosts.enumerate() {
        let link = links.entry(host).or_insert_with(|| HostLink {
            capacity: rate(host).bits_per_second() as f64,
            flows: Vec::new(),
        });
        link.flows.push(flow);
    }
    links.into_values().collect()
}

/// Flows that their receivers limit keep their demand, and the rest share what remains.
fn share_sender(sender: &HostLink, demands: &mut [Demand]) {
    let (limited, free): (Vec<usize>, Vec<usize>) = sender
        .flows
        .iter()
        .partition(|&&flow| demands[flow].is_limited_by_receiver);
    let taken: f64 = limited
        .iter()
        .map(|&flow| demands[flow].bits_per_second)
        .sum();
    let spare = (sender.capacity - taken).max(0.0);
    for &flow in &free {
        demands[flow].bits_per_second = spare / free.len() as f64;
    }
}

/// Modest demands are met in full, and the rest share what remains.
fn limit_to_receiver(receiver: &mut HostLink, demands: &mut [Demand]) {
    let size = |flow: usize| demands[flow].bits_per_second;
    receiver.flows.sort_by(|&a, &b| size(a).total_cmp(&size(b)));
    let mut remaining = receiver.capacity;
    for (served, &flow) in receiver.flows.iter().enumerate() {
        let fair_share = remaining / (receiver.flows.len() - served) as f64;
        let demand = &mut demands[flow];
        if demand.bits_per_second > fair_share + ROUNDING_ERROR {
            demand.bits_per_second = fair_share;
            demand.is_limited_by_receiver = true;
        }
        remaining -= demand.bits_per_second;
    }
}

fn have_settled(before: &[Demand], after: &[Demand]) -> bool {
    let mut pairs = before.iter().zip(after);
    pairs.all(|(old, new)| (new.bits_per_second - old.bits_per_second).abs() < SETTLED_CHANGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demands(flows: &[(char, char)]) -> Vec<u64> {
        let rates = natural_demands(flows, |_| Rate::from_bits_per_second(300));
        rates.into_iter().map(Rate::bits_per_second).collect()
    }

    #[test]
    fn a_sender_gives_to_one_flow_what_the_receiver_of_another_cannot_take() {
        let flows = [('a', 'x'), ('b', 'x'), ('c', 'x'), ('a', 'y')];
        assert_eq!(demands(&flows), [100, 100, 100, 200]);
    }

    #[test]
    fn a_receiver_meets_a_modest_demand_in_full() {
        let mut flows = vec![('b', 'x'), ('c', 'x'), ('a', 'x')];
        flows.extend(['p', 'q', 'r', 's'].map(|receiver| ('a', receiver)));
        assert_eq!(demands(&flows), [120, 120, 60, 60, 60, 60, 60]);
    }
}
