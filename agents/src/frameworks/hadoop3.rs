//! The files of MapReduce on Hadoop 3.
//!
//! Only the log of a job's application master is read. It says where each reducer is started, some
//! seconds before that one has a JVM.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::path::Path;

use testbed_units::{Bytes, Fetch, JobId};

use super::framework::{FileKind, Framework, MapOutput, after, name_above};

/// An entry of an index has a partition's offset, its raw length and its length on the wire.
const ENTRY_BYTES: usize = 24;

pub struct Hadoop3 {
    shuffle_port: u16,
}

impl Hadoop3 {
    /// The default of `mapreduce.shuffle.port`.
    pub const SHUFFLE_PORT: u16 = 13562;

    pub fn new(shuffle_port: u16) -> Self {
        Self { shuffle_port }
    }
}

impl Framework for Hadoop3 {
    fn kind_of(&self, path: &Path) -> Option<FileKind> {
        let folder = name_above(path, 1)?;
        // The application master has the first container of each of the application's attempts.
        let is_master = folder.starts_with("container_") && folder.ends_with("_000001");
        match name_above(path, 0)? {
            "syslog" if is_master => Some(FileKind::Log),
            "file.out.index" => Attempt::parse(folder, "m").map(|_| FileKind::Index),
            _ => None,
        }
    }

    /// The line is like `TaskAttempt: [attempt_1_0002_r_000003_0] using containerId: [container_…
    /// on NM: [h4:8041]`.
    fn read_log_line(&mut self, _log: &Path, line: &str) -> Option<Fetch> {
        let (name, rest) = after(line, "TaskAttempt: [")?.split_once("] using containerId")?;
        let reducer = Attempt::parse(name, "r")?;
        let (host, _) = after(rest, " on NM: [")?.split_once(':')?;
        Some(Fetch {
            job: reducer.job,
            partitions: reducer.task..reducer.task.checked_add(1)?,
            maps: None,
            host: resolve(host)?,
        })
    }

    fn read_index(&self, path: &Path, content: &[u8]) -> Option<MapOutput> {
        let map = Attempt::parse(name_above(path, 1)?, "m")?;
        Some(MapOutput {
            job: map.job,
            map: Some(map.task),
            port: self.shuffle_port,
            sizes: partition_sizes(content)?,
        })
    }

    fn forget_log(&mut self, _log: &Path) {}
}

struct Attempt {
    job: JobId,
    task: u32,
}

impl Attempt {
    /// Reads a name like `attempt_1767225600000_0002_m_000003_0`, if it has the letter `kind`.
    fn parse(name: &str, kind: &str) -> Option<Self> {
        let parts: Vec<&str> = name.split('_').collect();
        let ["attempt", _cluster, job, letter, task, _retry] = parts[..] else {
            return None;
        };
        if letter != kind {
            return None;
        }
        Some(Self {
            job: JobId(job.parse().ok()?),
            task: task.parse().ok()?,
        })
    }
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
