//! The task tracker's log. It says what Hadoop 1.0's says, and no more: in particular, a transfer
//! is logged only when it ends.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::SHUFFLE_PORT;
use crate::job::MapId;

const ATTEMPT_PREFIX: &str = "attempt_0001_m_";

pub(super) fn attempt_name(map: MapId) -> String {
    format!("{ATTEMPT_PREFIX}{:06}_0", map.0)
}

pub(super) fn map_of_attempt(name: &str) -> Option<MapId> {
    name.strip_prefix(ATTEMPT_PREFIX)?.strip_suffix("_0")?.parse().ok().map(MapId)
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

    pub fn map_done(&self, map: MapId, bytes: usize) -> io::Result<()> {
        let attempt = attempt_name(map);
        self.info(format!("TaskTracker: Task {attempt} is done."))?;
        self.info(format!("TaskTracker: reported output size for {attempt} was {bytes}"))
    }

    pub fn served(
        &self,
        map: MapId,
        from: Ipv4Addr,
        to: SocketAddr,
        bytes: usize,
        took: Duration,
    ) -> io::Result<()> {
        self.info(format!(
            "TaskTracker.clienttrace: src: {from}:{SHUFFLE_PORT}, dest: {to}, bytes: {bytes}, \
             op: MAPRED_SHUFFLE, cliID: {}, duration: {}",
            attempt_name(map),
            took.as_nanos(),
        ))
    }
}
