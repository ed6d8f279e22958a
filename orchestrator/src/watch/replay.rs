//! The frames of a saved run. There is one for each sample of the run, and it shows the moment at
//! which its sample ends.

use std::collections::{BTreeSet, HashMap};

use testbed_labfile::{EventAction, Failure, Lab, Link, Queue};
use testbed_results::RunResult;
use testbed_results::tables::{
    DecisionRow, DiskRow, LinkRow, QueueRow, Tables, TaskRow, TransferRow,
};
use testbed_units::Rate;

use super::scene::{
    self, DiskLoad, Frame, ListedFlow, MOST_DECISIONS, MOST_LISTED, Outages, QueueLoad, WireLoad,
};

/// A sample counts as at least this long, since its bytes are divided by its length.
const SHORTEST_SAMPLE_SECONDS: f64 = 1e-6;

pub(super) fn frames(lab: &Lab, result: &RunResult, tables: &Tables) -> Vec<Frame> {
    let mut frames = frames_with_loads(lab, result, tables);
    add_queues(&mut frames, lab, &tables.queues);
    add_phases(&mut frames, &tables.tasks);
    add_transfers(&mut frames, &tables.transfers, &tables.decisions);
    add_decisions(&mut frames, &tables.decisions);
    add_disturbances(&mut frames, result);
    frames
}

/// Frames that show the links, the disks and the verdict, and nothing of the workload yet.
fn frames_with_loads(lab: &Lab, result: &RunResult, tables: &Tables) -> Vec<Frame> {
    let mut links = lab.links.clone();
    let mut events = lab.events.iter().peekable();
    // For each sample in turn, these tables have a row for every wire and for every disk.
    let mut wire_rows = tables.links.iter();
    let mut disk_rows = tables.disks.iter();
    let mut drops_so_far = vec![0; 2 * links.len()];
    let mut partition = Vec::new();
    let mut frames = Vec::new();
    for sample in &tables.machine {
        let mut happened = Vec::new();
        while let Some(event) = events.next_if(|next| next.at.as_secs_f64() <= sample.end_seconds) {
            for &(id, change) in event.action.link_changes(lab).iter() {
                links[id.0] = links[id.0].changed(change);
            }
            if let EventAction::Failure(Failure::Partition(groups)) = &event.action {
                partition.clone_from(groups);
            }
            happened.push(event.action.in_words(lab));
        }
        let length = (sample.end_seconds - sample.start_seconds).max(SHORTEST_SAMPLE_SECONDS);
        let mut wires = Vec::new();
        for (wire, row) in wire_rows.by_ref().take(2 * links.len()).enumerate() {
            follow_saved_limits(&mut links[wire / 2], wire % 2, row);
            let new_drops = row.drops.unwrap_or(0);
            drops_so_far[wire] = new_drops.saturating_add(drops_so_far[wire]);
            wires.push(WireLoad {
                used: row.utilisation,
                bits_per_second: scene::bits_per_second(row.bytes, length),
                queued: row.queued_bytes.unwrap_or_default(),
                new_drops,
                all_drops: drops_so_far[wire],
            });
        }
        let disks = disk_rows.by_ref().take(lab.disks.len());
        frames.push(Frame {
            seconds: sample.end_seconds,
            wires,
            events: happened,
            outages: Outages::of(lab, &links, &partition),
            changed_links: scene::changed_links(&lab.links, &links),
            disks: disks.map(|row| disk_load(row, length)).collect(),
            is_trusted: result.fidelity.is_trusted(),
            fidelity: scene::verdict_in_words(&result.fidelity, "trusted", "untrusted"),
            ..Frame::default()
        });
    }
    frames
}

/// The lab's events do not include what was changed by hand, but the samples do. Those of release
/// 0.1 have no limits.
fn follow_saved_limits(link: &mut Link, end: usize, row: &LinkRow) {
    let Some(is_up) = row.up else { return };
    if is_up != link.is_up() {
        link.enabled = is_up;
        link.stopped = [false; 2];
    }
    if !is_up {
        return;
    }
    link.shapes[end].rate = row.limit_bits_per_second.map(Rate::from_bits_per_second);
    if row.queue_limit_bytes != link.queue(end) {
        link.shapes[end].queue = row.queue_limit_bytes.map(Queue::Bytes);
    }
}

fn disk_load(row: &DiskRow, seconds: f64) -> DiskLoad {
    DiskLoad::new(
        row.utilisation,
        [row.bytes_read, row.bytes_written],
        seconds,
    )
}

/// The position of the first frame at or after this time. It is past the end if there is none.
fn first_frame_from(frames: &[Frame], seconds: f64) -> usize {
    frames.partition_point(|frame| frame.seconds < seconds)
}

fn add_queues(frames: &mut [Frame], lab: &Lab, rows: &[QueueRow]) {
    for row in rows {
        // The table counts links from 1.
        let index = row.link.wrapping_sub(1);
        let position = first_frame_from(frames, row.end_seconds);
        let (Some(link), Some(frame)) = (lab.links.get(index), frames.get_mut(position)) else {
            continue;
        };
        let end = usize::from(lab.name_of(link.ends[0]) != row.from);
        let length = (row.end_seconds - row.start_seconds).max(SHORTEST_SAMPLE_SECONDS);
        frame.queues.push(QueueLoad {
            wire: 2 * index + end,
            queue: row.queue,
            bits_per_second: scene::bits_per_second(row.bytes, length),
            queued: row.queued_bytes,
            drops: row.drops,
        });
    }
}

fn add_phases(frames: &mut [Frame], tasks: &[TaskRow]) {
    // Each frame has a set, so that a task counts once even if it has several rows for a phase.
    let mut running = vec![BTreeSet::new(); frames.len()];
    for task in tasks {
        let start = first_frame_from(frames, task.start_seconds);
        let end = first_frame_from(frames, task.end_seconds);
        for in_frame in running.iter_mut().take(end).skip(start) {
            in_frame.insert((task.kind, task.phase, task.job, task.index));
        }
    }
    for (frame, in_frame) in frames.iter_mut().zip(running) {
        let phases = in_frame.into_iter().map(|(kind, phase, ..)| (kind, phase));
        frame.phases = scene::count_phases(phases);
    }
}

fn add_transfers(frames: &mut [Frame], transfers: &[TransferRow], decisions: &[DecisionRow]) {
    let mut by_hosts: HashMap<_, Vec<&DecisionRow>> = HashMap::new();
    for row in decisions {
        by_hosts
            .entry((&row.source, &row.destination))
            .or_default()
            .push(row);
    }
    for transfer in transfers {
        if transfer.source == transfer.destination {
            continue;
        }
        let first = first_frame_from(frames, transfer.start_seconds);
        let last = first_frame_from(frames, transfer.end_seconds);
        for frame in frames.iter_mut().take(last + 1).skip(first) {
            frame.transfer_count += 1;
            if frame.transfer_count <= MOST_LISTED {
                let of_hosts = by_hosts.get(&(&transfer.source, &transfer.destination));
                let seconds = frame.seconds.min(transfer.end_seconds);
                let way = way_at(seconds, transfer, of_hosts.map_or(&[], Vec::as_slice));
                frame.transfers.push(listed_transfer(transfer, way));
            }
        }
    }
}

/// A path's switches and its links, as the tables have them.
type Way<'a> = (Option<&'a str>, Option<&'a str>);

/// A transfer's own row has only the path on which it ended. `decisions` are those of its hosts.
fn way_at<'a>(seconds: f64, transfer: &'a TransferRow, decisions: &[&'a DecisionRow]) -> Way<'a> {
    let mut in_force: Option<&DecisionRow> = None;
    let mut is_moved_later = false;
    for &row in decisions {
        let is_about_it = row.source_port.is_none_or(|it| it == transfer.source_port)
            && row
                .destination_port
                .is_none_or(|it| it == transfer.destination_port);
        let Some(effective) = row.effective_seconds.filter(|_| is_about_it) else {
            continue;
        };
        if effective > seconds {
            is_moved_later |= effective < transfer.end_seconds;
        } else if row.withdrawn_seconds.is_none_or(|it| it > seconds) {
            in_force = Some(row);
        }
    }
    match in_force {
        _ if !is_moved_later => (transfer.path.as_deref(), transfer.links.as_deref()),
        Some(row) => (Some(&row.path), row.links.as_deref()),
        None => (None, None),
    }
}

fn listed_transfer(transfer: &TransferRow, (path, links): Way) -> ListedFlow {
    let purpose = format!("{:?}", transfer.purpose).to_lowercase();
    let mut remark = format!("{purpose}, {}", transfer.bytes);
    if let Some(detected) = transfer.detected_seconds
        && detected <= transfer.start_seconds
    {
        remark.push_str(", predicted");
    }
    ListedFlow {
        from: transfer.source.clone(),
        to: transfer.destination.clone(),
        via: switch_names(path.unwrap_or_default()),
        links: link_positions(links),
        remark,
    }
}

fn add_decisions(frames: &mut [Frame], decisions: &[DecisionRow]) {
    for decision in decisions {
        if !scene::is_worth_showing(&decision.reason) {
            continue;
        }
        let position = first_frame_from(frames, decision.decided_seconds);
        if let Some(frame) = frames.get_mut(position)
            && frame.decisions.len() < MOST_DECISIONS
        {
            frame.decisions.push(ListedFlow {
                from: decision.source.clone(),
                to: decision.destination.clone(),
                via: switch_names(&decision.path),
                links: link_positions(decision.links.as_deref()),
                remark: scene::remark_on_decision(&decision.reason, decision.queue),
            });
        }
    }
}

fn add_disturbances(frames: &mut [Frame], result: &RunResult) {
    for evidence in &result.fidelity.evidence {
        let position = first_frame_from(frames, evidence.from_seconds);
        if evidence.cause.is_disturbance()
            && let Some(frame) = frames.get_mut(position)
        {
            frame.disturbances.push(evidence.text.clone());
        }
    }
}

/// The tables count links from 1.
fn link_positions(numbers: Option<&str>) -> Vec<usize> {
    let position = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
    let numbers = numbers.unwrap_or_default().split_whitespace();
    numbers.filter_map(position).collect()
}

fn switch_names(path: &str) -> Vec<String> {
    path.split_whitespace().map(String::from).collect()
}
