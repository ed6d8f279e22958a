//! The lab's disks: loop devices that cgroups throttle or, where those are out of reach, folders in
//! memory. On either, the built-in workloads keep to the disk's model by themselves.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testbed_labfile::{Disk, DiskId, RealLab};
use testbed_units::{Bytes, HostId, Moment, Rate};
use testbed_workloads::job::Data;
use testbed_workloads::pace::Pace;
use testbed_workloads::storage::{Ledger, Performance, Piece, REQUEST_BYTES, Storage};

use super::cgroups::Cgroups;
use super::governor::{self, Governor};
use super::throttle::{self, Limits, Throttle};
use super::{descent, keep_running, lock};
use crate::linux::cgroup::Version;
use crate::linux::load::{self, DiskUse};
use crate::linux::loop_disk::LoopDisks;
use crate::linux::{kernel, means_unavailable, namespace};
use crate::registry::LabFolder;

const PROBE_TIME: Duration = Duration::from_millis(30);
const PROBE_REQUESTS: usize = 16;

/// What the kernel's limits are for, at the moment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Regime {
    /// They alone slow programs down.
    Binding,
    /// A built-in workload paces itself. They stand a tenth above it, because the file system's own writes
    /// count too, and a request that meets the throttle can wait 100 ms.
    Backstop,
    /// Input is being written or output checked, outside the timed job.
    Lifted,
}

struct Device {
    /// `None` where the kernel does not limit it.
    throttle: Option<Throttle>,
    ledger: Ledger,
}

struct State {
    regime: Regime,
    /// For each disk. One that needs a governor has it from the first look after any change.
    disks: Vec<(Performance, Option<Governor>)>,
}

pub(super) struct Disks {
    devices: Vec<Device>,
    state: Mutex<State>,
    hosts: Vec<Storage>,
    /// Why the kernel does not limit the disks, if it does not.
    obstacle: Option<String>,
    needs_descent: bool,
}

impl Regime {
    fn limits_on(self, disk: &Performance) -> Limits {
        let share = match self {
            Self::Binding => 1.0,
            Self::Backstop => 1.1,
            Self::Lifted => 1000.0,
        };
        throttle::part_of(disk, [share; 2])
    }
}

fn needs_governor(disk: &Performance) -> bool {
    disk.contended || disk.slowdown.0 > 0.0
}

impl Disks {
    pub fn create(
        lab: &RealLab,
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
            let ledger = Ledger::create(folder.inside().join(format!("ledger-{}", id.0)))?;
            let Some((loops, group)) = loops.as_ref().ok().zip(cgroups.of_disk(id)) else {
                namespace::mount_tmpfs(&mount_point(id), &format!("size={}", disk.size.0))?;
                return Ok(Device {
                    throttle: None,
                    ledger,
                });
            };
            let device = loops.create(
                &mount_point(id),
                disk.size,
                testbed_labfile::limits::DISK_SIZE_PER_FILE,
            )?;
            anyhow::Ok(Device {
                throttle: Some(Throttle::new(group.clone(), device)?),
                ledger,
            })
        };
        let state = State {
            regime: Regime::Binding,
            disks: lab
                .disks
                .iter()
                .map(|disk| (disk.performance, None))
                .collect(),
        };
        let mut disks = Self {
            devices: Vec::new(),
            state: Mutex::new(state),
            hosts: Vec::new(),
            obstacle: None,
            needs_descent: descent::KERNELS.contains(&kernel::version(&kernel::release()?)),
        };
        for (index, disk) in lab.disks.iter().enumerate() {
            disks.devices.push(
                create(DiskId(index), disk)
                    .with_context(|| format!("create the disk {}", disk.name))?,
            );
            disks.limit(DiskId(index), disk)?;
        }
        for host in &lab.hosts {
            let device = host.disk.map(|disk| &disks.devices[disk.0]);
            let is_direct = device.is_some_and(|device| device.throttle.is_some());
            let ledger = device.map(|device| device.ledger.clone());
            let folder = host
                .disk
                .map_or(folder.inside().join("memory"), mount_point)
                .join(&host.name);
            fs::create_dir_all(&folder)
                .with_context(|| format!("create the folder of {}", host.name))?;
            disks.hosts.push(Storage {
                folder,
                is_direct,
                ledger,
            });
        }
        disks.obstacle = loops.err().filter(|_| !lab.disks.is_empty());
        Ok(disks)
    }

    pub fn limit(&self, id: DiskId, disk: &Disk) -> Result<()> {
        let (device, mut state) = (&self.devices[id.0], lock(&self.state));
        state.disks[id.0] = (disk.performance, None);
        device.ledger.set(disk.performance)?;
        let Some(throttle) = &device.throttle else {
            return Ok(());
        };
        self.change(
            state.regime,
            &[(throttle, state.regime.limits_on(&disk.performance))],
        )
        .with_context(|| format!("limit the disk {}", disk.name))
    }

    /// Only under binding limits do requests wait in the throttle, which is what calls for a descent.
    fn change(&self, regime: Regime, goals: &[(&Throttle, Limits)]) -> Result<()> {
        if self.needs_descent && regime == Regime::Binding {
            return throttle::descend(goals);
        }
        goals
            .iter()
            .try_for_each(|(throttle, limits)| throttle.set(*limits))
    }

    pub fn set_regime(&self, regime: Regime) -> Result<()> {
        let mut state = lock(&self.state);
        state.regime = regime;
        for (device, (disk, governor)) in self.devices.iter().zip(&mut state.disks) {
            *governor = None;
            if let Some(throttle) = &device.throttle {
                throttle.set(regime.limits_on(disk))?;
            }
        }
        Ok(())
    }

    /// Starts moving the limits of the disks that need it.
    pub fn govern(self, lab: &RealLab) -> Result<Arc<Self>> {
        let disks = Arc::new(self);
        if disks.obstacle.is_none()
            && lab
                .disks
                .iter()
                .any(|disk| needs_governor(&disk.performance))
        {
            let (disks, mut last) = (disks.clone(), Instant::now());
            keep_running("disk governor", move || {
                loop {
                    std::thread::sleep(governor::PERIOD);
                    disks.move_limits(std::mem::replace(&mut last, Instant::now()).elapsed())?;
                }
            })?;
        }
        Ok(disks)
    }

    fn move_limits(&self, elapsed: Duration) -> Result<()> {
        let mut state = lock(&self.state);
        let (is_binding, mut goals) = (state.regime == Regime::Binding, Vec::new());
        for (device, (disk, governor)) in self.devices.iter().zip(&mut state.disks) {
            let Some(throttle) = device
                .throttle
                .as_ref()
                .filter(|_| is_binding && needs_governor(disk))
            else {
                continue;
            };
            let threads = if disk.slowdown.0 > 0.0 {
                throttle.group.threads()
            } else {
                Vec::new()
            };
            let (moved, waiting) = (
                throttle.gauge.read()?.moved,
                threads
                    .iter()
                    .filter(|&&thread| load::is_in_io(thread))
                    .count(),
            );
            let governor = governor.get_or_insert(Governor::new(moved, self.needs_descent));
            if let Some(shares) = governor.look(disk, moved, waiting, elapsed) {
                goals.push((throttle, throttle::part_of(disk, shares)));
            }
        }
        self.change(state.regime, &goals)
    }

    pub fn uses(&self) -> std::io::Result<Vec<DiskUse>> {
        let read = |device: &Device| match &device.throttle {
            Some(throttle) => throttle.gauge.read(),
            None => Ok(DiskUse {
                moved: device.ledger.moved()?,
                busy: Duration::ZERO,
            }),
        };
        self.devices.iter().map(read).collect()
    }

    pub fn storage_of(&self, host: HostId) -> &Storage {
        &self.hosts[host.0]
    }

    pub fn mechanism(&self) -> Option<&'static str> {
        Some(
            match self
                .devices
                .first()?
                .throttle
                .as_ref()
                .map(|throttle| throttle.group.version)
            {
                Some(Version::V1) => "blkio",
                Some(Version::V2) => "io.max",
                None => "paced",
            },
        )
    }

    /// Notes on what keeps the disks from being what the lab describes. The supervisor is in no
    /// disk's cgroup, so a few requests of its own show what the machine can deliver.
    pub fn check_capacity(&self, lab: &RealLab, probes: bool) -> Result<Vec<String>> {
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
        let Some((size, host)) = roomiest.filter(|_| probes) else {
            return Ok(Vec::new());
        };
        let measured = probe(&self.storage_of(host).unpaced(), size)
            .context("measure the speed of the disks")?;
        let cores = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(lab.disks.len()) as u64;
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
            ("read", limits(|disk| disk.performance.read), measured[0]),
            ("write", limits(|disk| disk.performance.write), measured[1]),
        ];
        Ok(directions.into_iter().filter_map(shortfall).collect())
    }
}

/// Unthrottled reading and writing speed.
fn probe(storage: &Storage, size: Bytes) -> Result<[Rate; 2]> {
    let (start, mut pace) = (Instant::now(), Pace::from(Moment::now()));
    let mut writer = storage.create(".probe".into(), Data::Real)?;
    for done in 0..PROBE_REQUESTS.min(size.0 as usize / REQUEST_BYTES / 2) {
        if done == 0 || start.elapsed() < PROBE_TIME {
            writer.append(
                &mut Piece::zeroed(Data::Real, REQUEST_BYTES),
                None,
                &mut pace,
            )?;
        }
    }
    let (file, writing, start) = (writer.finish()?, start.elapsed(), Instant::now());
    let mut reader = storage.open(&file)?;
    while reader.next(REQUEST_BYTES, &mut pace)?.is_some() {}
    let speeds = [start.elapsed(), writing].map(|took| Rate::of(file.size(), took));
    storage.remove(&file)?;
    Ok(speeds)
}
