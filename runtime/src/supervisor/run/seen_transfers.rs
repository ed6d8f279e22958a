//! Turns what agents have seen at the sockets into the transfers of a run.

use std::collections::HashMap;

use testbed_agents::SeenTransfer;
use testbed_labfile::RealLab;
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::work_log::{Purpose, Transfer, WorkLog};

/// Those of the timed part, in the order of their start. Jobs are numbered as they first send, and
/// what belongs to none has the number after theirs.
pub fn of_timed_part(
    mut seen: Vec<SeenTransfer>,
    lab: &RealLab,
    work_log: &WorkLog,
) -> Vec<Transfer> {
    seen.retain(|it| it.ended > work_log.started && it.started < work_log.ended);
    seen.sort_by_key(|it| it.started);
    let addresses = lab.hosts.iter().map(|host| host.ip());
    let hosts: HashMap<_, _> = addresses.zip(lab.host_ids()).collect();

    let mut job_numbers = HashMap::new();
    for job in seen.iter().filter_map(|it| it.job) {
        let next_number = job_numbers.len();
        job_numbers.entry(job).or_insert(next_number);
    }
    let of_no_job = job_numbers.len();

    let mut transfers = Vec::new();
    for SeenTransfer {
        flow,
        job,
        is_replica,
        bytes,
        started,
        ended,
    } in seen
    {
        let ends = (hosts.get(&flow.source), hosts.get(&flow.destination));
        let (Some(&source), Some(&destination)) = ends else {
            continue;
        };
        transfers.push(Transfer {
            purpose: if is_replica {
                Purpose::Replica
            } else {
                Purpose::Shuffle
            },
            task: Task {
                job: job.map_or(of_no_job, |job| job_numbers[&job]),
                kind: TaskKind::Command,
                index: 0,
            },
            source,
            source_port: flow.source_port.unwrap_or_default(),
            destination,
            destination_port: flow.destination_port.unwrap_or_default(),
            bytes,
            started: started.max(work_log.started),
            ended: ended.min(work_log.ended),
            retries: 0,
        });
    }
    transfers
}
