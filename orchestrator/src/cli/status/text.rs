//! What `status` prints for a person.

use testbed_labfile::mechanisms::{DatapathKind, Mechanisms};
use testbed_labfile::{DiskId, Failure, Queues, RealLab, SwitchKind};
use testbed_runtime::protocol::{Counters, Description, QueueCounters};
use testbed_units::{QueueId, Rate};

use super::json::{shape_in_kernel, users_of};
use crate::cli::output::{cell, table};
use crate::cli::words::{self, counted};

pub fn status(description: &Description, pid: i32, counters: &Counters) -> String {
    let lab = &description.lab;
    let mechanisms = &description.mechanisms;
    let mut text = format!(
        "{}: {}; {}; up {} s; supervisor {pid}\n",
        lab.name,
        words::inventory(lab),
        words::control(description),
        description.age.as_secs()
    );
    text += &format!(
        "switches: {}, {}, {} lost by the emulation\n",
        counted(counters.rules, "rule"),
        forwarding(mechanisms, counters),
        counted(counters.frames_lost as usize, "frame")
    );
    if let Some(mechanism) = &mechanisms.delay {
        text += &format!("delay and loss: {mechanism}\n");
    }
    for host in &description.crashed {
        text += &format!("{} is down\n", lab.hosts[host.0].name);
    }
    if !description.partition.is_empty() {
        text += &Failure::Partition(description.partition.clone()).in_words(lab);
        text += "\n";
    }
    for note in &description.notes {
        text += &format!("note: {note}\n");
    }

    for (wire, counted) in counters.links.iter().flatten().enumerate() {
        if let Some(alteration) = &counted.alteration {
            let change = alteration.change.in_words();
            text += &format!("note: the link {} {change}\n", lab.wire_name(wire));
        }
    }

    text += "\n";
    text += &link_table(lab, counters);
    if let Some(queues) = lab.queues_in_use() {
        text += "\n";
        text += &queue_table(lab, queues, counters);
    }
    if let Some(mechanism) = &mechanisms.disks {
        text += "\n";
        text += &disk_table(lab, mechanism);
    }
    if !description.services.is_empty() {
        text += "\n";
        text += &service_table(description);
    }
    text
}

fn service_table(description: &Description) -> String {
    let rows = description.services.iter().map(|service| {
        let state = match service.exit_code {
            Some(code) => format!("ENDED with code {code}"),
            None => service.mode.name().into(),
        };
        vec![
            service.name.clone(),
            description.lab.hosts[service.host.0].name.clone(),
            state,
            format!("{:.1} s", service.ready_after.as_secs_f64()),
            service.log.display().to_string(),
        ]
    });
    table(&["service", "host", "state", ">ready after", "log"], rows)
}

fn forwarding(mechanisms: &Mechanisms, counters: &Counters) -> String {
    match (mechanisms.switch, mechanisms.datapath) {
        (_, DatapathKind::Ebpf) => {
            let flows = counted(counters.cached_flows.unwrap_or(0), "flow");
            format!("{flows} in the eBPF cache")
        }
        (_, DatapathKind::Kernel) => "Open vSwitch in the kernel".into(),
        (SwitchKind::Ovs, _) => "Open vSwitch in userspace".into(),
        (SwitchKind::Builtin, _) => "forwarding in userspace".into(),
    }
}

fn link_table(lab: &RealLab, counters: &Counters) -> String {
    let mut rows = Vec::new();
    for (link, both_ways) in lab.links.iter().zip(&counters.links) {
        let is_up = link.is_up() && !both_ways[0].is_cut;
        let state = if is_up { "up" } else { "DOWN" };
        for (end, counted) in both_ways.iter().enumerate() {
            let (shape, queue) = shape_in_kernel(link, end, counted);
            rows.push(vec![
                lab.name_of(link.ends[end]).into(),
                lab.name_of(link.ends[1 - end]).into(),
                state.into(),
                shape.to_string(),
                cell(queue),
                cell(counted.queued),
                counted.sent.to_string(),
                cell(counted.drops),
            ]);
        }
    }
    let headings = [
        "from", "to", "state", "shape", ">queue", ">queued", ">sent", ">drops",
    ];
    table(&headings, rows)
}

/// Lists the priority queues that have been used, since most of them never are.
fn queue_table(lab: &RealLab, queues: Queues, counters: &Counters) -> String {
    let mut rows = Vec::new();
    for (wire, counted) in counters.links.iter().flatten().enumerate() {
        let [from, to] = lab.wire_ends(wire).map(|node| lab.name_of(node));
        for (number, queue) in counted.queues.iter().enumerate() {
            if *queue == QueueCounters::default() {
                continue;
            }
            rows.push(vec![
                from.into(),
                to.into(),
                number.to_string(),
                queues.min_shares[number].to_string(),
                queue.queued.to_string(),
                queue.sent.to_string(),
                queue.drops.to_string(),
            ]);
        }
    }
    let introduction = format!(
        "Each link with a rate has {} priority queues.",
        QueueId::COUNT
    );
    if rows.is_empty() {
        return format!("{introduction} None has been used yet.\n");
    }
    let headings = [
        "from",
        "to",
        ">queue",
        ">guarantee",
        ">queued",
        ">sent",
        ">drops",
    ];
    format!(
        "{introduction} These have been used:\n{}",
        table(&headings, rows)
    )
}

fn disk_table(lab: &RealLab, mechanism: &str) -> String {
    let rows = lab.disks.iter().enumerate().map(|(index, disk)| {
        vec![
            disk.name.clone(),
            cell(disk.performance.read.map(Rate::format_as_bytes)),
            cell(disk.performance.write.map(Rate::format_as_bytes)),
            disk.size.to_string(),
            mechanism.into(),
            users_of(lab, DiskId(index)).join(" "),
        ]
    });
    let headings = ["disk", ">read", ">write", ">size", "limit", "hosts"];
    table(&headings, rows)
}
