//! The detail of a run, as rows. Times are emulated seconds from the job's start.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testbed_labfile::Lab;
use testbed_units::{Bytes, QueueId};
use testbed_workloads::Workload;
use testbed_workloads::job::TaskKind;
use testbed_workloads::work_log::{Phase, Purpose};

use crate::JobTimes;

/// Makes a row type that knows its columns, so that a table without rows still has a heading.
macro_rules! row {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $column:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name { $($(#[$note])* pub $column: $type,)* }

        impl Row for $name {
            const COLUMNS: &[&str] = &[$(stringify!($column)),*];
        }
    };
}

pub trait Row: Serialize {
    const COLUMNS: &[&str];
}

row! {
    /// One job. Its shuffled bytes are those that went from one host to another.
    JobRow {
        job: usize,
        arrival_seconds: f64,
        end_seconds: f64,
        seconds: f64,
        shuffled_bytes: Option<Bytes>,
    }
}

row! {
    /// One phase of one attempt at a task. A table without the last two columns has only first
    /// ones.
    TaskRow {
        job: usize,
        kind: TaskKind,
        index: usize,
        host: String,
        phase: Phase,
        start_seconds: f64,
        end_seconds: f64,
        bytes: Bytes,
        late_seconds: f64,
        #[serde(default)]
        attempt: u32,
        #[serde(default)]
        wasted: bool,
    }
}

row! {
    TransferRow {
        job: usize,
        purpose: Purpose,
        source: String,
        source_port: u16,
        destination: String,
        destination_port: u16,
        start_seconds: f64,
        end_seconds: f64,
        bytes: Bytes,
        retries: u32,
        detected_seconds: Option<f64>,
        rerouted_seconds: Option<f64>,
        path: Option<String>,
        links: Option<String>,
    }
}

row! {
    /// One counted flow of the workload `flows`.
    FlowRow {
        flow: usize,
        source: String,
        destination: String,
        bytes: Bytes,
        start_seconds: f64,
        seconds: f64,
        alone_seconds: f64,
        slowdown: Option<f64>,
    }
}

row! {
    /// One flow of the workload `traffic` in one stretch of time. The share and the fairness are
    /// among the flows of that stretch.
    ShareRow {
        flow: usize,
        source: String,
        destination: String,
        start_seconds: f64,
        end_seconds: f64,
        bits_per_second: f64,
        share: Option<f64>,
        fairness: Option<f64>,
    }
}

row! {
    /// One direction of one link between two samples.
    LinkRow {
        link: usize,
        from: String,
        to: String,
        start_seconds: f64,
        end_seconds: f64,
        bytes: Bytes,
        utilisation: Option<f64>,
        queued_bytes: Option<Bytes>,
        drops: Option<u64>,
        up: Option<bool>,
        limit_bits_per_second: Option<u64>,
        queue_limit_bytes: Option<Bytes>,
    }
}

row! {
    /// One priority queue of one direction of a link between two samples, unless it was idle.
    QueueRow {
        link: usize,
        from: String,
        to: String,
        queue: QueueId,
        start_seconds: f64,
        end_seconds: f64,
        bytes: Bytes,
        queued_bytes: Bytes,
        drops: u64,
    }
}

row! {
    /// One TCP connection at one moment, as its sender sees it. Counts run from its opening.
    ConnectionRow {
        seconds: f64,
        source: String,
        source_port: u16,
        destination: String,
        destination_port: u16,
        window_packets: u32,
        threshold_packets: Option<u32>,
        rtt_seconds: f64,
        bytes: Bytes,
        retransmissions: u32,
        marked_packets: u32,
    }
}

row! {
    DiskRow {
        disk: String,
        start_seconds: f64,
        end_seconds: f64,
        bytes_read: Bytes,
        bytes_written: Bytes,
        utilisation: Option<f64>,
    }
}

row! {
    MachineRow {
        start_seconds: f64,
        end_seconds: f64,
        cpu_busy: f64,
        cpu_stolen: f64,
        busiest_network_thread: f64,
        frames_lost: u64,
    }
}

row! {
    /// One path that the controller chose.
    DecisionRow {
        decided_seconds: f64,
        source: String,
        source_port: Option<u16>,
        destination: String,
        destination_port: Option<u16>,
        path: String,
        is_detour: bool,
        reason: String,
        latency_real_seconds: f64,
        effective_seconds: Option<f64>,
        withdrawn_seconds: Option<f64>,
        queue: Option<QueueId>,
        links: Option<String>,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tables {
    pub decisions: Vec<DecisionRow>,
    pub tasks: Vec<TaskRow>,
    pub transfers: Vec<TransferRow>,
    pub flows: Vec<FlowRow>,
    pub shares: Vec<ShareRow>,
    pub links: Vec<LinkRow>,
    pub queues: Vec<QueueRow>,
    pub connections: Vec<ConnectionRow>,
    pub disks: Vec<DiskRow>,
    pub machine: Vec<MachineRow>,
    /// The ends of the programs' logs, and the files of `$TESTBED_OUT`, by their paths in the run's
    /// folder. These are saved, but never read back.
    pub outputs: BTreeMap<PathBuf, Vec<u8>>,
}

impl Tables {
    /// The tables that a run of `lab` saves, each with its name.
    pub(crate) fn named<'a>(
        &'a self,
        lab: &Lab,
        jobs: &'a Vec<JobRow>,
    ) -> Vec<(&'static str, &'a dyn Table)> {
        let mut tables: Vec<(_, &dyn Table)> = vec![
            ("decisions", &self.decisions),
            ("jobs", jobs),
            ("tasks", &self.tasks),
            ("transfers", &self.transfers),
            ("links", &self.links),
            ("connections", &self.connections),
            ("disks", &self.disks),
            ("machine", &self.machine),
        ];
        if lab.queues_in_use().is_some() {
            tables.push(("queues", &self.queues));
        }
        if lab.flows().is_some() {
            tables.push(("flows", &self.flows));
        }
        if lab.workload.as_ref().and_then(Workload::traffic).is_some() {
            tables.push(("shares", &self.shares));
        }
        tables
    }
}

/// The table of jobs follows from the run's result and its transfers, so [`Tables`] lacks it.
pub(crate) fn job_rows(lab: &Lab, jobs: &[JobTimes], transfers: &[TransferRow]) -> Vec<JobRow> {
    let mut shuffled: BTreeMap<usize, Bytes> = BTreeMap::new();
    for transfer in transfers {
        if transfer.purpose == Purpose::Shuffle && transfer.source != transfer.destination {
            *shuffled.entry(transfer.job).or_default() += transfer.bytes;
        }
    }
    // Nothing ties the jobs that a command reports to those that its agents see.
    let are_tied = lab.workload.as_ref().is_none_or(Workload::is_built_in);
    let mut rows = Vec::new();
    for (index, times) in jobs.iter().enumerate() {
        let job = index + 1;
        rows.push(JobRow {
            job,
            arrival_seconds: times.arrival_seconds,
            end_seconds: times.end_seconds,
            seconds: times.seconds(),
            shuffled_bytes: are_tied.then(|| shuffled.get(&job).copied().unwrap_or_default()),
        });
    }
    rows
}

/// Puts a quote before text that starts like a formula, which a spreadsheet would otherwise run.
pub fn inert(text: &str) -> String {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    if is_formula {
        format!("'{text}")
    } else {
        text.to_owned()
    }
}

/// Rows of any kind.
pub(crate) trait Table {
    fn json(&self) -> Result<Vec<u8>>;
    /// The first line of a CSV file, with the columns `keys` before the table's own.
    fn csv_heading(&self, keys: &[String]) -> Result<Vec<u8>>;
    /// Each row starts with `keys`. No formula is escaped here: text in rows is a name, our own
    /// words, or already [`inert`].
    fn csv_rows(&self, keys: &[String]) -> Result<Vec<u8>>;
}

impl<R: Row> Table for Vec<R> {
    fn json(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    fn csv_heading(&self, keys: &[String]) -> Result<Vec<u8>> {
        csv_lines(keys, &[R::COLUMNS])
    }

    fn csv_rows(&self, keys: &[String]) -> Result<Vec<u8>> {
        csv_lines(keys, self)
    }
}

fn csv_lines(keys: &[String], rows: &[impl Serialize]) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::new());
    for row in rows {
        writer.serialize((keys, row))?;
    }
    Ok(writer.into_inner()?)
}
