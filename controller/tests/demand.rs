//! The natural demand of flows.

use testbed_controller::policy::demand::natural_demands;
use testbed_units::{Rate, Seed};

#[test]
fn natural_demand_matches_the_worked_example_of_hedera() {
    let flows = [
        (0, 1),
        (0, 2),
        (0, 3),
        (1, 0),
        (1, 0),
        (1, 2),
        (2, 0),
        (2, 3),
        (3, 1),
        (3, 1),
    ];
    let demands = natural_demands(&flows, |_| Rate::from_bits_per_second(3_000_000));
    let thirds: Vec<_> = demands
        .iter()
        .map(|rate| rate.bits_per_second() as f64 / 1e6)
        .collect();
    assert_eq!(thirds, [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0]);
}

#[test]
fn natural_demand_never_overfills_a_host() {
    const HOSTS: usize = 8;
    const MAX_FLOWS: usize = 40;
    let mut rng = Seed(5).rng();
    let rate = |host: usize| Rate::from_bits_per_second(1_000_000 * (host as u64 % 3 + 1));
    for _ in 0..300 {
        let mut flows = Vec::new();
        for _ in 0..rng.below(MAX_FLOWS) {
            flows.push((rng.below(HOSTS), rng.below(HOSTS)));
        }
        let mut sent = [0; HOSTS];
        let mut received = [0; HOSTS];
        for (&(from, to), demand) in flows.iter().zip(natural_demands(&flows, rate)) {
            assert!(demand.bits_per_second() > 0);
            sent[from] += demand.bits_per_second();
            received[to] += demand.bits_per_second();
        }
        for host in 0..HOSTS {
            // Each flow's demand is rounded to a whole bit a second.
            let limit = rate(host).bits_per_second() + MAX_FLOWS as u64;
            assert!(sent[host] <= limit);
            assert!(received[host] <= limit);
        }
    }
}
