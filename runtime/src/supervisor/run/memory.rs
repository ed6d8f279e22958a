//! Whether a job fits into this machine. Disks live in memory, and so do the tasks' buffers.

use std::fs;

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::statvfs;
use testbed_units::{Bytes, Contrast};
use testbed_workloads::layout::Footprint;

use crate::registry::LabFolder;

pub fn check_room_for(footprints: &[Footprint], folder: &LabFolder) -> Result<()> {
    let stored: Bytes = footprints.iter().map(|host| host.stored).sum();
    let buffers: Bytes = footprints.iter().map(|host| host.memory).sum();
    let room_in_memory = available_memory()?.saturating_sub(buffers);
    let tmpfs = statvfs(&folder.inside())?;
    let room_in_tmpfs = Bytes(tmpfs.blocks_available() * tmpfs.fragment_size());
    let room = room_in_memory.min(room_in_tmpfs);
    let Contrast { value, limit } = Contrast::of(stored, room);
    ensure!(
        stored <= room,
        "the job stores {value} on disks that live in memory, and this machine has room for \
         {limit}; shrink the job, or use \"data: sized\""
    );
    Ok(())
}

fn available_memory() -> Result<Bytes> {
    let meminfo = fs::read_to_string("/proc/meminfo")?;
    let amount = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"));
    let amount = amount.context("read /proc/meminfo")?;
    let kibibytes: u64 = amount.trim_end_matches("kB").trim().parse()?;
    Ok(Bytes(kibibytes * 1024))
}
