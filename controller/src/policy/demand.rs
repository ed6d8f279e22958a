//! Natural demand (Al-Fares et al., Hedera, NSDI 2010): the max-min fair rate that each flow would
//! get if only its two hosts' links limited it.

use std::collections::BTreeMap;

use testbed_units::Rate;

/// Each round settles at least one receiver. Real inputs need a few; this only bounds strange ones.
const MAX_ROUNDS: usize = 100;

/// The demand of each (sender, receiver) in `flows`, given the rate of each host's link.
pub fn natural_demands<H: Copy + Ord>(flows: &[(H, H)], rate: impl Fn(H) -> Rate) -> Vec<Rate> {
    let group_by = |host_of: fn(&(H, H)) -> H| {
        let mut groups: BTreeMap<H, Vec<usize>> = BTreeMap::new();
        (0..flows.len())
            .for_each(|flow| groups.entry(host_of(&flows[flow])).or_default().push(flow));
        let with_capacity = |(host, flows)| (rate(host).bits_per_second() as f64, flows);
        groups.into_iter().map(with_capacity).collect::<Vec<_>>()
    };
    let (senders, mut receivers) = (group_by(|flow| flow.0), group_by(|flow| flow.1));
    let (mut demands, mut frozen) = (vec![0.0; flows.len()], vec![false; flows.len()]);

    for _ in 0..MAX_ROUNDS {
        let before = demands.clone();
        for (capacity, own) in &senders {
            let (fixed, free): (Vec<usize>, Vec<_>) = own.iter().partition(|&&flow| frozen[flow]);
            let spare = capacity - fixed.iter().map(|&flow| demands[flow]).sum::<f64>();
            free.iter()
                .for_each(|&flow| demands[flow] = spare.max(0.0) / free.len() as f64);
        }
        for (capacity, own) in &mut receivers {
            // Modest offers are met in full, and the rest share what remains.
            own.sort_by(|&a, &b| demands[a].total_cmp(&demands[b]));
            let mut remaining = *capacity;
            for (served, &flow) in own.iter().enumerate() {
                let level = remaining / (own.len() - served) as f64;
                if demands[flow] > level + 1e-3 {
                    (demands[flow], frozen[flow]) = (level, true);
                }
                remaining -= demands[flow];
            }
        }
        if demands
            .iter()
            .zip(&before)
            .all(|(now, then)| (now - then).abs() < 1.0)
        {
            break;
        }
    }
    demands
        .into_iter()
        .map(|bits| Rate::from_bits_per_second(bits.round() as u64))
        .collect()
}
