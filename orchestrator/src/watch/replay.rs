//! The frames of a saved run.

use std::collections::BTreeSet;

use testbed_labfile::{EventAction, Lab};
use testbed_results::RunResult;
use testbed_results::tables::{MachineRow, Tables};

use super::scene::{self, DiskLoad, Frame, MOST_LISTED, Passage, WireLoad};

fn switches(path: &str) -> Vec<String> {
    path.split_whitespace().map(Into::into).collect()
}

/// One for each sample of the run.
pub(super) fn frames(lab: &Lab, result: &RunResult, tables: &Tables) -> Vec<Frame> {
    let (mut links, mut events) = (lab.links.clone(), lab.events.iter().peekable());
    let (mut wires, mut disks) = (tables.links.iter(), tables.disks.iter());
    let sample = |&MachineRow {
                      start_seconds,
                      end_seconds,
                      ..
                  }| {
        while let Some(event) = events.next_if(|event| event.at.as_secs_f64() <= end_seconds) {
            if let EventAction::Link(changes) = &event.action {
                changes
                    .iter()
                    .for_each(|&(id, change)| links[id.0] = links[id.0].changed(change));
            }
        }
        let length = (end_seconds - start_seconds).max(1e-6);
        let (wires, disks) = (
            wires.by_ref().take(2 * links.len()),
            disks.by_ref().take(lab.disks.len()),
        );
        Frame {
            seconds: end_seconds,
            wires: wires
                .map(|row| {
                    WireLoad::new(
                        row.utilisation,
                        row.bytes,
                        length,
                        row.queued_bytes,
                        row.drops,
                    )
                })
                .collect(),
            links_down: scene::links_down(&links),
            disks: disks
                .map(|row| {
                    DiskLoad::new(row.utilisation, [row.bytes_read, row.bytes_written], length)
                })
                .collect(),
            is_trusted: result.fidelity.is_trusted(),
            fidelity: scene::verdict_in_words(&result.fidelity, ["trusted", "untrusted"]),
            ..Frame::default()
        }
    };
    let mut frames: Vec<_> = tables.machine.iter().map(sample).collect();
    // Each frame shows the moment at which its sample ends.
    let first_after = |seconds: f64| {
        tables
            .machine
            .partition_point(|sample| sample.end_seconds < seconds)
    };

    let mut busy = vec![BTreeSet::new(); frames.len()];
    for task in &tables.tasks {
        for tasks in busy
            .iter_mut()
            .take(first_after(task.end_seconds))
            .skip(first_after(task.start_seconds))
        {
            tasks.insert((task.kind, task.phase, task.job, task.index));
        }
    }
    for (frame, tasks) in frames.iter_mut().zip(busy) {
        frame.phases =
            scene::count_phases(tasks.into_iter().map(|(kind, phase, ..)| (kind, phase)));
    }
    for transfer in tables
        .transfers
        .iter()
        .filter(|transfer| transfer.source != transfer.destination)
    {
        for frame in frames
            .iter_mut()
            .take(first_after(transfer.end_seconds) + 1)
            .skip(first_after(transfer.start_seconds))
        {
            frame.transfer_count += 1;
            let foreseen = if transfer
                .detected_seconds
                .is_some_and(|at| at <= transfer.start_seconds)
            {
                ", predicted"
            } else {
                ""
            };
            frame
                .transfers
                .extend((frame.transfer_count <= MOST_LISTED).then(|| Passage {
                    from: transfer.source.clone(),
                    to: transfer.destination.clone(),
                    switches: switches(transfer.path.as_deref().unwrap_or_default()),
                    remark: format!(
                        "{}, {}{foreseen}",
                        format!("{:?}", transfer.purpose).to_lowercase(),
                        transfer.bytes
                    ),
                }));
        }
    }
    for decision in tables
        .decisions
        .iter()
        .filter(|decision| scene::is_worth_showing(&decision.reason))
    {
        let frame = frames.get_mut(first_after(decision.decided_seconds));
        if let Some(frame) = frame.filter(|frame| frame.decisions.len() < MOST_LISTED) {
            let (from, to) = (decision.source.clone(), decision.destination.clone());
            frame.decisions.push(Passage {
                from,
                to,
                switches: switches(&decision.path),
                remark: decision.reason.clone(),
            });
        }
    }
    frames
}
