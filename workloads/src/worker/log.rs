//! The host's log. It says what those of Hadoop 1.0's task tracker and data node say, and no more: in
//! particular, a shuffle transfer is logged only when it ends.

use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use testbed_units::Bytes;

use crate::job::{Task, TaskKind};
use crate::layout::Block;

pub(super) fn attempt_name(task: Task) -> String {
    let kind = if task.kind == TaskKind::Map { 'm' } else { 'r' };
    format!("attempt_{:04}_{kind}_{:06}_0", task.job + 1, task.index)
}

pub(super) fn task_of_attempt(name: &str) -> Option<Task> {
    let ["attempt", job, kind, index, "0"] = name.split('_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (job, index) = (
        job.parse::<usize>().ok()?.checked_sub(1)?,
        index.parse::<u32>().ok()? as usize,
    );
    Some(if kind == "m" {
        Task::map(job, index)
    } else {
        Task::reduce(job, index)
    })
}

pub(super) struct Log(File);

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().append(true).open(path).map(Self)
    }

    fn info(&self, text: String) -> io::Result<()> {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        (&self.0).write_all(format!("{time} INFO {text}\n").as_bytes())
    }

    pub fn map_done(&self, map: Task, Bytes(bytes): Bytes) -> io::Result<()> {
        let attempt = attempt_name(map);
        self.info(format!("TaskTracker: Task {attempt} is done."))?;
        self.info(format!(
            "TaskTracker: reported output size for {attempt} was {bytes}"
        ))
    }

    pub fn served(
        &self,
        map: Task,
        [from, to]: [SocketAddr; 2],
        Bytes(bytes): Bytes,
        took: Duration,
    ) -> io::Result<()> {
        self.info(format!(
            "TaskTracker.clienttrace: src: {from}, dest: {to}, bytes: {bytes}, op: MAPRED_SHUFFLE, cliID: {}, duration: {}",
            attempt_name(map),
            took.as_nanos(),
        ))
    }

    pub fn receiving(&self, block: Block, [from, to]: [SocketAddr; 2]) -> io::Result<()> {
        self.info(format!(
            "DataNode: Receiving block {} src: /{from} dest: /{to}",
            block_name(block)
        ))
    }

    pub fn received(
        &self,
        block: Block,
        [from, to]: [SocketAddr; 2],
        Bytes(bytes): Bytes,
    ) -> io::Result<()> {
        self.info(format!("DataNode.clienttrace: src: /{from}, dest: /{to}, bytes: {bytes}, op: HDFS_WRITE, blockid: {}", block_name(block)))
    }
}

fn block_name(block: Block) -> String {
    format!("blk_{}_{}", block.task.number(), block.index)
}
