//! The lab's disks: loop devices that cgroups throttle or, where those are out of reach, folders in
//! memory. On either, the built-in workloads keep to the disk's model by themselves.

mod capacity;
mod descent;
mod governor;
mod throttle;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testbed_labfile::{Disk, DiskChange, DiskId, Host, RealLab, limits};
use testbed_units::HostId;
use testbed_workloads::storage::{DiskPerformance, Ledger, Storage};

use super::cgroups::Cgroups;
use super::threads::{keep_running, lock};
use crate::linux::cgroup::{Group, Version};
use crate::linux::load::{self, DiskUse};
use crate::linux::loop_disk::LoopDisks;
use crate::linux::{kernel, means_unavailable, namespace};
use crate::registry::LabFolder;
use governor::Governor;
use throttle::{Limits, Throttle};

/// What the kernel's limits are for, at the moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Regime {
    /// They alone slow programs down.
    Binding,
    /// A built-in workload paces itself. The limits stand a tenth above it, because the file
    /// system's own writes count too, and a request that meets the throttle can wait 100 ms.
    Backstop,
    /// Input is being written or output checked, outside the timed job.
    Lifted,
}

impl Regime {
    fn limits_on(self, disk: &DiskPerformance) -> Limits {
        let share = match self {
            Self::Binding => 1.0,
            Self::Backstop => 1.1,
            Self::Lifted => 1000.0,
        };
        throttle::part_of(disk, [share; 2])
    }
}

struct Device {
    name: String,
    /// With all changes so far. It has a lock of its own, so that a sample never waits for a
    /// descent.
    performance: Mutex<DiskPerformance>,
    /// `None` where the kernel does not limit it.
    throttle: Option<Throttle>,
    ledger: Ledger,
}

impl Device {
    /// `backing` is what it takes to make a real block device. Without it, the disk is a tmpfs.
    fn create(
        disk: &Disk,
        mount_point: &Path,
        ledger: PathBuf,
        backing: Option<(&LoopDisks, &Group)>,
    ) -> Result<Self> {
        let ledger = Ledger::create(ledger)?;
        let throttle = match backing {
            Some((loops, group)) => {
                let device = loops.create(mount_point, disk.size, limits::DISK_SIZE_PER_FILE)?;
                Some(Throttle::new(group.clone(), device)?)
            }
            None => {
                namespace::mount_tmpfs(mount_point, &format!("size={}", disk.size.0))?;
                None
            }
        };
        Ok(Self {
            name: disk.name.clone(),
            performance: Mutex::new(disk.performance),
            throttle,
            ledger,
        })
    }

    fn performance(&self) -> DiskPerformance {
        *lock(&self.performance)
    }

    /// The kernel has one limit for reads and one for writes. A disk on which they affect each
    /// other needs those to be moved all the time.
    fn needs_governor(&self) -> bool {
        let performance = self.performance();
        self.throttle.is_some() && (performance.contended || performance.slowdown.0 > 0.0)
    }

    fn counters(&self) -> std::io::Result<DiskUse> {
        match &self.throttle {
            Some(throttle) => throttle.gauge.read(),
            None => Ok(DiskUse {
                moved: self.ledger.moved()?,
                busy: Duration::ZERO,
            }),
        }
    }
}

/// Whoever changes the kernel's limits holds this.
struct Control {
    regime: Regime,
    /// For each disk. One that needs a governor gets a new one at the first look after any change.
    governors: Vec<Option<Governor>>,
}

pub struct Disks {
    devices: Vec<Device>,
    control: Mutex<Control>,
    /// For each host.
    storages: Vec<Storage>,
    /// Why the kernel does not limit the disks, if it does not.
    obstacle: Option<String>,
    /// Whether this is a kernel that [`descent`] describes.
    needs_descent: bool,
}

/// Building.
impl Disks {
    pub fn create(
        lab: &RealLab,
        folder: &LabFolder,
        cgroups: &Cgroups,
        rootless: bool,
    ) -> Result<Self> {
        // Huge pages, where the kernel has them, make writes much cheaper.
        let home = disks_folder(folder);
        if namespace::mount_tmpfs(&home, "huge=always").is_err() {
            namespace::mount_tmpfs(&home, "")?;
        }
        let (loops, obstacle) = match open_loops(cgroups, rootless)? {
            Ok(loops) => (Some(loops), None),
            Err(obstacle) => (None, Some(obstacle)),
        };

        let governors = lab.disks.iter().map(|_| None).collect();
        let mut disks = Self {
            devices: Vec::new(),
            control: Mutex::new(Control {
                regime: Regime::Binding,
                governors,
            }),
            storages: Vec::new(),
            obstacle: if lab.disks.is_empty() { None } else { obstacle },
            needs_descent: descent::KERNELS.contains(&kernel::version(&kernel::release()?)),
        };
        for (index, disk) in lab.disks.iter().enumerate() {
            let id = DiskId(index);
            let ledger = folder.inside().join(format!("ledger-{index}"));
            let backing = loops.as_ref().zip(cgroups.of_disk(id));
            let device = Device::create(disk, &mount_point(folder, id), ledger, backing)
                .with_context(|| format!("create the disk {}", disk.name))?;
            disks.apply(&device, disk.performance, Regime::Binding)?;
            disks.devices.push(device);
        }
        for host in &lab.hosts {
            let storage = disks.create_storage(host, folder)?;
            disks.storages.push(storage);
        }
        Ok(disks)
    }

    pub fn create_storage(&self, host: &Host, folder: &LabFolder) -> Result<Storage> {
        let storage = match host.disk {
            Some(disk) => Storage {
                folder: mount_point(folder, disk).join(&host.name),
                is_direct: self.devices[disk.0].throttle.is_some(),
                ledger: Some(self.devices[disk.0].ledger.clone()),
            },
            None => Storage {
                folder: folder.inside().join("memory").join(&host.name),
                is_direct: false,
                ledger: None,
            },
        };
        fs::create_dir_all(&storage.folder)
            .with_context(|| format!("create the folder of {}", host.name))?;
        Ok(storage)
    }

    /// Notes on what keeps the disks from being what the lab describes. `probes` allows a few
    /// requests that measure what the machine can deliver.
    pub fn capacity_notes(&self, lab: &RealLab, probes: bool) -> Result<Vec<String>> {
        if let Some(why) = &self.obstacle {
            return Ok(vec![format!(
                "built-in workloads keep to the disks' rates by themselves; your own programs are \
                 not slowed ({why})"
            )]);
        }
        if !probes {
            return Ok(Vec::new());
        }
        capacity::shortfalls(lab, &self.storages)
    }
}

fn disks_folder(folder: &LabFolder) -> PathBuf {
    folder.inside().join("disks")
}

fn mount_point(folder: &LabFolder, disk: DiskId) -> PathBuf {
    disks_folder(folder).join(format!("disk-{}", disk.0))
}

/// The inner error says why this machine has no throttled loop devices to offer, which is no
/// failure.
fn open_loops(cgroups: &Cgroups, rootless: bool) -> Result<Result<LoopDisks, String>> {
    if rootless {
        return Ok(Err("that needs root".into()));
    }
    if cgroups.of_disk(DiskId(0)).is_none() {
        return Ok(Err("no cgroup I/O controller is writable".into()));
    }
    match LoopDisks::open() {
        Ok(loops) => Ok(Ok(loops)),
        Err(why) if means_unavailable(&why) => Ok(Err(format!("cannot {why:#}"))),
        Err(why) => Err(why),
    }
}

/// Changing limits.
impl Disks {
    pub fn change(&self, id: DiskId, change: DiskChange) -> Result<()> {
        let mut control = lock(&self.control);
        let device = &self.devices[id.0];
        tracing::info!(disk = device.name, ?change, "changing a disk");
        let mut performance = device.performance();
        performance.read = change.read.or(performance.read);
        performance.write = change.write.or(performance.write);

        control.governors[id.0] = None;
        self.apply(device, performance, control.regime)?;
        *lock(&device.performance) = performance;
        Ok(())
    }

    fn apply(&self, device: &Device, performance: DiskPerformance, regime: Regime) -> Result<()> {
        device.ledger.set(performance)?;
        if let Some(throttle) = &device.throttle {
            self.set_limits(regime, &[(throttle, regime.limits_on(&performance))])
                .with_context(|| format!("limit the disk {}", device.name))?;
        }
        Ok(())
    }

    fn set_limits(&self, regime: Regime, goals: &[(&Throttle, Limits)]) -> Result<()> {
        // Only under binding limits do requests wait in the throttle, which is what calls for a
        // descent.
        if self.needs_descent && regime == Regime::Binding {
            return throttle::descend(goals);
        }
        for (throttle, limits) in goals {
            throttle.set(*limits)?;
        }
        Ok(())
    }

    pub fn set_regime(&self, regime: Regime) -> Result<()> {
        tracing::debug!(?regime, "setting the disks' limits");
        let mut control = lock(&self.control);
        if control.regime == regime {
            return Ok(());
        }
        control.regime = regime;
        control.governors.fill_with(|| None);
        for device in &self.devices {
            if let Some(throttle) = &device.throttle {
                throttle.set(regime.limits_on(&device.performance()))?;
            }
        }
        Ok(())
    }

    /// Starts a thread that moves the limits of the disks that need a governor.
    pub fn start_governing(self) -> Result<Arc<Self>> {
        let disks = Arc::new(self);
        if disks.devices.iter().any(Device::needs_governor) {
            let disks = disks.clone();
            keep_running("disk governor", move || disks.govern())?;
        }
        Ok(disks)
    }

    fn govern(&self) -> Result<()> {
        let mut last_look = Instant::now();
        loop {
            std::thread::sleep(governor::PERIOD);
            let now = Instant::now();
            self.move_limits(now - last_look)?;
            last_look = now;
        }
    }

    fn move_limits(&self, elapsed: Duration) -> Result<()> {
        let mut control = lock(&self.control);
        if control.regime != Regime::Binding {
            return Ok(());
        }
        let mut goals = Vec::new();
        for (device, governor) in self.devices.iter().zip(&mut control.governors) {
            let Some(throttle) = &device.throttle else {
                continue;
            };
            if !device.needs_governor() {
                continue;
            }
            let disk = device.performance();
            let moved = throttle.gauge.read()?.moved;
            // The number of streams only matters to a disk that slows down.
            let waiting = if disk.slowdown.0 > 0.0 {
                threads_in_io(&throttle.group)
            } else {
                0
            };
            let governor = governor.get_or_insert(Governor::new(moved, self.needs_descent));
            if let Some(shares) = governor.look(&disk, moved, waiting, elapsed) {
                goals.push((throttle, throttle::part_of(&disk, shares)));
            }
        }
        self.set_limits(control.regime, &goals)
    }
}

fn threads_in_io(group: &Group) -> usize {
    group
        .threads()
        .into_iter()
        .filter(|&thread| load::is_in_io(thread))
        .count()
}

/// Reading the disks' state.
impl Disks {
    /// Each disk's rates, with all changes so far.
    pub fn performances(&self) -> Vec<DiskPerformance> {
        self.devices.iter().map(Device::performance).collect()
    }

    /// Each disk's rates and counters.
    pub fn sample(&self) -> std::io::Result<Vec<(DiskPerformance, DiskUse)>> {
        let mut samples = Vec::new();
        for device in &self.devices {
            samples.push((device.performance(), device.counters()?));
        }
        Ok(samples)
    }

    pub fn storage_of(&self, host: HostId) -> &Storage {
        &self.storages[host.0]
    }

    /// What limits the disks. `None` for a lab without any.
    pub fn mechanism(&self) -> Option<&'static str> {
        let Some(throttle) = &self.devices.first()?.throttle else {
            return Some("paced");
        };
        match throttle.group.version {
            Version::V1 => Some("blkio"),
            Version::V2 => Some("io.max"),
        }
    }
}
