mod common;

use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate, Seed};
use testbed_workloads::engine::{Compute, Engine};
use testbed_workloads::job::Job;
use testbed_workloads::model::bound::{Division, lower_bound};
use testbed_workloads::model::fluid::{Flow, Fluid};
use testbed_workloads::model::interference::MapCosts;
use testbed_workloads::model::{Hardware, Router, Wire, simulate};
use testbed_workloads::storage::Performance;

use common::layout;

const MB: u64 = 1_000_000;
const FREE: Compute = Compute {
    map: None,
    sort: None,
    spill: None,
    merge: None,
    reduce: None,
};

fn rate(megabytes: u64) -> Option<Rate> {
    Some(Rate::from_bytes_per_second(megabytes * MB))
}

/// Hosts on one switch, with links of 10 MB/s and one disk for all.
struct Star;

impl Router for Star {
    fn route(&mut self, from: HostId, to: HostId, _: &dyn Fn(Wire) -> usize) -> Vec<Wire> {
        vec![Wire(2 * from.0), Wire(2 * to.0 + 1)]
    }
}

fn star(hosts: usize, disk: Performance) -> (Hardware, [Division; 1]) {
    let hardware = Hardware {
        wires: vec![rate(10); 2 * hosts],
        disks: vec![disk],
        disk_of: vec![Some(0); hosts],
    };
    (
        hardware,
        [Division {
            part_of: (0..hosts).collect(),
            capacity: vec![[rate(10); 2]; hosts],
        }],
    )
}

#[test]
fn rates_are_max_min_fair() {
    let mut rng = Seed(9).rng();
    for _ in 0..300 {
        let mut use_of =
            |resource| (rng.below(3) == 0).then(|| (resource, 1.0 + rng.below(4) as f64));
        let flows: Vec<Vec<_>> = (0..12)
            .map(|_| (0..6).filter_map(&mut use_of).collect())
            .collect();
        let (mut fluid, least_costs) = (Fluid::new(vec![0.0; 6]), [0.5, 2.0, 30.0].repeat(4));
        for (uses, &least_cost) in flows.iter().cloned().zip(&least_costs) {
            fluid.add(Flow {
                tag: (),
                bytes: 1.0,
                least_cost,
                uses,
            });
        }
        let rates = fluid.rates();
        let users = |resource| {
            flows.iter().zip(&rates).flat_map(move |(uses, rate)| {
                uses.iter()
                    .filter(move |it| it.0 == resource)
                    .map(move |it| (it.1, *rate))
            })
        };
        let load = |resource| users(resource).map(|(cost, rate)| cost * rate).sum::<f64>();
        assert!((0..6).all(|resource| load(resource) < 1.0 + 1e-9));
        for ((uses, rate), least_cost) in flows.iter().zip(&rates).zip(least_costs) {
            let is_bottleneck = |&(resource, _): &(usize, f64)| {
                load(resource) > 1.0 - 1e-9 && users(resource).all(|other| other.1 < rate + 1e-9)
            };
            assert!((rate * least_cost - 1.0).abs() < 1e-9 || uses.iter().any(is_bottleneck));
        }
    }
}

#[test]
fn a_job_that_can_be_worked_out_by_hand() {
    let disk = Performance {
        read: rate(200),
        write: rate(100),
        ..Performance::default()
    };
    let (hardware, divisions) = star(2, disk);
    let layout = layout(
        Job::sort(Bytes(100 * MB), Bytes(50 * MB), 2),
        Engine {
            compute: FREE,
            ..Engine::LEAN
        },
        2,
    );
    // Reading takes 0.5 s and spilling 1 s; 25 MB cross each link in 2.5 s; the output takes 1 s.
    let times = simulate(&layout, &hardware, &mut Star);
    assert!(
        (times.map_stage.as_secs_f64() - 1.5).abs() < 1e-6
            && (times.whole.as_secs_f64() - 5.0).abs() < 1e-6,
        "{times:?}"
    );
    assert_eq!(
        lower_bound(&layout, &hardware, &divisions)
            .shuffle
            .as_millis(),
        2500
    );
}

#[test]
fn no_simulated_job_beats_the_bound() {
    let mut rng = Seed(4).rng();
    for _ in 0..150 {
        let hosts = 2 + rng.below(7);
        let disk = Performance {
            read: rate(20 + rng.below(400) as u64),
            write: rate(100),
            contended: rng.below(2) == 0,
            ..Performance::default()
        };
        let engine = Engine {
            remote_reads: false,
            input_copies: 1,
            ..*rng.pick(&[Engine::LEAN, Engine::HADOOP1])
        };
        let mut job = |arrival| Job {
            arrival: Duration::from_secs(arrival),
            map_output: Bytes(rng.below(600) as u64 * MB),
            replication: 1 + rng.below(2),
            skew: rng.fraction(),
            ..Job::sort(
                Bytes((1 + rng.below(400) as u64) * MB),
                Bytes(30 * MB),
                rng.below(20),
            )
        };
        let mut layout = layout(job(0), engine, hosts);
        layout.jobs.push(job(5));
        let (hardware, divisions) = star(hosts, disk);
        let (whole, bound) = (
            simulate(&layout, &hardware, &mut Star).whole,
            lower_bound(&layout, &hardware, &divisions).whole,
        );
        assert!(
            bound.as_secs_f64() <= whole.as_secs_f64() * 1.0001,
            "{whole:?} < {bound:?}: {layout:#?}"
        );
    }
}

#[test]
fn groots_equations_round_twice_and_charge_every_slot() {
    let disk = Performance {
        read: rate(370),
        write: rate(150),
        startup: Duration::from_millis(100),
        ..Performance::default()
    };
    let costs = MapCosts::configured(
        &Job::sort(Bytes(8192 * MB), Bytes(256 * MB), 1),
        &Engine::HADOOP1,
        &disk,
    );
    let stage = |map_slots, out_of_band, streams| {
        costs
            .map_stage(
                32,
                &Engine {
                    map_slots,
                    out_of_band,
                    ..Engine::HADOOP1
                },
                &disk,
                streams,
            )
            .as_secs()
    };
    // Alone: 3.2 + 0.1 + 1.28 + 2 × 3.66 = 11.9 s, so 1 + 12. With 8: 5.54 + 0.8 + 1.28 + 2 × 13.65 = 34.9, so 1 + 36.
    assert_eq!(
        [
            stage(1, true, 1),
            stage(1, false, 1),
            stage(8, true, 8),
            stage(8, false, 8)
        ],
        [32 * 13, 32 * 15, 4 * 37, 4 * 39]
    );
    assert_eq!(stage(7, true, 1), 5 * 13);
}
