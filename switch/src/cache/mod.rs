//! Userspace's record of what the kernel has cached, which keeps those entries true to the pipeline
//! and carries their counters back to it.

mod kernel;
mod key;

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_openflow::{PortNo, Traffic};
use testbed_units::Moment;

use crate::DeviceIndex;
use crate::pipeline::{Forwarding, Switch};
pub use kernel::KernelCache;
pub(crate) use key::{Key, Sample, Scope};
use key::{SortedKey, sorted};

const IDLE_LIMIT: Duration = Duration::from_secs(3);
/// Far longer than a packet can spend in the program.
const RETIREMENT: Duration = Duration::from_millis(100);

struct Entry {
    sample: Sample,
    in_port: PortNo,
    decision: Forwarding,
    slot: u32,
    /// The slot's reading when the pipeline was last told.
    folded: Traffic,
    /// And when a watcher was.
    sighted: Traffic,
    last_used: Moment,
}

impl Entry {
    fn fold(&mut self, kernel: &KernelCache, switch: &mut Switch, now: Moment) {
        let counted = kernel.counted(self.slot);
        if counted != self.folded {
            switch.count(
                self.in_port,
                &self.decision,
                counted.since(self.folded),
                now,
            );
            (self.folded, self.last_used) = (counted, now);
        }
    }
}

#[derive(Default)]
struct SwitchEntries {
    live: BTreeMap<SortedKey, Entry>,
    /// Gone from the kernel, but a packet in flight may still be counted in their slots.
    retired: Vec<(SortedKey, Entry)>,
}

impl SwitchEntries {
    fn retire(&mut self, key: SortedKey, entry: Entry, now: Moment) {
        self.retired.push((
            key,
            Entry {
                last_used: now,
                ..entry
            },
        ));
    }
}

pub(crate) struct FlowCache {
    kernel: KernelCache,
    switches: Vec<SwitchEntries>,
    free_slots: Vec<u32>,
}

impl FlowCache {
    pub fn new(kernel: KernelCache, switches: usize) -> Self {
        let free_slots = (0..kernel.capacity).rev().collect();
        let switches = (0..switches).map(|_| SwitchEntries::default()).collect();
        Self {
            kernel,
            switches,
            free_slots,
        }
    }

    pub fn entry_count(&self) -> usize {
        self.switches.iter().map(|entries| entries.live.len()).sum()
    }

    /// Has the kernel repeat `decision` by sending to `devices`, if it can and there is room.
    pub fn insert(
        &mut self,
        switch: usize,
        (sample, in_port): (Sample, PortNo),
        decision: Forwarding,
        devices: &[DeviceIndex],
        now: Moment,
    ) {
        let key = sample.key(decision.depends_on_ports);
        let live = &mut self.switches[switch].live;
        if devices.len() > kernel::MAX_OUTPUTS || live.contains_key(&sorted(key)) {
            return;
        }
        let Some((&slot, outputs)) = self
            .free_slots
            .last()
            .zip(sample.outputs(&decision, devices))
        else {
            return;
        };
        let folded = self.kernel.counted(slot);
        if self.kernel.set(&key, slot, &outputs) {
            self.free_slots.pop();
            live.insert(
                sorted(key),
                Entry {
                    sample,
                    in_port,
                    decision,
                    slot,
                    folded,
                    sighted: folded,
                    last_used: now,
                },
            );
        }
    }

    /// What each entry has carried since this was last asked.
    pub fn sightings(&mut self) -> impl Iterator<Item = (Sample, Traffic)> {
        self.switches
            .iter_mut()
            .flat_map(|entries| entries.live.values_mut())
            .map(|entry| {
                let counted = self.kernel.counted(entry.slot);
                (
                    entry.sample,
                    counted.since(std::mem::replace(&mut entry.sighted, counted)),
                )
            })
    }

    /// Brings the switch's counters up to date.
    pub fn fold(&mut self, index: usize, scope: Scope, switch: &mut Switch, now: Moment) {
        let SwitchEntries { live, retired } = &mut self.switches[index];
        for range in scope.ranges() {
            let retired = retired
                .iter_mut()
                .filter(|(key, _)| range.contains(key))
                .map(|(_, entry)| entry);
            live.range_mut(range.clone())
                .map(|(_, entry)| entry)
                .chain(retired)
                .for_each(|entry| entry.fold(&self.kernel, switch, now));
        }
    }

    /// Asks the pipeline about the entries of `scope` again. An entry that changes is replaced in one step, so
    /// its packets never detour through userspace, where they could be overtaken.
    pub fn revalidate(
        &mut self,
        index: usize,
        scope: Scope,
        switch: &Switch,
        outputs_for: impl Fn(DeviceIndex, &Forwarding) -> Option<Vec<DeviceIndex>>,
        now: Moment,
    ) {
        let decide = |entry: &Entry| switch.decide(entry.in_port, &entry.sample.bytes);
        let is_stale = |_: &SortedKey, entry: &mut Entry| {
            decide(entry) != entry.decision
                || outputs_for(entry.sample.device, &entry.decision).is_none()
        };
        let mut stale = Vec::new();
        scope
            .ranges()
            .into_iter()
            .for_each(|range| stale.extend(self.switches[index].live.extract_if(range, is_stale)));
        for (key, entry) in stale {
            let decision = decide(&entry);
            if let Some(outputs) = outputs_for(entry.sample.device, &decision) {
                self.insert(
                    index,
                    (entry.sample, entry.in_port),
                    decision,
                    &outputs,
                    now,
                );
            }
            if !self.switches[index].live.contains_key(&key) {
                self.kernel.unset(&key.2);
            }
            self.switches[index].retire(key, entry, now);
        }
    }

    /// Folds the counters, then forgets idle entries and frees the slots of retired ones.
    pub fn sweep(&mut self, index: usize, switch: &mut Switch, now: Moment) {
        self.fold(index, Scope::All, switch, now);
        let entries = &mut self.switches[index];
        let settled = entries
            .retired
            .extract_if(.., |(_, entry)| now.since(entry.last_used) >= RETIREMENT);
        self.free_slots.extend(settled.map(|(_, entry)| entry.slot));
        let is_idle = |_: &SortedKey, entry: &mut Entry| now.since(entry.last_used) >= IDLE_LIMIT;
        for (key, entry) in entries.live.extract_if(.., is_idle).collect::<Vec<_>>() {
            self.kernel.unset(&key.2);
            entries.retire(key, entry, now);
        }
        if entries.live.is_empty() && entries.retired.is_empty() {
            *entries = SwitchEntries::default();
        }
    }
}
