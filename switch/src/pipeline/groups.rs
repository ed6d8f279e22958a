//! The group table: how groups are added, changed, deleted and counted (sections 5.6 and 6.5).

use std::collections::{BTreeMap, BTreeSet};

use testbed_openflow::{
    Action, Bucket, ErrorCode, Group, GroupFeatures, GroupId, GroupKind, GroupMod, GroupStats,
    ModCommand, PortNo, Refusal, Traffic,
};
use testbed_units::Moment;

use super::forwarding::GroupVisit;

const MAX_GROUPS: usize = 65_536;
/// This limit keeps a group small enough to be listed in one message.
const MAX_BUCKETS: usize = 1024;

pub(super) const FEATURES: GroupFeatures = GroupFeatures {
    // All four kinds of group are supported.
    kinds: 0xf,
    // So are weights, liveness, chaining, and checks of chains.
    capabilities: 0xf,
    max_groups: [MAX_GROUPS as u32; 4],
    actions: [Action::TYPE_BITMAP; 4],
};

#[derive(Debug)]
struct Entry {
    group: Group,
    created: Moment,
    traffic: Traffic,
    buckets: Vec<Traffic>,
}

#[derive(Debug, Default)]
pub(super) struct Groups {
    entries: BTreeMap<GroupId, Entry>,
    /// The buckets and actions of all groups together.
    size: usize,
}

/// What the group counts for against the switch's limit on actions.
pub(super) fn size_of(group: &Group) -> usize {
    group.buckets.len() + group.actions().count()
}

/// The groups that `group` sends to.
fn chained_from(group: &Group) -> impl Iterator<Item = GroupId> {
    group.actions().filter_map(Action::group)
}

fn watches_nothing(bucket: &Bucket) -> bool {
    bucket.watch_port == PortNo::ANY && bucket.watch_group == GroupId::ANY
}

fn watches_reserved_id(bucket: &Bucket) -> bool {
    let is_reserved_port = !bucket.watch_port.is_physical() && bucket.watch_port != PortNo::ANY;
    let is_reserved_group = bucket.watch_group > GroupId::MAX && bucket.watch_group != GroupId::ANY;
    is_reserved_port || is_reserved_group
}

impl Groups {
    pub fn contains(&self, id: GroupId) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn get(&self, id: GroupId) -> Option<&Group> {
        self.entries.get(&id).map(|entry| &entry.group)
    }

    pub fn all(&self) -> impl Iterator<Item = &Group> {
        self.entries.values().map(|entry| &entry.group)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn count(&mut self, visit: &GroupVisit, traffic: Traffic) {
        let Some(entry) = self.entries.get_mut(&visit.group) else {
            return;
        };
        entry.traffic += traffic;
        // The group may have lost buckets since the flow cache counted these packets.
        if let Some(buckets) = entry.buckets.get_mut(visit.buckets.clone()) {
            for bucket in buckets {
                *bucket += traffic;
            }
        }
    }

    /// `used_by_rules` has a group's id once for each time that a rule sends to it.
    pub fn stats(
        &self,
        wanted: GroupId,
        used_by_rules: impl Iterator<Item = GroupId>,
        now: Moment,
    ) -> Vec<GroupStats> {
        let used_by_groups = self.all().flat_map(chained_from);
        let mut reference_count = BTreeMap::new();
        for id in used_by_rules.chain(used_by_groups) {
            *reference_count.entry(id).or_insert(0) += 1;
        }
        let mut stats = Vec::new();
        for (&id, entry) in &self.entries {
            if wanted == GroupId::ALL || wanted == id {
                stats.push(GroupStats {
                    id,
                    reference_count: reference_count.get(&id).copied().unwrap_or(0),
                    traffic: entry.traffic,
                    age: now.since(entry.created),
                    buckets: entry.buckets.clone(),
                });
            }
        }
        stats
    }

    /// The caller must have checked the buckets' actions.
    pub fn apply(&mut self, change: GroupMod, now: Moment) -> Result<(), Refusal> {
        let GroupMod { command, group } = change;
        if command == ModCommand::Delete && group.id == GroupId::ALL {
            *self = Self::default();
            return Ok(());
        }
        if group.id > GroupId::MAX {
            return ErrorCode::GROUP_INVALID.refuse("the id is reserved");
        }
        let exists = self.contains(group.id);
        match command {
            ModCommand::Delete => self.delete(group.id),
            ModCommand::Add if exists => ErrorCode::GROUP_EXISTS.refuse("the group exists"),
            ModCommand::Add if self.entries.len() >= MAX_GROUPS => {
                ErrorCode::GROUP_TABLE_FULL.refuse(format!("over {MAX_GROUPS} groups"))
            }
            ModCommand::Modify if !exists => ErrorCode::GROUP_UNKNOWN.refuse("no such group"),
            ModCommand::Add | ModCommand::Modify => self.insert(group, now),
        }
    }

    fn delete(&mut self, id: GroupId) -> Result<(), Refusal> {
        if self.all().flat_map(chained_from).any(|other| other == id) {
            return ErrorCode::GROUP_CHAINED.refuse("another group sends to this one");
        }
        if let Some(entry) = self.entries.remove(&id) {
            self.size -= size_of(&entry.group);
        }
        Ok(())
    }

    fn insert(&mut self, group: Group, now: Moment) -> Result<(), Refusal> {
        self.check(&group)?;
        self.size += size_of(&group);
        let mut entry = Entry {
            created: now,
            traffic: Traffic::default(),
            buckets: vec![Traffic::default(); group.buckets.len()],
            group,
        };
        // A modified group keeps its age and its own counters, but not those of its buckets.
        if let Some(earlier) = self.entries.get(&entry.group.id) {
            entry.created = earlier.created;
            entry.traffic = earlier.traffic;
            self.size -= size_of(&earlier.group);
        }
        self.entries.insert(entry.group.id, entry);
        Ok(())
    }

    fn check(&self, group: &Group) -> Result<(), Refusal> {
        if group.kind == GroupKind::Indirect && group.buckets.len() != 1 {
            return ErrorCode::GROUP_INVALID.refuse("an indirect group has one bucket");
        }
        if group.buckets.len() > MAX_BUCKETS {
            return ErrorCode::GROUP_OUT_OF_BUCKETS.refuse(format!("over {MAX_BUCKETS} buckets"));
        }
        if group.kind == GroupKind::FastFailover && group.buckets.iter().any(watches_reserved_id) {
            return ErrorCode::GROUP_BAD_WATCH.refuse("a reserved port or group cannot be watched");
        }
        if group.kind == GroupKind::FastFailover && group.buckets.iter().any(watches_nothing) {
            return ErrorCode::GROUP_INVALID.refuse("each bucket must watch a port or a group");
        }
        if self.would_loop(group) {
            return ErrorCode::GROUP_LOOP.refuse("the group would send to itself");
        }
        Ok(())
    }

    fn would_loop(&self, group: &Group) -> bool {
        let mut to_visit: Vec<_> = chained_from(group).collect();
        let mut visited = BTreeSet::new();
        while let Some(id) = to_visit.pop() {
            if id == group.id {
                return true;
            }
            let is_first_visit = visited.insert(id);
            if is_first_visit && let Some(next) = self.get(id) {
                to_visit.extend(chained_from(next));
            }
        }
        false
    }
}
