//! What the schedule does under the fair scheduler and the network-aware placement of reducers.

mod common;

use std::collections::BTreeSet;
use std::time::Duration;

use testbed_units::{Bytes, HostId, Rate};
use testbed_workloads::ExitRates;
use testbed_workloads::engine::{Engine, ReducerPlacement, Scheduler};
use testbed_workloads::job::{Job, Task, TaskKind};
use testbed_workloads::layout::Layout;
use testbed_workloads::schedule::{Dispatch, Schedule};

const MB: u64 = 1_000_000;
const HOSTS: usize = 8;
const HOST_RATE: Option<Rate> = Some(Rate::from_bytes_per_second(4 * MB));
const RACK_RATE: Option<Rate> = Some(Rate::from_bytes_per_second(2 * MB));
const LATER: Duration = Duration::from_secs(1);

const FAIR: Engine = Engine {
    scheduler: Scheduler::Fair,
    ..Engine::LEAN
};
const NETWORK_AWARE: Engine = Engine {
    reducer_placement: ReducerPlacement::NetworkAware,
    ..Engine::LEAN
};

/// A sort with a map for each megabyte.
fn sort(megabytes: u64, reducers: usize) -> Job {
    Job::sort(Bytes(megabytes * MB), Bytes(MB), reducers)
}

fn with_input_on(hosts: &[usize], job: Job) -> Job {
    let input_hosts = hosts.iter().copied().map(HostId).collect();
    Job { input_hosts, ..job }
}

fn later(job: Job) -> Job {
    let arrival = LATER;
    Job { arrival, ..job }
}

/// Racks of two hosts, oversubscribed four to one.
fn on_racks(jobs: &[Job], engine: Engine) -> Layout {
    let mut layout = common::layout(jobs[0].clone(), engine, HOSTS);
    layout.jobs = jobs.into();
    let rates = ExitRates {
        host: HOST_RATE,
        rack: RACK_RATE,
        pod: None,
    };
    layout.cluster.exit_rates = vec![rates; HOSTS];
    layout
}

#[derive(Clone, Copy, Debug)]
struct Started {
    task: Task,
    host: HostId,
}

fn step(schedule: &mut Schedule, now: Duration) -> Vec<Started> {
    let mut started = Vec::new();
    for dispatch in schedule.step(now) {
        if let Dispatch::Start { attempt, host, .. } = dispatch {
            let task = attempt.task;
            started.push(Started { task, host });
        }
    }
    started
}

/// Ends every map as soon as it starts, and returns the reducers that start meanwhile.
fn run_maps(schedule: &mut Schedule, now: Duration) -> Vec<Started> {
    let mut reducers = Vec::new();
    loop {
        let started = step(schedule, now);
        if started.is_empty() {
            return reducers;
        }
        for start in started {
            if start.task.kind == TaskKind::Map {
                schedule.on_done(start.task, start.host);
            } else {
                reducers.push(start);
            }
        }
    }
}

fn hosts_of(started: &[Started]) -> Vec<usize> {
    started.iter().map(|start| start.host.0).collect()
}

#[test]
fn a_free_map_slot_goes_to_the_job_with_the_fewest_running_maps() {
    for (engine, next_job) in [(Engine::LEAN, 0), (FAIR, 1)] {
        let layout = on_racks(&[sort(100, 0), later(sort(16, 0))], engine);
        let mut schedule = Schedule::new(&layout);
        let first = step(&mut schedule, Duration::ZERO)[0];
        assert!(step(&mut schedule, LATER).is_empty());
        schedule.on_done(first.task, first.host);
        assert_eq!(step(&mut schedule, LATER)[0].task.job, next_job);
    }
}

#[test]
fn under_the_fair_scheduler_a_large_job_leaves_reduce_slots_for_a_later_one() {
    for (engine, large, small) in [(Engine::LEAN, 16, 0), (FAIR, 8, 4)] {
        let layout = on_racks(&[sort(100, 32), later(sort(4, 4))], engine);
        let mut schedule = Schedule::new(&layout);
        assert_eq!(run_maps(&mut schedule, Duration::ZERO).len(), large);
        assert_eq!(run_maps(&mut schedule, LATER).len(), small);
    }
}

#[test]
fn a_hosts_only_reduce_slot_goes_to_the_job_with_the_fewest_running_reducers() {
    let engine = Engine {
        reduce_slots: 1,
        ..FAIR
    };
    let layout = on_racks(&[sort(100, 32), later(sort(8, 8))], engine);
    let mut schedule = Schedule::new(&layout);
    let first = run_maps(&mut schedule, Duration::ZERO)[0];
    assert!(run_maps(&mut schedule, LATER).is_empty());
    schedule.on_done(first.task, first.host);
    assert_eq!(step(&mut schedule, LATER)[0].task.job, 1);
}

#[test]
fn the_reducers_of_small_jobs_spread_over_the_hosts() {
    // Even placement spreads them by chance, and so needs more jobs.
    for (engine, jobs) in [(FAIR, 8 * HOSTS), (NETWORK_AWARE, HOSTS)] {
        let layout = on_racks(&vec![sort(8, 1); jobs], engine);
        let reducers = run_maps(&mut Schedule::new(&layout), Duration::ZERO);
        let hosts = BTreeSet::from_iter(hosts_of(&reducers));
        assert_eq!(hosts.len(), HOSTS, "{reducers:?}");
    }
}

#[test]
fn network_aware_reducers_go_to_their_input_as_far_as_there_are_slots() {
    let layout = on_racks(&[with_input_on(&[4, 5], sort(16, 5))], NETWORK_AWARE);
    let reducers = run_maps(&mut Schedule::new(&layout), Duration::ZERO);
    assert_eq!(reducers.len(), 5);
    let beside_input = reducers.iter().filter(|start| start.host.0 / 2 == 2);
    assert_eq!(beside_input.count(), 4);

    // The check of the disks' room expects them there too.
    let footprints = layout.footprints();
    let used_hosts = footprints.iter().filter(|host| host.files > 0);
    assert_eq!(used_hosts.count(), 3);
}

#[test]
fn a_network_aware_reducer_avoids_a_rack_only_while_that_has_much_to_fetch() {
    // Host 0 has the most of either job's input, and so is the best place in an idle network.
    let job = sort(9, 1);
    let second_job = later(with_input_on(&[0, 0, 1, 2, 3, 4, 5, 6, 7], job.clone()));
    let layout = on_racks(&[job, second_job], NETWORK_AWARE);
    for (segments_fetched, shares_rack) in [(0, false), (9, true)] {
        let mut schedule = Schedule::new(&layout);
        let first = run_maps(&mut schedule, Duration::ZERO)[0];
        for map in 0..segments_fetched {
            schedule.on_segment_fetched(first.task, first.host, Task::map(0, map));
        }
        let second = run_maps(&mut schedule, LATER)[0];
        assert_eq!(first.host.0 / 2 == second.host.0 / 2, shares_rack);
    }
}

/// Steps through the first heartbeats, in which no task ends. Returns when each map started, and
/// whether it reads from another host.
fn first_maps(layout: &Layout) -> Vec<(Duration, bool)> {
    let mut schedule = Schedule::new(layout);
    let mut maps = Vec::new();
    while let Some(now) = schedule.next_step()
        && now < Duration::from_secs(20)
    {
        for dispatch in schedule.step(now) {
            if let Dispatch::Start { host, source, .. } = dispatch {
                maps.push((now, host != source));
            }
        }
    }
    maps
}

#[test]
fn delay_scheduling_keeps_maps_beside_their_splits() {
    for (delay_scheduling, has_remote_maps) in [(false, true), (true, false)] {
        let engine = Engine {
            delay_scheduling,
            input_copies: 1,
            ..Engine::HADOOP3
        };
        let maps = first_maps(&on_racks(&[sort(8, 0)], engine));
        assert_eq!(maps.len(), 8);
        assert_eq!(
            maps.iter().any(|&(_, is_remote)| is_remote),
            has_remote_maps
        );
    }
}

#[test]
fn a_map_waits_only_one_round_of_heartbeats_for_a_host_that_is_full() {
    let engine = Engine {
        input_copies: 1,
        ..Engine::HADOOP3
    };
    let maps = first_maps(&on_racks(&[with_input_on(&[0], sort(3, 0))], engine));
    let (last_local, _) = maps[1];
    let (started, is_remote) = maps[2];
    let waited = started - last_local;
    assert!(is_remote && (engine.heartbeat..2 * engine.heartbeat).contains(&waited));
}
