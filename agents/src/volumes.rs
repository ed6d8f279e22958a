//! Sets what this host's sockets have sent against what it is expected to send. That gives the
//! announcements, and a record of the transfers.
//!
//! A socket does not say whose bytes it carries. Unless a request or a log has told, what goes to a
//! host is put down to the job that has waited longest for that host.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Announcement, Bytes, Flow, JobId, Moment, Speed};

use crate::socket_diag::SocketReading;
use crate::volume::{Volume, saturating_sum};

/// A volume of which nothing moves for this much emulated time is withdrawn, in case the news of
/// its task's end is lost. A healthy one may wait many minutes for one of a reducer's few fetchers.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(3600);
/// A connection that is no longer in the table has this long for the news of its end to come.
const LONGEST_ABSENCE: Duration = Duration::from_secs(10);
/// Less than this, of no job, is not part of a shuffle. Spark's broadcasts use the same port.
const SMALLEST_UNEXPECTED: Bytes = Bytes(64_000);

/// Bytes that this host is going to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub job: JobId,
    /// It has only the port of the service: this host's own, or the one that it uploads to.
    pub flow: Flow,
    pub bytes: Bytes,
}

/// A change in what this host is going to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forecast {
    Demand(Demand),
    /// What is left of the job's demands for this flow will not be sent.
    Withdrawal {
        job: JobId,
        flow: Flow,
    },
    /// This connection has been asked for data of the job.
    Request {
        job: JobId,
        flow: Flow,
    },
    /// This connection is about to carry a block of unknown size.
    Replica(Flow),
}

/// What one connection is known to carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Answer(JobId),
    Replica,
}

/// A stretch of time in which a connection was sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenTransfer {
    pub flow: Flow,
    /// `None` if nothing was expected.
    pub job: Option<JobId>,
    pub is_replica: bool,
    /// What TCP has delivered, with the framework's own headers.
    pub bytes: Bytes,
    pub started: Moment,
    pub ended: Moment,
}

struct Connection {
    last_reading: SocketReading,
    last_seen: Moment,
    /// When its content was last told. It may have closed before that.
    noted_at: Moment,
    /// The transfer that is under way, as far as it has come.
    transfer: Option<SeenTransfer>,
    content: Option<Content>,
}

impl Connection {
    fn unused(flow: Flow) -> Self {
        Self {
            last_reading: SocketReading::unused(flow),
            last_seen: Moment::ORIGIN,
            noted_at: Moment::ORIGIN,
            transfer: None,
            content: None,
        }
    }
}

#[derive(Default)]
pub struct Volumes {
    volumes: BTreeMap<Flow, Volume>,
    /// The ports of the services that this host uploads to.
    upload_ports: BTreeSet<u16>,
    connections: BTreeMap<Flow, Connection>,
    changed: BTreeSet<Flow>,
    changed_parts: BTreeSet<(Flow, JobId)>,
    /// The starts and ends of transfers that have yet to be announced.
    news: Vec<Announcement>,
    finished: Vec<SeenTransfer>,
}

impl Volumes {
    /// Learns from a demand's flow which end of its connections is the service.
    pub fn note_service(&mut self, service: Flow) {
        self.upload_ports.extend(service.destination_port);
    }

    fn service_of(&self, connection: Flow) -> Flow {
        match connection.destination_port {
            Some(port) if self.upload_ports.contains(&port) => connection.with_any_source_port(),
            _ => connection.with_any_destination_port(),
        }
    }

    pub fn expect(&mut self, demand: Demand, now: Moment) {
        self.note_service(demand.flow);
        let volume = self.volumes.entry(demand.flow).or_default();
        volume.expect(demand.job, demand.bytes, now);
        self.changed.insert(demand.flow);
        self.changed_parts.insert((demand.flow, demand.job));
    }

    /// What the job has left for this flow is no longer expected.
    pub fn withdraw(&mut self, job: JobId, flow: Flow) {
        if let Some(volume) = self.volumes.get_mut(&flow)
            && volume.withdraw(job)
        {
            self.changed.insert(flow);
            self.changed_parts.insert((flow, job));
        }
    }

    /// Notes a connection whose bytes so far are not to be counted.
    pub fn skip_past(&mut self, reading: SocketReading, now: Moment) {
        let connection = Connection {
            last_reading: reading,
            last_seen: now,
            ..Connection::unused(reading.flow)
        };
        self.connections.insert(reading.flow, connection);
    }

    /// Takes in what a request or a log says of a connection. One that is kept open may be asked
    /// for another job's data, which ends its transfer.
    pub fn note_content(&mut self, flow: Flow, content: Content, now: Moment) {
        let connection = self.connections.entry(flow);
        let connection = connection.or_insert_with(|| Connection::unused(flow));
        connection.noted_at = now;
        if connection.content.replace(content) == Some(content) {
            return;
        }
        if let Some(transfer) = connection.transfer.take() {
            self.finish(transfer);
        }
        // This way the answer has its job's queue from its first packet on.
        if let Content::Answer(job) = content {
            self.news.push(Announcement::Serving { job, flow });
        }
    }

    pub fn is_replica(&self, flow: Flow) -> bool {
        let connection = self.connections.get(&flow);
        connection.is_some_and(|it| it.content == Some(Content::Replica))
    }

    /// Takes in what the kernel says of a watched connection.
    pub fn read(&mut self, reading: SocketReading, now: Moment) {
        let flow = reading.flow;
        let known = self.connections.remove(&flow);
        let mut connection = known.unwrap_or_else(|| Connection::unused(flow));
        let sent = reading.sent.saturating_sub(connection.last_reading.sent);
        let is_sending = sent > Bytes(0) || reading.queued > Bytes(0);
        if is_sending {
            let mut transfer = match connection.transfer {
                Some(transfer) => transfer,
                None => begin(&connection, &reading, now),
            };
            transfer.bytes = saturating_sum(transfer.bytes, sent);
            transfer.ended = (now - reading.since_acknowledgement).max(transfer.ended);
            match connection.content {
                Some(Content::Answer(job)) => self.charge_job(job, &mut transfer, sent, now),
                Some(Content::Replica) => self.follow_replica(&mut transfer),
                None => self.charge_oldest(&mut transfer, sent, now),
            }
            connection.transfer = Some(transfer);
        }

        if let Some(transfer) = connection.transfer
            && (reading.is_closed || self.has_ended(&transfer, connection.content, is_sending))
        {
            self.finish(transfer);
            connection.transfer = None;
        }
        if !reading.is_closed {
            connection.last_reading = reading;
            connection.last_seen = now;
            self.connections.insert(flow, connection);
        }
    }

    /// Whether the transfer of a connection that is still open is over. A sender may pause for its
    /// disk, so an empty queue alone is not the end.
    fn has_ended(
        &self,
        transfer: &SeenTransfer,
        content: Option<Content>,
        is_sending: bool,
    ) -> bool {
        match content {
            // Each block has a connection of its own.
            Some(Content::Replica) => false,
            Some(Content::Answer(_)) => !is_sending,
            None => !is_sending || self.is_all_sent(transfer),
        }
    }

    fn follow_replica(&mut self, transfer: &mut SeenTransfer) {
        if !transfer.is_replica {
            transfer.is_replica = true;
            self.news.push(Announcement::Started(transfer.flow));
        }
    }

    fn assign(&mut self, transfer: &mut SeenTransfer, job: JobId) {
        if transfer.job.is_none() {
            transfer.job = Some(job);
            let flow = transfer.flow;
            self.news.push(Announcement::Serving { job, flow });
        }
    }

    /// Takes `sent` off the part that `job` has in the transfer's volume.
    fn charge_job(&mut self, job: JobId, transfer: &mut SeenTransfer, sent: Bytes, now: Moment) {
        let service = self.service_of(transfer.flow);
        let volume = self.volumes.entry(service).or_default();
        volume.send_for(job, sent, now);
        self.changed.insert(service);
        self.assign(transfer, job);
    }

    /// Takes `sent` off the transfer's volume, and gives the transfer its job if it has none.
    fn charge_oldest(&mut self, transfer: &mut SeenTransfer, sent: Bytes, now: Moment) {
        let service = self.service_of(transfer.flow);
        let volume = self.volumes.entry(service).or_default();
        let Some(oldest) = volume.oldest_job() else {
            volume.send(sent, now);
            return;
        };
        for job in volume.send(sent, now) {
            self.changed_parts.insert((service, job));
        }
        self.changed.insert(service);
        self.assign(transfer, oldest);
    }

    /// Whether the transfer's job has sent all to this host, and the connection goes on to another.
    fn is_all_sent(&self, transfer: &SeenTransfer) -> bool {
        let Some(volume) = self.volumes.get(&self.service_of(transfer.flow)) else {
            return false;
        };
        let is_done = |job| volume.unsent_of(job) == Bytes(0);
        transfer.job.is_some_and(is_done) && volume.oldest_job().is_some()
    }

    fn finish(&mut self, transfer: SeenTransfer) {
        if transfer.job.is_some() || transfer.is_replica {
            self.news.push(Announcement::Ended(transfer.flow));
        }
        if let Some(job) = transfer.job {
            let service = self.service_of(transfer.flow);
            self.changed_parts.insert((service, job));
        }
        if transfer.job.is_some() || transfer.bytes >= SMALLEST_UNEXPECTED {
            self.finished.push(transfer);
        }
    }

    /// Gives up the volumes that stand still, and the connections that have vanished. Call this
    /// after the whole table has been read.
    pub fn expire(&mut self, now: Moment, speed: Speed) {
        let mut stuck = Vec::new();
        for (&flow, volume) in &self.volumes {
            if now.since(volume.last_change) > speed.real_time(LONGEST_STANDSTILL) {
                stuck.extend(volume.jobs().map(|job| (job, flow)));
            }
        }
        for (job, flow) in stuck {
            self.withdraw(job, flow);
        }

        let is_gone = |_: &Flow, it: &mut Connection| {
            now.since(it.last_seen.max(it.noted_at)) > LONGEST_ABSENCE
        };
        let gone: Vec<_> = self.connections.extract_if(.., is_gone).collect();
        for transfer in gone.into_iter().filter_map(|(_, it)| it.transfer) {
            self.finish(transfer);
        }
    }

    /// Whether anything is being sent, or is expected to be.
    pub fn is_active(&self) -> bool {
        self.volumes.values().any(|it| it.oldest_job().is_some())
            || self.connections.values().any(|it| it.transfer.is_some())
    }

    /// Announces all that has changed since the last call.
    pub fn take_announcements(&mut self) -> Vec<Announcement> {
        let mut announcements = Vec::new();
        for flow in std::mem::take(&mut self.changed) {
            let volume = &self.volumes[&flow];
            announcements.push(Announcement::Expected {
                flow,
                total: volume.total,
                outstanding: volume.outstanding(),
            });
        }
        for (flow, job) in std::mem::take(&mut self.changed_parts) {
            let outstanding = self.outstanding_of_job(flow, job);
            announcements.push(Announcement::ExpectedOfJob {
                job,
                flow,
                outstanding,
            });
        }
        announcements.append(&mut self.news);
        announcements
    }

    /// The controller counts the transfers that are under way by itself, so they are included
    /// whole.
    fn outstanding_of_job(&self, service: Flow, job: JobId) -> Bytes {
        let volume = self.volumes.get(&service);
        let mut outstanding = volume.map_or(Bytes(0), |volume| volume.unsent_of(job));
        let connections = self.connections.range(service..);
        let to_same_host = connections.take_while(|(it, _)| it.destination == service.destination);
        let of_service = to_same_host.filter(|&(&it, _)| self.service_of(it) == service);
        for transfer in of_service.filter_map(|(_, it)| it.transfer) {
            if transfer.job == Some(job) {
                outstanding = saturating_sum(outstanding, transfer.bytes);
            }
        }
        outstanding
    }

    /// The transfers that have ended since the last call.
    pub fn take_transfers(&mut self) -> Vec<SeenTransfer> {
        std::mem::take(&mut self.finished)
    }
}

/// A transfer is first seen some time after it began. It cannot have begun after the last request,
/// nor more recently than TCP has been busy with it, nor before the connection was last seen idle.
fn begin(connection: &Connection, reading: &SocketReading, now: Moment) -> SeenTransfer {
    let busy = reading.busy.saturating_sub(connection.last_reading.busy);
    let started = (now - busy.max(reading.since_request)).max(connection.last_seen);
    SeenTransfer {
        flow: reading.flow,
        job: None,
        is_replica: false,
        bytes: Bytes(0),
        started,
        ended: started,
    }
}
