//! The lab's disks: loop devices that cgroups throttle or, where those are out of reach, folders in
//! memory whose rates the built-in workloads keep to by themselves.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testbed_units::{Bytes, Rate};
use testbed_workloads::storage::{Buffer, Ledger, Limit, REQUEST_BYTES, Storage};

use super::cgroups::Cgroups;
use crate::lab::registry::LabFolder;
use crate::linux::cgroup::{Group, Version};
use crate::linux::loop_disk::{DeviceNumber, LoopDisks};
use crate::linux::{means_unavailable, namespace};
use crate::topology::{Disk, DiskId, HostId, Lab};

const PROBE_TIME: Duration = Duration::from_millis(30);
const PROBE_REQUESTS: usize = 16;

enum Throttle {
    Kernel(Group, DeviceNumber),
    Paced(Ledger),
}

pub(super) struct Disks {
    throttles: Vec<Throttle>,
    hosts: Vec<Storage>,
    /// Why the kernel does not limit the disks, if it does not.
    obstacle: Option<String>,
}

impl Disks {
    pub fn create(
        lab: &Lab,
        folder: &LabFolder,
        cgroups: &Cgroups,
        rootless: bool,
    ) -> Result<Self> {
        // Huge pages, where the kernel has them, make writes much cheaper.
        let home = folder.inside().join("disks");
        namespace::mount_tmpfs(&home, "huge=always")
            .or_else(|_| namespace::mount_tmpfs(&home, ""))?;
        let mount_point = |disk: DiskId| home.join(format!("disk-{}", disk.0));
        let loops = match LoopDisks::open() {
            _ if rootless => Err("that needs root".into()),
            _ if cgroups.of_disk(DiskId(0)).is_none() => {
                Err("no cgroup I/O controller is writable".into())
            }
            Err(why) if means_unavailable(&why) => Err(format!("cannot {why:#}")),
            other => Ok(other?),
        };
        let create = |id: DiskId, disk: &Disk| {
            if let Some((loops, group)) = loops.as_ref().ok().zip(cgroups.of_disk(id)) {
                return Ok(Throttle::Kernel(
                    group.clone(),
                    loops.create(&mount_point(id), disk.size)?,
                ));
            }
            namespace::mount_tmpfs(&mount_point(id), &format!("size={}", disk.size.0))?;
            anyhow::Ok(Throttle::Paced(Ledger(folder.inside().join(format!("ledger-{}", id.0)))))
        };
        let mut disks = Self { throttles: Vec::new(), hosts: Vec::new(), obstacle: None };
        for (index, disk) in lab.disks.iter().enumerate() {
            disks.throttles.push(
                create(DiskId(index), disk)
                    .with_context(|| format!("create the disk {}", disk.name))?,
            );
            disks.limit(DiskId(index), disk)?;
        }
        for host in &lab.hosts {
            let limit = match host.disk.map(|disk| &disks.throttles[disk.0]) {
                None => Limit::None,
                Some(Throttle::Kernel(..)) => Limit::Kernel,
                Some(Throttle::Paced(ledger)) => Limit::Paced(ledger.clone()),
            };
            let folder =
                host.disk.map_or(folder.inside().join("memory"), mount_point).join(&host.name);
            fs::create_dir_all(&folder)
                .with_context(|| format!("create the folder of {}", host.name))?;
            disks.hosts.push(Storage { folder, limit });
        }
        disks.obstacle = loops.err().filter(|_| !lab.disks.is_empty());
        Ok(disks)
    }

    pub fn limit(&self, id: DiskId, disk: &Disk) -> Result<()> {
        match &self.throttles[id.0] {
            Throttle::Kernel(group, device) => group.limit_disk(*device, disk.read, disk.write),
            Throttle::Paced(ledger) => Ok(ledger.set_rates(disk.read, disk.write)?),
        }
        .with_context(|| format!("limit the disk {}", disk.name))
    }

    pub fn storage_of(&self, host: HostId) -> &Storage {
        &self.hosts[host.0]
    }

    pub fn mechanism(&self) -> Option<&'static str> {
        Some(match self.throttles.first()? {
            Throttle::Kernel(Group { version: Version::V1, .. }, _) => "blkio",
            Throttle::Kernel(..) => "io.max",
            Throttle::Paced(_) => "paced",
        })
    }

    /// Notes on what keeps the disks from being what the lab describes. The supervisor is in no
    /// disk's cgroup, so a few requests of its own show what the machine can deliver.
    pub fn check_capacity(&self, lab: &Lab) -> Result<Vec<String>> {
        if let Some(why) = &self.obstacle {
            return Ok(vec![format!(
                "the kernel does not limit the disks ({why}); built-in workloads pace their own I/O, \
                 but other programs are not slowed"
            )]);
        }
        let roomiest = lab
            .host_ids()
            .filter_map(|id| Some((lab.disks[lab.hosts[id.0].disk?.0].size, id)))
            .max();
        let Some((size, host)) = roomiest else { return Ok(Vec::new()) };
        let measured =
            probe(self.storage_of(host), size).context("measure the speed of the disks")?;
        let cores =
            std::thread::available_parallelism().map_or(1, usize::from).min(lab.disks.len()) as u64;
        let shortfall = |(verb, limits, possible): (&str, Vec<Rate>, Rate)| {
            let total =
                Rate::from_bits_per_second(limits.iter().map(|rate| rate.bits_per_second()).sum());
            let together = Rate::from_bits_per_second(possible.bits_per_second() * cores);
            let (which, asked, possible) = match limits.iter().max() {
                Some(&fastest) if fastest > possible => ("one disk", fastest, possible),
                _ if total > together => ("all disks at once", total, together),
                _ => return None,
            };
            let (asked, possible) = (asked.in_bytes(), possible.in_bytes());
            Some(format!(
                "this machine can {verb} about {possible} on {which}, less than the {asked} that the lab allows"
            ))
        };
        let limits = |of: fn(&Disk) -> Option<Rate>| lab.disks.iter().filter_map(of).collect();
        let directions = [
            ("read", limits(|disk| disk.read), measured[0]),
            ("write", limits(|disk| disk.write), measured[1]),
        ];
        Ok(directions.into_iter().filter_map(shortfall).collect())
    }
}

/// Unthrottled reading and writing speed.
fn probe(storage: &Storage, size: Bytes) -> Result<[Rate; 2]> {
    const NAME: &str = ".probe";
    let most = PROBE_REQUESTS.min(size.0 as usize / REQUEST_BYTES / 2);
    let start = Instant::now();
    let requests = (0..most).take_while(|&done| done == 0 || start.elapsed() < PROBE_TIME);
    storage.write(NAME, requests.map(|_| Buffer::zeroed(REQUEST_BYTES)))?;
    let (writing, length, start) = (start.elapsed(), storage.length(NAME)?, Instant::now());
    for offset in (0..length).step_by(REQUEST_BYTES) {
        storage.read(NAME, offset..offset + REQUEST_BYTES)?;
    }
    let speeds = [start.elapsed(), writing].map(|took| Rate::of(Bytes(length as u64), took));
    fs::remove_file(storage.folder.join(NAME))?;
    Ok(speeds)
}
