//! The lab's control groups: one for each disk, and one for each host with a CPU or memory limit.
//! On v2 a process is in one group only, so a host's lies inside its disk's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};
use testbed_labfile::{DiskId, RealLab};
use testbed_units::HostId;

use crate::linux::cgroup::{Controller, Group, Version};
use crate::linux::means_unavailable;
use crate::plan::Origins;
use crate::protocol::Purpose;
use crate::protocol::requests::Launch;
use crate::registry::{CGROUP_PREFIX, LabFolder};

/// A script may limit the CPU of a host that it adds.
pub fn controllers_needed(lab: &RealLab, purpose: Purpose) -> Vec<Controller> {
    let mut controllers = Vec::new();
    if !lab.disks.is_empty() {
        controllers.push(Controller::Io);
    }
    if purpose == Purpose::Script || lab.hosts.iter().any(|host| host.cpu.is_some()) {
        controllers.push(Controller::Cpu);
    }
    if lab.hosts.iter().any(|host| host.memory.is_some()) {
        controllers.push(Controller::Memory);
    }
    controllers
}

/// The groups under which the lab's own will go.
pub(super) struct Homes {
    groups: BTreeMap<Controller, Group>,
    pub notes: Vec<String>,
}

impl Homes {
    /// Must run in the caller's PID namespace, where the processes of a container are visible.
    pub fn prepare(launch: &Launch) -> Result<Self> {
        let mut homes = Self {
            groups: BTreeMap::new(),
            notes: Vec::new(),
        };
        // All are found first, because vacating a group moves this process out of it.
        let mut found = Vec::new();
        let purpose = launch.options.purpose;
        for controller in controllers_needed(&launch.lab, purpose) {
            found.push((controller, Group::home(controller, launch.has_own_cgroup)));
        }
        for (controller, home) in found {
            match home.and_then(|home| homes.add(controller, home, launch.has_own_cgroup)) {
                // Most scripts set no limit. One that does is told then.
                Err(_) if purpose == Purpose::Script => {}
                // Disks have another mechanism. CPU and memory limits have none.
                Err(why) if controller == Controller::Io && means_unavailable(&why) => {}
                other => other.with_context(|| {
                    let name = controller.name(Version::V2);
                    format!("the hosts' {name} limits need root and a writable cgroup tree")
                })?,
            }
        }
        Ok(homes)
    }

    fn add(&mut self, controller: Controller, home: Group, has_own_cgroup: bool) -> Result<()> {
        access(&home.folder, AccessFlags::W_OK)?;
        if home.vacate()? && !has_own_cgroup {
            let folder = home.folder.display();
            self.notes.push(format!(
                "moved this container's processes to {folder}/init, \
                 as cgroup v2 requires for limits"
            ));
        }
        home.hand_down(controller)?;
        self.groups.insert(controller, home);
        Ok(())
    }
}

pub(super) struct Cgroups {
    /// The lab's own group under each controller.
    roots: BTreeMap<Controller, Group>,
    /// Empty if the kernel cannot limit disks here.
    disks: Vec<Group>,
    hosts: Vec<Vec<Group>>,
}

impl Cgroups {
    pub fn create(lab: &RealLab, folder: &LabFolder, homes: Homes) -> Result<Self> {
        // Users with separate registries share the cgroup tree, and may choose the same name.
        let stamp = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos();
        let name = format!("{CGROUP_PREFIX}{}-{stamp:x}", lab.name);
        let mut roots = BTreeMap::new();
        for (controller, home) in homes.groups {
            folder.note_cgroup(&home.folder.join(&name))?;
            let root = home.child(&name)?;
            root.hand_down(controller)?;
            roots.insert(controller, root);
        }
        let mut disks = Vec::new();
        if let Some(root) = roots.get(&Controller::Io) {
            for index in 0..lab.disks.len() {
                disks.push(root.child(&format!("disk-{index}"))?);
            }
        }
        let mut hosts = Vec::new();
        for id in lab.host_ids() {
            hosts.push(Self::groups_of_host(lab, id, &roots, &disks)?);
        }
        Ok(Self {
            roots,
            disks,
            hosts,
        })
    }

    /// The groups of `lab`, which is `old_lab` after an edit.
    pub fn edited(&self, old_lab: &RealLab, lab: &RealLab, origins: &Origins) -> Result<Self> {
        let mut hosts = Vec::new();
        for (id, host) in lab.host_ids().zip(&lab.hosts) {
            hosts.push(match origins.hosts[id.0] {
                Some(old) if old_lab.hosts[old.0].cpu == host.cpu => self.hosts[old.0].clone(),
                _ => Self::groups_of_host(lab, id, &self.roots, &self.disks)?,
            });
        }
        Ok(Self {
            roots: self.roots.clone(),
            disks: self.disks.clone(),
            hosts,
        })
    }

    fn groups_of_host(
        lab: &RealLab,
        id: HostId,
        roots: &BTreeMap<Controller, Group>,
        disks: &[Group],
    ) -> Result<Vec<Group>> {
        let host = &lab.hosts[id.0];
        let name = format!("host-{}", host.name);
        let disk = host.disk.and_then(|disk| disks.get(disk.0));
        let own_group = |controller| {
            let root = roots.get(&controller).with_context(|| {
                format!(
                    "the limits of {} need root and a writable cgroup tree",
                    host.name
                )
            })?;
            if let Some(disk) = disk
                && disk.version == Version::V2
                && root.version == Version::V2
            {
                disk.hand_down(controller)?;
                return disk.child(&name);
            }
            root.child(&name)
        };
        let mut groups = match disk {
            Some(disk) if disk.version == Version::V2 => vec![disk.child(&name)?],
            Some(disk) => vec![disk.clone()],
            None => Vec::new(),
        };
        if let Some(share) = host.cpu {
            let group = own_group(Controller::Cpu)?;
            group
                .limit_cpu(share)
                .with_context(|| format!("limit the CPU of {}", host.name))?;
            groups.push(group);
        }
        if let Some(bytes) = host.memory {
            let group = own_group(Controller::Memory)?;
            group
                .limit_memory(bytes)
                .with_context(|| format!("limit the memory of {}", host.name))?;
            groups.push(group);
        }
        groups.dedup();
        Ok(groups)
    }

    pub fn of_disk(&self, disk: DiskId) -> Option<&Group> {
        self.disks.get(disk.0)
    }

    pub fn has_killed_for_memory(&self, host: HostId) -> bool {
        self.hosts[host.0].iter().any(Group::has_killed_for_memory)
    }

    pub fn procs_files(&self, host: HostId) -> Vec<PathBuf> {
        self.hosts[host.0].iter().map(Group::procs_file).collect()
    }
}
