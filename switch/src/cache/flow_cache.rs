//! Userspace's record of what the kernel has cached. It keeps those entries true to the pipeline,
//! and carries their counters back to it.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_openflow::{PortNo, Traffic};
use testbed_units::Moment;

use super::kernel::{KernelCache, MAX_OUTPUTS};
use super::key::SortedKey;
use super::sample::Sample;
use super::scope::Scope;
use crate::device::DeviceIndex;
use crate::pipeline::{Forwarding, Switch};

const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
/// A removed entry keeps its slot for far longer than a packet can spend in the eBPF program.
const SLOT_REUSE_DELAY: Duration = Duration::from_millis(100);

struct Entry {
    sample: Sample,
    in_port: PortNo,
    forwarding: Forwarding,
    /// Which of the kernel's counters counts the entry's packets.
    slot: u32,
    /// What the slot read when the pipeline was last told.
    told_to_pipeline: Traffic,
    /// What the slot read when a watcher was last told.
    told_to_watcher: Traffic,
    last_used: Moment,
}

impl Entry {
    fn sync_counters(&mut self, kernel: &KernelCache, switch: &mut Switch, now: Moment) {
        let counted = kernel.counted(self.slot);
        if counted == self.told_to_pipeline {
            return;
        }
        let traffic = counted.since(self.told_to_pipeline);
        switch.count(self.in_port, &self.forwarding, traffic, now);
        self.told_to_pipeline = counted;
        self.last_used = now;
    }

    fn take_watched_traffic(&mut self, kernel: &KernelCache) -> Traffic {
        let counted = kernel.counted(self.slot);
        let traffic = counted.since(self.told_to_watcher);
        self.told_to_watcher = counted;
        traffic
    }

    /// What the pipeline would do with the entry's packets now.
    fn current_forwarding(&self, switch: &Switch) -> Forwarding {
        switch.trace(self.in_port, &self.sample.bytes)
    }

    /// Takes on `forwarding` if only its queues are new, and returns whether it did. The entry then
    /// keeps its slot, so a controller can reorder flows often without using up slots.
    fn change_queues(
        &mut self,
        kernel: &mut KernelCache,
        forwarding: &Forwarding,
        devices: &[DeviceIndex],
    ) -> bool {
        if !self.forwarding.equals_but_for_queues(forwarding) {
            return false;
        }
        let Some(outputs) = self.sample.outputs(forwarding, devices) else {
            return false;
        };
        if !kernel.insert(&self.sample.key_for(forwarding), self.slot, &outputs) {
            return false;
        }
        self.forwarding.clone_from(forwarding);
        true
    }
}

#[derive(Default)]
struct SwitchEntries {
    live: BTreeMap<SortedKey, Entry>,
    /// These are gone from the kernel, but a packet in flight may still be counted in their slots.
    retired: Vec<(SortedKey, Entry)>,
}

impl SwitchEntries {
    fn retire(&mut self, key: SortedKey, mut entry: Entry, now: Moment) {
        entry.last_used = now;
        self.retired.push((key, entry));
    }
}

/// In each method, `index` is a switch's slot in the fabric.
pub(crate) struct FlowCache {
    kernel: KernelCache,
    switches: Vec<SwitchEntries>,
    free_slots: Vec<u32>,
}

impl FlowCache {
    pub fn new(kernel: KernelCache) -> Self {
        let free_slots = (0..kernel.capacity).rev().collect();
        Self {
            kernel,
            switches: Vec::new(),
            free_slots,
        }
    }

    pub fn add_switch(&mut self) {
        self.switches.push(SwitchEntries::default());
    }

    pub fn entry_count(&self) -> usize {
        self.switches.iter().map(|entries| entries.live.len()).sum()
    }

    /// Has the kernel repeat `forwarding` by sending to `devices`, if it can and there is room.
    pub fn insert(
        &mut self,
        index: usize,
        sample: Sample,
        in_port: PortNo,
        forwarding: Forwarding,
        devices: &[DeviceIndex],
        now: Moment,
    ) {
        let key = sample.key_for(&forwarding);
        let sorted_key = SortedKey::new(key);
        let live = &mut self.switches[index].live;
        if devices.len() > MAX_OUTPUTS || live.contains_key(&sorted_key) {
            return;
        }
        let Some(&slot) = self.free_slots.last() else {
            return;
        };
        let Some(outputs) = sample.outputs(&forwarding, devices) else {
            return;
        };
        // A slot is never reset, so it may hold the counts of earlier entries.
        let counted = self.kernel.counted(slot);
        if !self.kernel.insert(&key, slot, &outputs) {
            return;
        }
        self.free_slots.pop();
        let entry = Entry {
            sample,
            in_port,
            forwarding,
            slot,
            told_to_pipeline: counted,
            told_to_watcher: counted,
            last_used: now,
        };
        live.insert(sorted_key, entry);
    }

    /// Tells `watcher` what each entry has carried since this was last called.
    pub fn take_traffic(&mut self, mut watcher: impl FnMut(Sample, Traffic)) {
        for entries in &mut self.switches {
            for entry in entries.live.values_mut() {
                let traffic = entry.take_watched_traffic(&self.kernel);
                watcher(entry.sample, traffic);
            }
        }
    }

    /// Adds what the kernel has counted for the entries of `scope` to the switch's counters.
    pub fn sync_counters(&mut self, index: usize, scope: Scope, switch: &mut Switch, now: Moment) {
        let entries = &mut self.switches[index];
        for range in scope.key_ranges() {
            for (_, entry) in entries.live.range_mut(range.clone()) {
                entry.sync_counters(&self.kernel, switch, now);
            }
            for (key, entry) in &mut entries.retired {
                if range.contains(key) {
                    entry.sync_counters(&self.kernel, switch, now);
                }
            }
        }
    }

    /// Asks the pipeline about the entries of `scope` again. An entry that changes is replaced in
    /// one step, so its packets never detour through userspace, where they could be overtaken.
    pub fn revalidate(
        &mut self,
        index: usize,
        scope: Scope,
        switch: &Switch,
        output_devices: impl Fn(DeviceIndex, &Forwarding) -> Option<Vec<DeviceIndex>>,
        now: Moment,
    ) {
        let is_stale = |_: &SortedKey, entry: &mut Entry| {
            entry.current_forwarding(switch) != entry.forwarding
                || output_devices(entry.sample.device, &entry.forwarding).is_none()
        };
        let mut stale = Vec::new();
        for range in scope.key_ranges() {
            stale.extend(self.switches[index].live.extract_if(range, is_stale));
        }
        for (sorted_key, mut entry) in stale {
            let forwarding = entry.current_forwarding(switch);
            if let Some(devices) = output_devices(entry.sample.device, &forwarding) {
                if entry.change_queues(&mut self.kernel, &forwarding, &devices) {
                    self.switches[index].live.insert(sorted_key, entry);
                    continue;
                }
                self.insert(
                    index,
                    entry.sample,
                    entry.in_port,
                    forwarding,
                    &devices,
                    now,
                );
            }
            let entries = &mut self.switches[index];
            let was_replaced = entries.live.contains_key(&sorted_key);
            if !was_replaced {
                self.kernel.remove(&sorted_key.key);
            }
            entries.retire(sorted_key, entry, now);
        }
    }

    /// Brings the counters up to date, frees the slots of retired entries, and retires idle ones.
    pub fn sweep(&mut self, index: usize, switch: &mut Switch, now: Moment) {
        self.sync_counters(index, Scope::All, switch, now);
        let entries = &mut self.switches[index];

        let is_reusable =
            |(_, entry): &mut (SortedKey, Entry)| now.since(entry.last_used) >= SLOT_REUSE_DELAY;
        for (_, entry) in entries.retired.extract_if(.., is_reusable) {
            self.free_slots.push(entry.slot);
        }

        let is_idle = |_: &SortedKey, entry: &mut Entry| now.since(entry.last_used) >= IDLE_TIMEOUT;
        let idle: Vec<_> = entries.live.extract_if(.., is_idle).collect();
        for (sorted_key, entry) in idle {
            self.kernel.remove(&sorted_key.key);
            entries.retire(sorted_key, entry, now);
        }

        if entries.live.is_empty() && entries.retired.is_empty() {
            // This gives back the memory that the empty collections still hold.
            *entries = SwitchEntries::default();
        }
    }
}
