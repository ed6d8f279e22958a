//! The check that what a workload stores fits on the lab's disks.

use testbed_units::{Bytes, Contrast};
use testbed_workloads::layout::Footprint;
use testbed_workloads::storage::REQUEST_BYTES;

use crate::{Lab, limits};

/// Files can fill this much of a disk's size. The rest is for the file system itself.
const USABLE_PERCENT: u64 = 90;
/// A file takes whole blocks, so it may waste this much.
const FILE_OVERHEAD: Bytes = Bytes(4096);
/// Beside its records, each host has a folder, and a file for sized data.
const EXTRA_FILES_PER_HOST: u64 = 2;
const EXTRA_BYTES_PER_HOST: Bytes = Bytes(REQUEST_BYTES as u64);

/// What the hosts of one disk store on it together.
#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: Bytes,
    files: u64,
}

impl Usage {
    /// The size of the smallest disk that has both the blocks and the inodes for this.
    fn disk_size(self) -> Bytes {
        let for_blocks = self.bytes + FILE_OVERHEAD.times(self.files);
        let for_inodes = limits::DISK_SIZE_PER_FILE.times(self.files);
        let usable = for_blocks.max(for_inodes);
        Bytes(usable.0 / USABLE_PERCENT * 100)
    }
}

impl<Time> Lab<Time> {
    /// Checks that what each host stores fits on its disk. `footprints` has one for each host.
    pub fn check_room_for(&self, footprints: &[Footprint]) -> Result<(), String> {
        let mut usages = vec![Usage::default(); self.disks.len()];
        for (host, footprint) in self.hosts.iter().zip(footprints) {
            if let Some(disk) = host.disk {
                let usage = &mut usages[disk.0];
                usage.bytes += footprint.stored + EXTRA_BYTES_PER_HOST;
                usage.files += footprint.files + EXTRA_FILES_PER_HOST;
            }
        }
        for (disk, usage) in self.disks.iter().zip(usages) {
            let needed = usage.disk_size();
            if needed > disk.size {
                let sizes = Contrast::of(needed, disk.size);
                return Err(format!(
                    "the job needs a disk of {} where {} has {}; raise the disk's size, \
                     shrink the job, or use \"data: sized\"",
                    sizes.value, disk.name, sizes.limit
                ));
            }
        }
        Ok(())
    }
}
