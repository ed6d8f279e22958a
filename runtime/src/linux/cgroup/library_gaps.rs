//! What `cgroups-rs` cannot do, and this module therefore does by hand. If one of these tests fails
//! after an upgrade, that piece of code can go. Plain folders stand in for the groups.

use std::fs;
use std::path::{Path, PathBuf};

use cgroups_rs::blkio::BlkIoController;
use cgroups_rs::cpu::CpuController;
use cgroups_rs::hierarchies::Mountinfo;
use cgroups_rs::memory::MemController;
use cgroups_rs::{Cgroup, Controller as _, Subsystem};
use nix::errno::Errno;
use testbed_units::Rate;

use super::hierarchy::Hierarchy;
use super::{Controller, Group, Version};
use crate::linux::errno_of;
use crate::linux::loop_disk::DeviceNumber;

const DEVICE: DeviceNumber = DeviceNumber { major: 7, minor: 3 };

fn group_at(folder: &Path) -> Group {
    Group {
        folder: folder.into(),
        version: Version::V2,
    }
}

#[test]
fn it_does_not_know_which_part_of_a_hierarchy_a_container_has_mounted() {
    let mount = "30 1 0:26 /box /mnt rw - cgroup cgroup rw,cpu";
    // This is all that the library keeps of that line.
    let known = Mountinfo {
        mount_point: "/mnt".into(),
        fs_type: ("cgroup".into(), None),
        super_opts: vec!["cpu".into()],
    };
    assert!(!format!("{known:?}").contains("/box"));

    let found = Hierarchy::locate(Controller::Cpu, mount, "2:cpu:/box/job").unwrap();
    assert_eq!(found.own_group, known.mount_point.join("job"));
}

#[test]
fn it_does_not_say_why_a_group_could_not_be_made() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let child = CpuController::new(file.path().join("child"), true);
    let () = child.create();
    assert!(!child.exists());

    let why = group_at(file.path()).child("child").unwrap_err();
    assert_eq!(errno_of(&why), Some(Errno::ENOTDIR));
}

/// A v2 tree that does not start at `/sys/fs/cgroup`, such as a scope that systemd has delegated.
#[derive(Clone, Debug)]
struct Subtree(PathBuf);

impl cgroups_rs::Hierarchy for Subtree {
    fn subsystems(&self) -> Vec<Subsystem> {
        Vec::new()
    }

    fn root(&self) -> PathBuf {
        self.0.clone()
    }

    fn root_control_group(&self) -> Cgroup {
        Cgroup::load(Box::new(self.clone()), "")
    }

    fn parent_control_group(&self, _: &str) -> Cgroup {
        self.root_control_group()
    }

    fn v2(&self) -> bool {
        true
    }
}

#[test]
fn it_reports_success_when_controllers_could_not_be_handed_down() {
    let folder = tempfile::tempdir().unwrap();
    // Nobody can write to a folder as if it were a file.
    fs::create_dir(folder.path().join("cgroup.subtree_control")).unwrap();
    assert!(Cgroup::new(Box::new(Subtree(folder.path().into())), "child").is_ok());

    assert!(group_at(folder.path()).hand_down(Controller::Cpu).is_err());
}

#[test]
fn it_writes_the_two_limits_of_a_disk_apart() {
    let folder = tempfile::tempdir().unwrap();
    let last_write = || fs::read_to_string(folder.path().join("io.max")).unwrap();
    let disks = BlkIoController::new(folder.path().into(), true);
    disks.throttle_read_bps_for_device(7, 3, 1000).unwrap();
    disks.throttle_write_bps_for_device(7, 3, 2000).unwrap();
    assert_eq!(last_write(), "7:3 wbps=2000");

    let read = Some(Rate::from_bytes_per_second(1000));
    let write = Some(Rate::from_bytes_per_second(2000));
    group_at(folder.path())
        .limit_disk_at_once(DEVICE, read, write)
        .unwrap();
    assert_eq!(last_write(), "7:3 rbps=1000 wbps=2000");
}

#[test]
fn it_cannot_read_back_the_limits_of_disks_and_swap_on_v2() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file, text| fs::write(folder.path().join(file), text).unwrap();
    write("io.max", "7:3 rbps=1000 wbps=max riops=max wiops=max\n");
    let disks = BlkIoController::new(folder.path().into(), true);
    assert!(disks.blkio().throttle.read_bps_device.is_empty());

    // No limit at all reads as the strictest one.
    write("memory.swap.max", "max\n");
    write("memory.swap.events", "fail 0\n");
    let memory = MemController::new(folder.path().into(), true);
    assert_eq!(memory.memswap().limit_in_bytes, 0);
}

#[test]
fn it_does_not_notice_a_limit_that_was_not_kept() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/dev/null", folder.path().join("io.max")).unwrap();
    let disks = BlkIoController::new(folder.path().into(), true);
    assert!(disks.throttle_read_bps_for_device(7, 3, 1000).is_ok());

    let read = Some(Rate::from_bytes_per_second(1000));
    let why = group_at(folder.path())
        .limit_disk(DEVICE, read, None)
        .unwrap_err();
    assert!(why.to_string().contains("instead of"), "{why}");
}
