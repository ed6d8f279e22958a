//! Turns a snapshot of a running lab into a frame.

use std::iter::zip;

use testbed_controller::Placement;
use testbed_labfile::{Lab, Link};
use testbed_results::fidelity::intervals::Interval;
use testbed_results::fidelity::{self, CpuUse};
use testbed_runtime::recording::{Leg, SeenFlow, Snapshot};
use testbed_units::{HostId, Rate};
use testbed_workloads::work_log::WorkLog;

use crate::experiment::path_names::PathNames;
use crate::watch::scene::{
    self, DiskLoad, Frame, ListedFlow, MOST_DECISIONS, MOST_LISTED, Outages, QueueLoad, WireLoad,
};

/// The loads are those of the last of `intervals`, which ends at the snapshot. The verdict is on
/// all of them. There is no frame without an interval.
pub(super) fn of_snapshot(
    lab: &Lab,
    links_in_scene: &[Link],
    snapshot: &Snapshot,
    intervals: &[Interval],
) -> Option<Frame> {
    let last = intervals.last()?;
    let length = lab.speed.emulated_time(last.length).as_secs_f64();
    let now = snapshot.sample.at;
    let clock_started = snapshot.job_started.unwrap_or(snapshot.lab_started);

    let work_log = WorkLog {
        started: intervals[0].from,
        ended: now,
        ..WorkLog::default()
    };
    let verdict = fidelity::judge_machine(lab, &work_log, &CpuUse::default(), intervals);
    let is_idle = snapshot.phases.is_empty()
        && last.wires.iter().all(|wire| wire.sent.0 == 0)
        && last.uses().all(|used| used == 0.0);
    let fidelity = if is_idle {
        "idle".into()
    } else {
        scene::verdict_in_words(&verdict, "keeping up", "falling behind")
    };

    let names = PathNames::of(lab);
    let wires = zip(&last.wires, &snapshot.sample.wires).map(|(wire, counters)| WireLoad {
        used: wire.used,
        bits_per_second: scene::bits_per_second(wire.sent, length),
        queued: wire.queued.unwrap_or_default(),
        new_drops: wire.drops.unwrap_or(0),
        all_drops: counters.drops.unwrap_or(0),
    });
    let disks = last
        .disks
        .iter()
        .map(|disk| DiskLoad::new(disk.used, disk.moved, length));
    let phases = snapshot
        .phases
        .iter()
        .map(|&(task, phase)| (task.kind, phase));
    let transfers = snapshot
        .flows
        .iter()
        .filter_map(|flow| listed_transfer(lab, &names, flow, length));
    let decisions = snapshot
        .placements
        .iter()
        .filter(|placement| scene::is_worth_showing(&placement.reason))
        .map(|placement| listed_decision(&names, placement));
    let time = lab.speed.emulated_time(now.since(clock_started));
    let mut events = Vec::new();
    for event in lab.events.iter().filter(|_| snapshot.job_started.is_some()) {
        let is_new = intervals.len() == 1 || event.at.as_secs_f64() + length > time.as_secs_f64();
        if event.at <= time && is_new {
            events.push(event.action.in_words(lab));
        }
    }
    Some(Frame {
        seconds: time.as_secs_f64(),
        events,
        outages: Outages::of(lab, &lab.links, &snapshot.partition),
        wires: wires.collect(),
        queues: queue_loads(last, length),
        changed_links: scene::changed_links(links_in_scene, &lab.links),
        disks: disks.collect(),
        phases: scene::count_phases(phases),
        transfers: transfers.take(MOST_LISTED).collect(),
        transfer_count: snapshot.flows.len(),
        decisions: decisions.take(MOST_DECISIONS).collect(),
        disturbances: snapshot.failures_by_hand.clone(),
        is_trusted: is_idle || verdict.is_trusted(),
        fidelity,
    })
}

fn queue_loads(interval: &Interval, seconds: f64) -> Vec<QueueLoad> {
    let mut loads = Vec::new();
    for (wire, wire_use) in interval.wires.iter().enumerate() {
        for used in &wire_use.queues {
            loads.push(QueueLoad {
                wire,
                queue: used.queue,
                bits_per_second: scene::bits_per_second(used.sent, seconds),
                queued: used.queued,
                drops: used.drops,
            });
        }
    }
    loads
}

fn listed_transfer(
    lab: &Lab,
    names: &PathNames,
    flow: &SeenFlow,
    seconds: f64,
) -> Option<ListedFlow> {
    let name_of = |host: HostId| lab.hosts[host.0].name.clone();
    let mut via = Vec::new();
    let mut links = Vec::new();
    for Leg { from, to, path } in &flow.legs {
        let switches = names.switches(path);
        if switches.is_empty() {
            links.extend(names.direct_link(*from, *to));
        }
        links.extend(names.links(Some(*from), path));
        via.extend(switches);
        via.push(name_of(*to));
    }
    let rate = Rate::from_bits_per_second(scene::bits_per_second(flow.bytes, seconds));
    Some(ListedFlow {
        from: name_of(flow.legs.first()?.from),
        to: via.pop()?,
        via,
        links: links.iter().map(|link| link.0).collect(),
        remark: format!("{rate} sent"),
    })
}

fn listed_decision(names: &PathNames, placement: &Placement) -> ListedFlow {
    let Placement { flow, path, .. } = placement;
    let links = names.links(names.host_with(flow.source), path);
    ListedFlow {
        from: names.host_name(flow.source),
        to: names.host_name(flow.destination),
        via: names.switches(path),
        links: links.iter().map(|link| link.0).collect(),
        remark: scene::remark_on_decision(&placement.reason, placement.queue),
    }
}
