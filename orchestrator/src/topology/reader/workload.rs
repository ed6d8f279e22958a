//! The job, and the check that it fits the disks.

use testbed_units::{Bytes, Seed};
use testbed_workloads::job::{Layout, Sort};
use testbed_workloads::records::RECORD_BYTES;

use super::{Reader, values};
use crate::topology::document::Item;
use crate::topology::limits;

const KEYS: &[&str] =
    &["size", "block", "reducers", "replication", "slots", "parallel_copies", "data"];
const DEFAULT_BLOCK: Bytes = Bytes(8_000_000);
/// Of a disk's size. The rest is for the file system itself.
const USABLE_PERCENT: u64 = 90;
/// Files take whole blocks.
const FILE_OVERHEAD: Bytes = Bytes(4096);

impl Reader<'_> {
    pub(super) fn read_workload(&mut self, workload: &Item) {
        let before = self.problems.count();
        self.check_keys(workload, "workload", &["sort"]);
        let Some(item) = workload.get("sort") else {
            if self.problems.count() == before {
                self.problems
                    .add(&workload.place, "describe the job, as in \"sort: {size: 512MB}\"");
            }
            return;
        };
        self.check_keys(item, "setting of sort", KEYS);
        self.field(item, "data", |text| values::choice(text, "kind of data", &["real"]));
        let sizes = Bytes(RECORD_BYTES as u64)..=Bytes(1_000_000_000_000);
        let size = self
            .required(item, "size", "512MB", |text| values::within(text, "a sort's size", sizes));
        let block =
            self.field(item, "block", |text| values::within(text, "a block", limits::BLOCK));
        let hosts = self.lab.hosts.len();
        let mut count = |key, most, default| {
            self.field(item, key, |text| values::count(text, key, 1..=most)).unwrap_or(default)
        };
        let sort = Sort {
            size: size.unwrap_or_default(),
            block: block.unwrap_or(DEFAULT_BLOCK),
            reducers: count("reducers", limits::REDUCERS, hosts),
            replication: count("replication", hosts.min(16), 1),
            slots: count("slots", 64, 2),
            parallel_copies: count("parallel_copies", 256, 5),
        };
        if self.problems.count() == before
            && let Err(why) = self.check_fit(sort)
        {
            self.problems.add(&item.get("size").unwrap_or(item).place, why);
        }
        self.lab.workload = Some(sort);
    }

    fn check_fit(&self, sort: Sort) -> Result<(), String> {
        let hosts = self.lab.hosts.len();
        let transfers = sort.maps().saturating_mul(sort.reducers.max(hosts));
        if transfers > limits::TRANSFERS {
            let (maps, most) = (sort.maps(), limits::TRANSFERS);
            return Err(format!(
                "{maps} maps make {transfers} transfers, over the limit of {most}; use larger blocks"
            ));
        }
        // Replicas fall where the seed says. `run` checks again with its own.
        let layout = Layout { sort, hosts, seed: Seed(1) };
        self.lab.check_room_for(&layout)
    }
}

impl crate::topology::Lab {
    /// Whether the input, the map outputs and all copies of the output fit on their disks.
    pub fn check_room_for(&self, layout: &Layout) -> Result<(), String> {
        let mut needed = vec![(Bytes(0), 0); self.disks.len()];
        for ((host, bytes), files) in
            self.hosts.iter().zip(layout.bytes_stored()).zip(layout.files_stored())
        {
            // One file more for the host's folder.
            host.disk.inspect(|disk| {
                needed[disk.0] = (needed[disk.0].0 + bytes, needed[disk.0].1 + files + 1)
            });
        }
        let sizes = needed.iter().map(|&(bytes, files)| {
            let size =
                (bytes + FILE_OVERHEAD.times(files)).max(limits::DISK_SIZE_PER_FILE.times(files));
            Bytes(size.0 / USABLE_PERCENT * 100)
        });
        match self.disks.iter().zip(sizes).find(|(disk, size)| *size > disk.size) {
            None => Ok(()),
            Some((disk, size)) => Err(format!(
                "the job needs a disk of {size} where {} has {}; raise the disk's size or shrink the job",
                disk.name, disk.size
            )),
        }
    }
}
