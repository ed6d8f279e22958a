//! The group table (sections 5.6 and 6.5).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use testbed_openflow::{
    Action, Edit, ErrorCode, Group, GroupFeatures, GroupId, GroupKind, GroupMod, GroupStats,
    PortNo, Refusal, Traffic,
};
use testbed_units::Moment;

const MAX_GROUPS: usize = 65_536;
/// Keeps a group small enough to be listed in one message.
const MAX_BUCKETS: usize = 1024;

pub(super) const FEATURES: GroupFeatures = GroupFeatures {
    kinds: 0xf,
    // Weights, liveness, chaining, and checks of chains.
    capabilities: 0xf,
    max_groups: [MAX_GROUPS as u32; 4],
    actions: [Action::KINDS; 4],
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
    /// Buckets and actions, in all.
    size: usize,
}

pub(super) fn size_of(group: &Group) -> usize {
    group.buckets.len() + group.actions().count()
}

impl Groups {
    pub fn get(&self, id: GroupId) -> Option<&Group> {
        self.entries.get(&id).map(|entry| &entry.group)
    }

    pub fn all(&self) -> impl Iterator<Item = &Group> {
        self.entries.values().map(|entry| &entry.group)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn count(&mut self, id: GroupId, buckets: Range<usize>, traffic: Traffic) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.traffic += traffic;
            entry
                .buckets
                .get_mut(buckets)
                .into_iter()
                .flatten()
                .for_each(|bucket| *bucket += traffic);
        }
    }

    /// `named` has a group's id for each rule that sends to it.
    pub fn stats(
        &self,
        wanted: GroupId,
        named: impl Iterator<Item = GroupId>,
        now: Moment,
    ) -> Vec<GroupStats> {
        let mut users = BTreeMap::new();
        let chained = self
            .all()
            .flat_map(Group::actions)
            .filter_map(Action::group);
        named
            .chain(chained)
            .for_each(|id| *users.entry(id).or_insert(0) += 1);
        let chosen = self
            .entries
            .iter()
            .filter(|(id, _)| [GroupId::ALL, **id].contains(&wanted));
        chosen
            .map(|(&id, entry)| GroupStats {
                id,
                users: users.get(&id).copied().unwrap_or(0),
                traffic: entry.traffic,
                age: now.since(entry.created),
                buckets: entry.buckets.clone(),
            })
            .collect()
    }

    /// The caller has checked the buckets' actions.
    pub fn apply(
        &mut self,
        GroupMod { command, group }: GroupMod,
        now: Moment,
    ) -> Result<(), Refusal> {
        let id = group.id;
        let earlier = match (command, self.entries.contains_key(&id)) {
            (Edit::Delete, _) if id == GroupId::ALL => {
                *self = Self::default();
                None
            }
            _ if id > GroupId::MAX => return ErrorCode::GROUP_INVALID.refuse("the id is reserved"),
            (Edit::Delete, _)
                if self
                    .all()
                    .flat_map(Group::actions)
                    .any(|action| action.group() == Some(id)) =>
            {
                return ErrorCode::GROUP_CHAINED.refuse("another group sends to this one");
            }
            (Edit::Delete, _) => self.entries.remove(&id),
            (Edit::Add, true) => return ErrorCode::GROUP_EXISTS.refuse("the group exists"),
            (Edit::Add, _) if self.entries.len() >= MAX_GROUPS => {
                return ErrorCode::GROUP_TABLE_FULL.refuse(format!("over {MAX_GROUPS} groups"));
            }
            (Edit::Modify, false) => return ErrorCode::GROUP_UNKNOWN.refuse("no such group"),
            _ => {
                self.check(&group)?;
                self.size += size_of(&group);
                let (created, traffic) = self
                    .entries
                    .get(&id)
                    .map_or((now, Traffic::default()), |it| (it.created, it.traffic));
                let buckets = vec![Traffic::default(); group.buckets.len()];
                self.entries.insert(
                    id,
                    Entry {
                        group,
                        created,
                        traffic,
                        buckets,
                    },
                )
            }
        };
        self.size -= earlier.map_or(0, |entry| size_of(&entry.group));
        Ok(())
    }

    fn check(&self, group: &Group) -> Result<(), Refusal> {
        if group.kind == GroupKind::Indirect && group.buckets.len() != 1 {
            return ErrorCode::GROUP_INVALID.refuse("an indirect group has one bucket");
        }
        if group.buckets.len() > MAX_BUCKETS {
            return ErrorCode::GROUP_OUT_OF_BUCKETS.refuse(format!("over {MAX_BUCKETS} buckets"));
        }
        let watches_badly = group.buckets.iter().any(|bucket| {
            !(bucket.watch_port.is_physical() || bucket.watch_port == PortNo::ANY)
                || bucket.watch_group > GroupId::MAX && bucket.watch_group != GroupId::ANY
        });
        if group.kind == GroupKind::FastFailover && watches_badly {
            return ErrorCode::GROUP_BAD_WATCH.refuse("a reserved port or group cannot be watched");
        }
        let (mut reached, mut seen) = (
            Vec::from_iter(group.actions().filter_map(Action::group)),
            BTreeSet::new(),
        );
        while let Some(id) = reached.pop() {
            if id == group.id {
                return ErrorCode::GROUP_LOOP.refuse("the group would send to itself");
            }
            let unseen = self.get(id).filter(|_| seen.insert(id));
            reached.extend(
                unseen
                    .into_iter()
                    .flat_map(Group::actions)
                    .filter_map(Action::group),
            );
        }
        Ok(())
    }
}
