//! The files of MapReduce on Hadoop 3.
//!
//! The lines of a job's application master say where each reducer is started, some seconds before
//! that one has a JVM, when it ends, and which attempt at each map is fetched. Those of a DataNode
//! name the connection over which each block is about to come.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, ToSocketAddrs};
use std::path::{Path, PathBuf};

use testbed_units::{Bytes, Fetch, Flow, JobId, ShuffleNews};

use super::framework::{FileKind, Framework, MapOutput, after, job_id, name_above};

/// The names of the states in which an attempt no longer runs start with one of these.
const ENDED_STATES: [&str; 3] = ["SUCCE", "FAIL", "KILL"];
/// An entry of an index has a partition's offset, its raw length and its length on the wire.
const ENTRY_BYTES: usize = 24;

pub struct Hadoop3 {
    shuffle_port: u16,
    /// For each master's log, the hosts of the reducers that are running.
    reducers: BTreeMap<PathBuf, BTreeMap<Attempt, Ipv4Addr>>,
}

impl Hadoop3 {
    /// The default of `mapreduce.shuffle.port`.
    pub const SHUFFLE_PORT: u16 = 13562;

    pub fn new(shuffle_port: u16) -> Self {
        Self {
            shuffle_port,
            reducers: BTreeMap::new(),
        }
    }

    fn start_reducer(&mut self, log: &Path, reducer: Attempt, host: &str) -> Option<ShuffleNews> {
        let host = resolve(host)?;
        let running = self.reducers.entry(log.into()).or_default();
        running.insert(reducer, host);
        Some(ShuffleNews::Fetch(Fetch {
            job: reducer.job,
            partitions: reducer.task..reducer.task.checked_add(1)?,
            maps: None,
            host,
        }))
    }

    fn end_reducer(&mut self, log: &Path, reducer: Attempt) -> Option<ShuffleNews> {
        let running = self.reducers.get_mut(log)?;
        let host = running.remove(&reducer)?;
        if running.values().any(|&other| other == host) {
            return None;
        }
        Some(ShuffleNews::FetchesEnded {
            job: reducer.job,
            host,
        })
    }
}

impl Framework for Hadoop3 {
    fn kind_of(&self, path: &Path) -> Option<FileKind> {
        let folder = name_above(path, 1)?;
        match name_above(path, 0)? {
            // A master's container need not be its application's first.
            "syslog" if folder.starts_with("container_") => Some(FileKind::Log),
            "file.out.index" => Attempt::parse(folder, "m").map(|_| FileKind::Index),
            // A release calls it `hadoop-USER-datanode-HOST.log`.
            name if name.contains("datanode") && name.ends_with(".log") => Some(FileKind::Log),
            _ => None,
        }
    }

    fn read_log_line(&mut self, log: &Path, line: &str) -> Vec<ShuffleNews> {
        let news = match LogLine::parse(line) {
            Some(LogLine::ReducerStarted { reducer, host }) => {
                self.start_reducer(log, reducer, host)
            }
            Some(LogLine::ReducerEnded(reducer)) => self.end_reducer(log, reducer),
            Some(LogLine::MapChosen(map)) => Some(ShuffleNews::AttemptChosen {
                job: map.job,
                map: map.task,
                attempt: map.number,
            }),
            Some(LogLine::BlockComing(flow)) => Some(ShuffleNews::Replica(flow)),
            None => None,
        };
        Vec::from_iter(news)
    }

    fn read_index(&self, path: &Path, content: &[u8]) -> Option<MapOutput> {
        let map = Attempt::parse(name_above(path, 1)?, "m")?;
        Some(MapOutput {
            job: map.job,
            map: Some(map.task),
            attempt: Some(map.number),
            port: self.shuffle_port,
            sizes: partition_sizes(content)?,
        })
    }

    fn http_port(&self) -> Option<u16> {
        Some(self.shuffle_port)
    }

    /// The target is like `/mapOutput?job=job_1767225600000_0002&reduce=3&map=attempt_…`.
    fn job_of_request(&self, target: &str) -> Option<JobId> {
        let (name, _) = target
            .strip_prefix("/mapOutput?job=job_")?
            .split_once('&')?;
        let (cluster, number) = name.split_once('_')?;
        Some(job_id(cluster, number.parse().ok()?))
    }

    fn forget_log(&mut self, log: &Path) {
        self.reducers.remove(log);
    }
}

enum LogLine<'a> {
    ReducerStarted { reducer: Attempt, host: &'a str },
    ReducerEnded(Attempt),
    MapChosen(Attempt),
    BlockComing(Flow),
}

impl<'a> LogLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        // `TaskAttempt: [attempt_…] using containerId: [container_… on NM: [h4:8041]`
        if let Some(text) = after(line, "TaskAttempt: [") {
            let (name, rest) = text.split_once("] using containerId")?;
            let reducer = Attempt::parse(name, "r")?;
            let (host, _) = after(rest, " on NM: [")?.split_once(':')?;
            return Some(Self::ReducerStarted { reducer, host });
        }
        if let Some(name) = after(line, "Task succeeded with attempt ") {
            return Attempt::parse(name.trim_end(), "m").map(Self::MapChosen);
        }
        // `Receiving BP-…:blk_… src: /10.0.0.1:45678 dest: /10.0.0.2:9866`
        if let Some(text) = after(line, "Receiving BP-") {
            let (source, destination) = after(text, " src: /")?.split_once(" dest: /")?;
            let flow = Flow::tcp(endpoint(source)?, endpoint(destination)?);
            return Some(Self::BlockComing(flow));
        }

        // `attempt_… TaskAttempt Transitioned from RUNNING to KILL_CONTAINER_CLEANUP`. A change to
        // the state FAILED has the other wording.
        let (start, states) = line
            .split_once(" TaskAttempt Transitioned from ")
            .or_else(|| line.split_once(" transitioned from state "))?;
        let reducer = Attempt::parse(start.rsplit(' ').next()?, "r")?;
        let new_state = after(states, " to ")?;
        let has_ended = ENDED_STATES.iter().any(|it| new_state.starts_with(it));
        has_ended.then_some(Self::ReducerEnded(reducer))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Attempt {
    job: JobId,
    task: u32,
    number: u32,
}

impl Attempt {
    /// Reads a name like `attempt_1767225600000_0002_m_000003_0`, if it has the letter `kind`.
    fn parse(name: &str, kind: &str) -> Option<Self> {
        let parts: Vec<&str> = name.split('_').collect();
        let ["attempt", cluster, job, letter, task, number] = parts[..] else {
            return None;
        };
        if letter != kind {
            return None;
        }
        Some(Self {
            job: job_id(cluster, job.parse().ok()?),
            task: task.parse().ok()?,
            number: number.parse().ok()?,
        })
    }
}

fn endpoint(text: &str) -> Option<(Ipv4Addr, u16)> {
    let address: SocketAddrV4 = text.trim_end().parse().ok()?;
    Some((*address.ip(), address.port()))
}

fn resolve(host: &str) -> Option<Ipv4Addr> {
    let mut addresses = (host, 0).to_socket_addrs().ok()?;
    addresses.find_map(|address| match address.ip() {
        IpAddr::V4(ip) => Some(ip),
        IpAddr::V6(_) => None,
    })
}

/// The entries are followed by their CRC-32, which tells a whole file from a half-written one.
fn partition_sizes(index: &[u8]) -> Option<Vec<Bytes>> {
    let (body, checksum) = index.split_last_chunk::<8>()?;
    let (entries, []) = body.as_chunks::<ENTRY_BYTES>() else {
        return None;
    };
    if entries.is_empty() || u64::from_be_bytes(*checksum) != u64::from(crc32fast::hash(body)) {
        return None;
    }
    let mut sizes = Vec::new();
    for entry in entries {
        sizes.push(Bytes(u64::from_be_bytes(*entry.last_chunk()?)));
    }
    Some(sizes)
}
