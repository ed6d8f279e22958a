//! The agent of an application other than the built-in engine: one look at its [`Source`], and one
//! at the socket table.

use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, ppoll};
use testbed_units::{AnnounceMode, Flow, Moment, Speed};

use crate::agent::Application;
use crate::announcer::Announcer;
use crate::socket_diag::{SocketReading, SocketTable};
use crate::volumes::{Content, Demand, Forecast, SeenTransfer, Volumes};

/// How often the socket table is read while bytes are on their way or expected. That is most of
/// what an agent costs.
const BUSY_PERIOD: Duration = Duration::from_millis(250);
const IDLE_PERIOD: Duration = Duration::from_secs(2);
/// A framework writes many files and lines in a row, which are better taken together.
const REST: Duration = Duration::from_millis(20);
/// A transfer is in the record this long after its end, at the latest.
pub const RECORD_DELAY: Duration = BUSY_PERIOD.saturating_mul(3);

/// What tells an agent of the bytes that its host is going to send.
pub(crate) trait Source {
    /// What has come up since the last call, in its order.
    fn take_forecasts(&mut self, announcer: &mut Announcer) -> Result<Vec<Forecast>>;

    /// Whether a connection from this host is one of those that demands are about.
    fn cares_for(&self, connection: Flow) -> bool;

    /// Whether such a connection might send although no demand is open.
    fn may_send(&self) -> bool;

    /// One of these becomes readable when there may be new forecasts.
    fn wakes_on(&self) -> Vec<BorrowedFd<'_>>;
}

pub(crate) struct Watcher<S> {
    source: S,
    address: Ipv4Addr,
    speed: Speed,
    /// While this file exists, each [`SeenTransfer`] is appended to it as a line of JSON.
    record: Option<PathBuf>,
    sockets: SocketTable,
    volumes: Volumes,
    table_read_at: Moment,
    announced_at: Moment,
}

impl<S: Source> Watcher<S> {
    /// Watches the host that has `address`, from inside its network namespace.
    pub fn new(
        source: S,
        record: Option<PathBuf>,
        address: Ipv4Addr,
        speed: Speed,
    ) -> Result<Self> {
        let mut watcher = Self {
            source,
            address,
            speed,
            record,
            sockets: SocketTable::open().context("watch the socket table")?,
            volumes: Volumes::default(),
            table_read_at: Moment::now(),
            announced_at: Moment::ORIGIN,
        };
        for reading in watcher
            .sockets
            .read_open()
            .context("read the socket table")?
        {
            if watcher.is_watched(reading.flow) {
                watcher.volumes.skip_past(reading, Moment::now());
            }
        }
        Ok(watcher)
    }

    fn is_watched(&self, flow: Flow) -> bool {
        flow.source == self.address
            && flow.destination != self.address
            && (self.source.cares_for(flow) || self.volumes.is_replica(flow))
    }

    fn note_readings(&mut self, readings: Vec<SocketReading>) {
        for reading in readings {
            if self.is_watched(reading.flow) {
                self.volumes.read(reading, Moment::now());
            }
        }
    }

    /// `None` while nothing can be sent.
    fn next_table_reading(&self) -> Option<Moment> {
        if self.volumes.is_active() {
            Some(self.table_read_at + BUSY_PERIOD)
        } else if self.source.may_send() {
            Some(self.table_read_at + IDLE_PERIOD)
        } else {
            None
        }
    }

    fn read_table(&mut self) -> Result<()> {
        let readings = self.sockets.read_open().context("read the socket table")?;
        self.note_readings(readings);
        self.table_read_at = Moment::now();
        self.volumes.expire(self.table_read_at, self.speed);
        Ok(())
    }

    /// Takes from a forecast what is needed to make sense of the socket table.
    fn prepare_for(&mut self, forecast: Forecast) {
        match forecast {
            Forecast::Demand(demand) => self.volumes.note_service(demand.flow),
            Forecast::Request { job, flow } if self.is_watched(flow) => {
                let content = Content::Answer(job);
                self.volumes.note_content(flow, content, Moment::now());
            }
            Forecast::Replica(flow) => {
                tracing::info!(%flow, "a replica");
                self.volumes
                    .note_content(flow, Content::Replica, Moment::now());
            }
            Forecast::Request { .. } | Forecast::Withdrawal { .. } => {}
        }
    }

    fn is_time_to_announce(&self, mode: Option<AnnounceMode>) -> bool {
        let second = self.speed.real_time(Duration::from_secs(1));
        mode != Some(AnnounceMode::EachSecond) || Moment::now() >= self.announced_at + second
    }
}

impl<S: Source> Application for Watcher<S> {
    async fn look(&mut self, announcer: &mut Announcer) -> Result<()> {
        let forecasts = self.source.take_forecasts(announcer)?;
        for &forecast in &forecasts {
            self.prepare_for(forecast);
        }

        // Reading the table before a demand is announced tells for certain which came first.
        let is_due = self
            .next_table_reading()
            .is_some_and(|at| at <= Moment::now());
        if is_due || !forecasts.is_empty() {
            self.read_table()?;
        }
        let closed = self.sockets.take_closed()?;
        self.note_readings(closed);
        for forecast in forecasts {
            match forecast {
                Forecast::Demand(demand) => {
                    let Demand { job, flow, bytes } = demand;
                    tracing::info!(job = job.0, %flow, %bytes, "expected");
                    self.volumes.expect(demand, Moment::now());
                }
                Forecast::Withdrawal { job, flow } => self.volumes.withdraw(job, flow),
                Forecast::Request { .. } | Forecast::Replica(_) => {}
            }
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
        watched.extend(self.source.wakes_on().into_iter().map(readable));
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
