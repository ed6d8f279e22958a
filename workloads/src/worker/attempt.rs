//! Hadoop's names for attempts, such as `attempt_0001_m_000007_0`. The log and the requests between
//! workers use them.

use crate::job::{Attempt, Task, TaskKind};

/// The name has the job's number, which counts from 1, the task's kind and index, and the number of
/// the attempt.
pub(super) fn attempt_name(Attempt { task, number }: Attempt) -> String {
    let kind = if task.kind == TaskKind::Map { 'm' } else { 'r' };
    let job = task.job + 1;
    format!("attempt_{job:04}_{kind}_{:06}_{number}", task.index)
}

pub(super) fn attempt_named(name: &str) -> Option<Attempt> {
    let parts: Vec<_> = name.split('_').collect();
    let ["attempt", job_number, kind, index, number] = parts[..] else {
        return None;
    };
    let job = job_number.parse::<usize>().ok()?.checked_sub(1)?;
    let index = index.parse::<u32>().ok()? as usize;
    let task = if kind == "m" {
        Task::map(job, index)
    } else {
        Task::reduce(job, index)
    };
    let number = number.parse().ok()?;
    Some(Attempt { task, number })
}
