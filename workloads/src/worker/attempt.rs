//! Hadoop's names for tasks, such as `attempt_0001_m_000007_0`. The log and the requests between
//! workers use them.

use crate::job::{Task, TaskKind};

/// The name has the job's number, which counts from 1, the task's kind and index, and the number of
/// the attempt. That is always 0, because no task is tried twice.
pub(super) fn attempt_name(task: Task) -> String {
    let kind = if task.kind == TaskKind::Map { 'm' } else { 'r' };
    format!("attempt_{:04}_{kind}_{:06}_0", task.job + 1, task.index)
}

pub(super) fn task_of_attempt(name: &str) -> Option<Task> {
    let parts: Vec<_> = name.split('_').collect();
    let ["attempt", job_number, kind, index, "0"] = parts[..] else {
        return None;
    };
    let job = job_number.parse::<usize>().ok()?.checked_sub(1)?;
    let index = index.parse::<u32>().ok()? as usize;
    if kind == "m" {
        Some(Task::map(job, index))
    } else {
        Some(Task::reduce(job, index))
    }
}
