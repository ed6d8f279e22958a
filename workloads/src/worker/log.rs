//! The host's log. It says what the logs of Hadoop 1.0's task tracker and data node say, and what
//! its job tracker says of failed attempts. A shuffle transfer is logged only when it ends.

use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use testbed_units::Bytes;

use super::attempt::attempt_name;
use crate::block_list::WrittenBlock;
use crate::job::Attempt;

/// The ends of a connection, in the direction in which its data flows.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub from: SocketAddr,
    pub to: SocketAddr,
}

pub(super) struct Log {
    file: File,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).open(path)?;
        Ok(Self { file })
    }

    pub fn map_done(&self, map: Attempt, Bytes(bytes): Bytes) -> io::Result<()> {
        let attempt = attempt_name(map);
        self.info(format!("TaskTracker: Task {attempt} is done."))?;
        self.info(format!(
            "TaskTracker: reported output size for {attempt} was {bytes}"
        ))
    }

    /// Tells of an attempt, on any host, that is not its task's first.
    pub fn new_attempt(&self, attempt: Attempt) -> io::Result<()> {
        let attempt = attempt_name(attempt);
        self.info(format!("JobTracker: Adding task {attempt}"))
    }

    /// Tells of an attempt on any host.
    pub fn killed(&self, attempt: Attempt) -> io::Result<()> {
        let attempt = attempt_name(attempt);
        self.info(format!("JobTracker: Removing task {attempt}"))
    }

    pub fn served_map_output(
        &self,
        map: Attempt,
        Ends { from, to }: Ends,
        Bytes(bytes): Bytes,
        took: Duration,
    ) -> io::Result<()> {
        let attempt = attempt_name(map);
        let nanoseconds = took.as_nanos();
        self.info(format!(
            "TaskTracker.clienttrace: src: {from}, dest: {to}, bytes: {bytes}, \
             op: MAPRED_SHUFFLE, cliID: {attempt}, duration: {nanoseconds}"
        ))
    }

    pub fn receiving_block(&self, block: WrittenBlock, Ends { from, to }: Ends) -> io::Result<()> {
        let name = block_name(block);
        self.info(format!(
            "DataNode: Receiving block {name} src: /{from} dest: /{to}"
        ))
    }

    pub fn received_block(
        &self,
        block: WrittenBlock,
        Ends { from, to }: Ends,
        Bytes(bytes): Bytes,
    ) -> io::Result<()> {
        let name = block_name(block);
        self.info(format!(
            "DataNode.clienttrace: src: /{from}, dest: /{to}, bytes: {bytes}, \
             op: HDFS_WRITE, blockid: {name}"
        ))
    }

    pub fn dropped_block(&self, block: WrittenBlock, Ends { from, to }: Ends) -> io::Result<()> {
        let name = block_name(block);
        self.info(format!(
            "DataNode: Exception in receiveBlock for block {name} src: /{from} dest: /{to}"
        ))
    }

    /// Each line goes out in one write, so that the lines of different threads do not mix.
    fn info(&self, text: String) -> io::Result<()> {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let line = format!("{time} INFO {text}\n");
        (&self.file).write_all(line.as_bytes())
    }
}

fn block_name(block: WrittenBlock) -> String {
    format!("blk_{}_{}", block.attempt.task.number(), block.index)
}
