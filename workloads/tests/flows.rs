//! The plan of flows, and the time of one that is alone.

use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate, Seed, Share};
use testbed_workloads::flows::alone::{Wire, time_alone};
use testbed_workloads::flows::{Flows, PlannedFlow, Receivers, Sizes, WarmUp, on_the_wire};

const PAYLOAD: Bytes = Bytes(1448);
const COUNT: usize = 4000;

fn megabits(count: u64) -> Rate {
    Rate::from_bits_per_second(count * 1_000_000)
}

fn counted(sizes: &str, seed: u64) -> Vec<PlannedFlow> {
    let flows = Flows {
        sizes: Sizes::named(sizes).unwrap(),
        size_scale: Share(1.0),
        load: Share(0.6),
        count: COUNT,
        warm_up: WarmUp::Time(Duration::from_secs(30)),
        from: vec![HostId(0), HostId(1), HostId(2)],
        to: vec![HostId(0), HostId(1)],
    };
    let receivers = Receivers {
        rates: vec![megabits(100), megabits(300)],
        payload: PAYLOAD,
    };
    let plan = Vec::from_iter(flows.plan(receivers, Seed(seed)).take(5 * COUNT));
    assert!(plan.is_sorted_by_key(|flow| flow.arrival));
    plan.into_iter().filter(|flow| flow.is_counted).collect()
}

#[test]
fn the_distributions_have_their_published_means() {
    for (name, mean) in [
        ("web-search", 1.7e6),
        ("data-mining", 12.7e6),
        ("hadoop", 120e3),
    ] {
        let found = Sizes::named(name).unwrap().mean();
        assert!((found / mean - 1.0).abs() < 0.01, "{name}: {found}");
    }
}

#[test]
fn the_counted_flows_offer_the_load_after_the_warm_up() {
    for (seed, sizes) in (1..).zip(Sizes::names()) {
        let flows = counted(sizes, seed);
        assert_eq!(flows.len(), COUNT);
        assert!(flows[0].arrival >= Duration::from_secs(30));
        assert!(flows.iter().all(|flow| flow.from != flow.to));
        let bytes = flows.iter().map(|it| on_the_wire(it.size, PAYLOAD)).sum();
        let span = flows[COUNT - 1].arrival - flows[0].arrival;
        let load = megabits(400).time_for(bytes).div_duration_f64(span);
        assert!((load - 0.6).abs() < 0.005, "{sizes}: {load}");
        let to_slow_link = flows.iter().filter(|flow| flow.to == HostId(0)).count();
        assert!((900..1100).contains(&to_slow_link), "{to_slow_link}");
    }
}

/// Of exponential gaps, 1/e are over the mean, and 1/e² over twice the mean.
#[test]
fn the_gaps_are_exponential_and_follow_the_seed() {
    let flows = counted("web-search", 1);
    assert_eq!(flows, counted("web-search", 1));
    assert_ne!(flows, counted("web-search", 2));
    let mean = (flows[COUNT - 1].arrival - flows[0].arrival) / COUNT as u32;
    for times in [1, 2] {
        let gaps = flows.windows(2).map(|two| two[1].arrival - two[0].arrival);
        let share = gaps.filter(|&gap| gap > mean * times).count() as f64 / COUNT as f64;
        assert!((share - (-f64::from(times)).exp()).abs() < 0.02, "{share}");
    }
}

#[test]
fn a_flow_alone_waits_for_its_handshake_and_for_slow_start() {
    let far = Wire {
        rate: None,
        delay: Duration::from_millis(10),
    };
    let millis = |packets| time_alone(&[[far; 2]], PAYLOAD.times(packets), PAYLOAD).as_millis();
    assert_eq!([1, 10, 11, 30, 31].map(millis), [30, 30, 50, 50, 70]);

    let slow = Wire {
        rate: Some(megabits(8)),
        delay: Duration::ZERO,
    };
    let time = time_alone(&[[slow; 2]; 2], PAYLOAD.times(100), PAYLOAD);
    assert_eq!(time.as_micros(), 4 * 74 + 101 * 1514);
}
