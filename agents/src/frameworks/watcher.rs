//! The agent of a real framework: one look at its files, at the other agents' news and at the
//! socket table.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};
use serde::{Deserialize, Serialize};
use testbed_units::{AnnounceMode, Fetch, Moment, Speed};

use super::folders::{self, Changes, Folders};
use super::framework::{FileKind, Framework};
use super::outputs::{Demand, Outputs};
use super::volumes::{SeenTransfer, Volumes};
use crate::agent::Application;
use crate::announcer::Announcer;
use crate::socket_diag::{SocketReading, SocketTable};

/// How often the socket table is read while bytes are on their way or expected. That is most of
/// what an agent costs.
const BUSY_PERIOD: Duration = Duration::from_millis(250);
const IDLE_PERIOD: Duration = Duration::from_secs(2);
/// A framework writes many files and lines in a row, which are better taken together.
const REST: Duration = Duration::from_millis(20);

/// Where an agent reads and writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Places {
    /// The framework keeps its logs and its maps' output somewhere below these.
    pub folders: Vec<PathBuf>,
    /// While this file exists, each [`SeenTransfer`] is appended to it as a line of JSON.
    pub record: Option<PathBuf>,
}

impl Places {
    /// A transfer is in the record this long after its end, at the latest.
    pub const RECORD_DELAY: Duration = BUSY_PERIOD.saturating_mul(3);
}

pub(crate) struct Watcher<F> {
    framework: F,
    address: Ipv4Addr,
    speed: Speed,
    record: Option<PathBuf>,
    folders: Folders,
    sockets: SocketTable,
    /// The ports from which this host has served maps' output.
    ports: BTreeSet<u16>,
    outputs: Outputs,
    volumes: Volumes,
    table_read_at: Moment,
    announced_at: Moment,
}

impl<F: Framework> Watcher<F> {
    /// Watches the host that has `address`, from inside its network namespace.
    pub fn new(framework: F, places: Places, address: Ipv4Addr, speed: Speed) -> Result<Self> {
        let (folders, old_files) = Folders::open(&places.folders, &|path| framework.kind_of(path))?;
        let mut watcher = Self {
            framework,
            address,
            speed,
            record: places.record,
            folders,
            sockets: SocketTable::open().context("watch the socket table")?,
            ports: BTreeSet::new(),
            outputs: Outputs::new(address),
            volumes: Volumes::default(),
            table_read_at: Moment::now(),
            announced_at: Moment::ORIGIN,
        };
        // The fetches in old logs are over, but a later one may want an old output.
        watcher.read_logs(&old_files);
        watcher.read_indexes(&old_files);
        for reading in watcher
            .sockets
            .read_open()
            .context("read the socket table")?
        {
            if watcher.is_shuffle(&reading) {
                watcher.volumes.skip_past(reading, Moment::now());
            }
        }
        Ok(watcher)
    }

    fn forget_removed(&mut self, changes: &Changes) {
        for (kind, path) in &changes.removed {
            match kind {
                FileKind::Log => self.framework.forget_log(path),
                FileKind::Index => self.outputs.remove_output(path),
            }
        }
    }

    fn read_logs(&mut self, changes: &Changes) -> Vec<Fetch> {
        let mut fetches = Vec::new();
        for log in &changes.logs {
            let read_line = |line: &str| fetches.extend(self.framework.read_log_line(log, line));
            if let Err(error) = self.folders.read_new_lines(log, read_line) {
                tracing::debug!(?log, %error, "cannot read a log");
            }
        }
        fetches
    }

    fn read_indexes(&mut self, changes: &Changes) -> Vec<Demand> {
        let mut demands = Vec::new();
        for index in &changes.indexes {
            let content = folders::read_index(index).unwrap_or_default();
            let Some(output) = self.framework.read_index(index, &content) else {
                tracing::debug!(?index, "an index is unfinished, or of an unknown kind");
                continue;
            };
            self.ports.insert(output.port);
            demands.extend(self.outputs.add_output(index, output));
        }
        demands
    }

    fn is_shuffle(&self, reading: &SocketReading) -> bool {
        let flow = reading.flow;
        flow.source == self.address
            && flow.destination != self.address
            && flow.source_port.is_some_and(|it| self.ports.contains(&it))
    }

    fn note_readings(&mut self, readings: Vec<SocketReading>) {
        for reading in readings {
            if self.is_shuffle(&reading) {
                self.volumes.read(reading, Moment::now());
            }
        }
    }

    /// `None` while nothing can be sent.
    fn next_table_reading(&self) -> Option<Moment> {
        if self.volumes.is_active() {
            Some(self.table_read_at + BUSY_PERIOD)
        } else if self.outputs.is_empty() {
            None
        } else {
            Some(self.table_read_at + IDLE_PERIOD)
        }
    }

    fn read_table(&mut self) -> Result<()> {
        let readings = self.sockets.read_open().context("read the socket table")?;
        self.note_readings(readings);
        self.table_read_at = Moment::now();
        self.volumes.expire(self.table_read_at);
        Ok(())
    }

    fn is_time_to_announce(&self, mode: Option<AnnounceMode>) -> bool {
        let second = self.speed.real_time(Duration::from_secs(1));
        mode != Some(AnnounceMode::EachSecond) || Moment::now() >= self.announced_at + second
    }
}

impl<F: Framework> Application for Watcher<F> {
    async fn look(&mut self, announcer: &mut Announcer) -> Result<()> {
        // A fetch is shared only after its maps have ended, so their indexes are among the changes
        // that are taken after it.
        let shared = announcer.take_shared()?;
        let changes = self
            .folders
            .take_changes(&|path| self.framework.kind_of(path))?;
        self.forget_removed(&changes);
        announcer.share(&self.read_logs(&changes))?;
        let mut demands = self.read_indexes(&changes);
        for fetch in shared {
            demands.extend(self.outputs.add_fetch(fetch));
        }

        // Reading the table before a demand is announced tells for certain which came first.
        let is_due = self
            .next_table_reading()
            .is_some_and(|at| at <= Moment::now());
        if is_due || !demands.is_empty() {
            self.read_table()?;
        }
        let closed = self.sockets.take_closed()?;
        self.note_readings(closed);
        for demand in demands {
            let Demand { job, flow, bytes } = demand;
            tracing::info!(job = job.0, %flow, %bytes, "expected");
            self.volumes.expect(demand, Moment::now());
        }

        if self.is_time_to_announce(announcer.mode()) {
            self.announced_at = Moment::now();
            announcer.announce(self.volumes.take_announcements())?;
        }
        let transfers = self.volumes.take_transfers();
        if let Some(record) = &self.record {
            append_to(record, &transfers).context("record transfers")?;
        }
        Ok(())
    }

    fn wait_for_change(&mut self, announcer: &Announcer, mut timeout: Duration) -> Result<()> {
        let readable = |fd| PollFd::new(fd, PollFlags::POLLIN);
        // Spark fetches at once, so what other agents share does not wait for the rest to end.
        let mut watched = Vec::from_iter(announcer.socket().map(readable));
        if ppoll(&mut watched, Some(REST.into()), None)? > 0 {
            return Ok(());
        }
        if let Some(reading) = self.next_table_reading() {
            timeout = timeout.min(reading.since(Moment::now()));
        }
        watched.push(readable(self.folders.as_fd()));
        watched.push(readable(self.sockets.as_fd()));
        ppoll(&mut watched, Some(timeout.into()), None)?;
        Ok(())
    }
}

/// The agents of all hosts append to one file, so the lines go out in one write.
fn append_to(record: &Path, transfers: &[SeenTransfer]) -> Result<()> {
    if transfers.is_empty() || !record.exists() {
        return Ok(());
    }
    let mut lines = String::new();
    for transfer in transfers {
        lines += &serde_json::to_string(transfer)?;
        lines.push('\n');
    }
    let mut file = File::options().append(true).open(record)?;
    Ok(file.write_all(lines.as_bytes())?)
}
