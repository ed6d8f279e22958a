//! Whether this machine is quick enough for the lab's disks. The supervisor is in no disk's cgroup,
//! so a few requests of its own show what the machine can deliver.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testbed_labfile::RealLab;
use testbed_units::{Bytes, Contrast, Moment, Rate};
use testbed_workloads::job::Data;
use testbed_workloads::pace::Pace;
use testbed_workloads::storage::{Piece, REQUEST_BYTES, Storage};

const PROBE_TIME: Duration = Duration::from_millis(30);
const PROBE_REQUESTS: usize = 16;

/// What one thread gets from an unthrottled disk.
struct Measured {
    read: Rate,
    write: Rate,
}

/// A note for reading and one for writing, if the lab allows more than the machine can do.
/// `storages` has an entry for each host.
pub fn shortfalls(lab: &RealLab, storages: &[Storage]) -> Result<Vec<String>> {
    let size_of_disk = |host: usize| Some(lab.disks[lab.hosts[host].disk?.0].size);
    let hosts_with_disks =
        (0..lab.hosts.len()).filter_map(|host| Some((size_of_disk(host)?, host)));
    let Some((size, host)) = hosts_with_disks.max() else {
        return Ok(Vec::new());
    };
    let measured =
        probe(&storages[host].unpaced(), size).context("measure the speed of the disks")?;

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let at_once = cores.min(lab.disks.len()) as u64;
    let reads: Vec<_> = lab
        .disks
        .iter()
        .filter_map(|disk| disk.performance.read)
        .collect();
    let writes: Vec<_> = lab
        .disks
        .iter()
        .filter_map(|disk| disk.performance.write)
        .collect();
    let mut notes = Vec::new();
    notes.extend(shortfall("read", &reads, measured.read, at_once));
    notes.extend(shortfall("write", &writes, measured.write, at_once));
    Ok(notes)
}

/// The machine delivers `possible` on one disk, and on `at_once` disks at the same time.
fn shortfall(verb: &str, limits: &[Rate], possible: Rate, at_once: u64) -> Option<String> {
    let note = |which: &str, asked: Rate, possible: Rate| {
        let rates = Contrast::of_disk_rates(possible, asked);
        format!(
            "this machine can {verb} about {} on {which}, less than the {} that the lab allows",
            rates.value, rates.limit
        )
    };
    let fastest = *limits.iter().max()?;
    if fastest > possible {
        return Some(note("one disk", fastest, possible));
    }
    let total = Rate::from_bits_per_second(limits.iter().map(|rate| rate.bits_per_second()).sum());
    let together = Rate::from_bits_per_second(possible.bits_per_second() * at_once);
    (total > together).then(|| note("all disks at once", total, together))
}

/// Writes a small file, at most half of `disk_size`, and reads it back.
fn probe(storage: &Storage, disk_size: Bytes) -> Result<Measured> {
    let mut pace = Pace::starting_at(Moment::now());
    let requests = PROBE_REQUESTS.min(disk_size.0 as usize / REQUEST_BYTES / 2);

    let start = Instant::now();
    let mut writer = storage.create(".probe".into(), Data::Real)?;
    for _ in 0..requests {
        writer.append(
            &mut Piece::zeroed(Data::Real, REQUEST_BYTES),
            None,
            &mut pace,
        )?;
        if start.elapsed() >= PROBE_TIME {
            break;
        }
    }
    let file = writer.finish()?;
    let write = Rate::of(file.size(), start.elapsed());

    let start = Instant::now();
    let mut reader = storage.open(&file)?;
    while reader.next(REQUEST_BYTES, &mut pace)?.is_some() {}
    let read = Rate::of(file.size(), start.elapsed());

    storage.remove(&file)?;
    Ok(Measured { read, write })
}
