//! A flow table (sections 5.2 to 5.5, and 6.4). Rules that test the same bits share a hash table, so
//! a lookup costs one probe for each shape of match, however many rules there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use testbed_openflow::{
    ErrorCode, Field, FlowCommand, FlowFilter, FlowMod, FlowRemoved, FlowStats, GroupId,
    Instruction, Match, PortNo, Refusal, RemovalReason, Traffic,
};
use testbed_units::{Moment, Seed};

use crate::headers::{Headers, absorb, is_transport};

/// Bounds the time of a lookup.
const MAX_SHAPES: usize = 4096;

/// Never reused, so a late count cannot land on a rule's successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleId(u64);

#[derive(Debug)]
struct Rule {
    entry: FlowStats,
    created: Moment,
    last_used: Moment,
}

impl Rule {
    fn stats(&self, now: Moment) -> FlowStats {
        FlowStats {
            age: now.since(self.created),
            ..self.entry.clone()
        }
    }

    fn timed_out(&self, now: Moment) -> Option<RemovalReason> {
        let passed = |seconds: u16, since| {
            seconds != 0 && now.since(since) >= Duration::from_secs(seconds.into())
        };
        if passed(self.entry.hard_timeout, self.created) {
            return Some(RemovalReason::HardTimeout);
        }
        passed(self.entry.idle_timeout, self.last_used).then_some(RemovalReason::IdleTimeout)
    }

    fn passes(&self, filter: &FlowFilter) -> bool {
        (self.entry.cookie ^ filter.cookie) & filter.cookie_mask == 0
            && (filter.out_port == PortNo::ANY
                || self
                    .entry
                    .actions()
                    .any(|action| action.port() == Some(filter.out_port)))
            && (filter.out_group == GroupId::ANY
                || self
                    .entry
                    .actions()
                    .any(|action| action.group() == Some(filter.out_group)))
            && filter.matching.covers(&self.entry.matching)
    }
}

/// The fields and bits that a match tests.
type Shape = Vec<(Field, u128)>;

#[derive(Debug, Default)]
struct Subtable {
    by_digest: HashMap<Seed, Vec<RuleId>>,
    /// Not lowered when rules leave: too high a value only makes cache entries narrower.
    top_priority: u16,
}

fn digest(values: impl Iterator<Item = Option<u128>>) -> Option<Seed> {
    values
        .into_iter()
        .try_fold(Seed(0), |digest, value| Some(absorb(digest, value?)))
}

fn place_of(matching: &Match) -> (Shape, Seed) {
    let conditions = matching.sorted();
    let shape = conditions.iter().map(|c| (c.field, c.mask)).collect();
    (
        shape,
        digest(conditions.iter().map(|c| Some(c.value))).unwrap_or(Seed(0)),
    )
}

#[derive(Default)]
pub struct Lookup<'a> {
    pub rule: Option<(RuleId, &'a FlowStats)>,
    /// Whether other port numbers, all else being equal, might have led to another rule.
    pub depends_on_ports: bool,
}

#[derive(Debug, Default)]
pub struct FlowTable {
    rules: BTreeMap<RuleId, Rule>,
    subtables: BTreeMap<Shape, Subtable>,
    with_timeout: BTreeSet<RuleId>,
    rules_ever: u64,
    action_count: usize,
    pub lookups: u64,
    pub matches: u64,
}

fn actions_in(instructions: &[Instruction]) -> usize {
    instructions
        .iter()
        .map(|instruction| instruction.actions().len())
        .sum()
}

impl FlowTable {
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    pub fn action_count(&self) -> usize {
        self.action_count
    }

    /// The most rules, and the most actions, that `change` would add.
    pub fn growth(&self, change: &FlowMod) -> (usize, usize) {
        let each = actions_in(&change.instructions);
        match change.command {
            FlowCommand::Add => (
                self.find_exactly(&change.filter.matching, change.priority)
                    .is_none()
                    .into(),
                each,
            ),
            FlowCommand::Modify | FlowCommand::ModifyStrict => {
                (0, each * self.selected_by(change).len())
            }
            FlowCommand::Delete | FlowCommand::DeleteStrict => (0, 0),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &FlowStats> {
        self.rules.values().map(|rule| &rule.entry)
    }

    /// Of overlapping rules of one priority, between which the specification lets a switch choose,
    /// the oldest wins.
    pub fn lookup(&self, headers: &Headers) -> Lookup<'_> {
        let mut best: Option<(RuleId, &FlowStats)> = None;
        let mut top_with_ports = None;
        for (shape, subtable) in &self.subtables {
            let values = shape
                .iter()
                .map(|&(field, mask)| Some(headers.get(field)? & mask));
            let Some(digest) = digest(values) else {
                continue;
            };
            if shape.iter().any(|(field, _)| is_transport(*field)) {
                top_with_ports = top_with_ports.max(Some(subtable.top_priority));
            }
            let candidates = subtable.by_digest.get(&digest).into_iter().flatten();
            best = candidates
                .map(|id| (*id, &self.rules[id].entry))
                .filter(|(_, entry)| headers.meet(&entry.matching))
                .chain(best)
                .max_by_key(|&(id, entry)| (entry.priority, Reverse(id)));
        }
        let winner = best.map_or(0, |(_, entry)| entry.priority);
        Lookup {
            rule: best,
            depends_on_ports: top_with_ports.is_some_and(|top| top >= winner),
        }
    }

    pub fn count(&mut self, id: Option<RuleId>, traffic: Traffic, now: Moment) {
        self.lookups += traffic.packets;
        self.matches += id.map_or(0, |_| traffic.packets);
        if let Some(rule) = id.and_then(|id| self.rules.get_mut(&id)) {
            rule.entry.traffic += traffic;
            rule.last_used = now;
        }
    }

    pub fn get(&self, id: RuleId) -> Option<&FlowStats> {
        self.rules.get(&id).map(|rule| &rule.entry)
    }

    pub fn stats(&self, filter: &FlowFilter, now: Moment) -> Vec<FlowStats> {
        self.rules
            .values()
            .filter(|rule| rule.passes(filter))
            .map(|rule| rule.stats(now))
            .collect()
    }

    /// Returns the notices that removed rules asked for.
    pub fn apply(&mut self, change: FlowMod, now: Moment) -> Result<Vec<FlowRemoved>, Refusal> {
        match change.command {
            FlowCommand::Add => self.add(change, now)?,
            FlowCommand::Modify | FlowCommand::ModifyStrict => {
                for id in self.selected_by(&change) {
                    self.rules.entry(id).and_modify(|rule| {
                        self.action_count += actions_in(&change.instructions);
                        self.action_count -= actions_in(&rule.entry.instructions);
                        rule.entry.instructions.clone_from(&change.instructions);
                        if change.flags & FlowMod::RESET_COUNTS != 0 {
                            rule.entry.traffic = Traffic::default();
                        }
                    });
                }
            }
            FlowCommand::Delete | FlowCommand::DeleteStrict => {
                let doomed = self.selected_by(&change).into_iter();
                return Ok(doomed
                    .filter_map(|id| self.remove(id, RemovalReason::Delete, now))
                    .collect());
            }
        }
        Ok(Vec::new())
    }

    /// Removes the rules whose time is up. `None` if there was none.
    pub fn expire(&mut self, now: Moment) -> Option<Vec<FlowRemoved>> {
        let timed_out = |id: &RuleId| Some((*id, self.rules[id].timed_out(now)?));
        let due: Vec<_> = self.with_timeout.iter().filter_map(timed_out).collect();
        (!due.is_empty()).then(|| {
            due.into_iter()
                .filter_map(|(id, why)| self.remove(id, why, now))
                .collect()
        })
    }

    pub fn remove_where(
        &mut self,
        is_doomed: impl Fn(&FlowStats) -> bool,
        reason: RemovalReason,
        now: Moment,
    ) -> Vec<FlowRemoved> {
        let doomed: Vec<_> = self
            .rules
            .iter()
            .filter(|(_, rule)| is_doomed(&rule.entry))
            .map(|(id, _)| *id)
            .collect();
        doomed
            .into_iter()
            .filter_map(|id| self.remove(id, reason, now))
            .collect()
    }

    fn add(&mut self, change: FlowMod, now: Moment) -> Result<(), Refusal> {
        let FlowMod {
            priority,
            flags,
            filter:
                FlowFilter {
                    matching,
                    cookie,
                    table,
                    ..
                },
            ..
        } = change;
        let clashes =
            |r: &Rule| r.entry.priority == priority && r.entry.matching.overlaps(&matching);
        if flags & FlowMod::CHECK_OVERLAP != 0 && self.rules.values().any(clashes) {
            return ErrorCode::FLOW_OVERLAP.refuse("a rule of the same priority overlaps");
        }
        // A rule with the same match and priority is replaced, and hands over its counters.
        let replaced = self.find_exactly(&matching, priority);
        if self.subtables.len() >= MAX_SHAPES
            && !self.subtables.contains_key(&place_of(&matching).0)
        {
            return ErrorCode::FLOW_TABLE_FULL
                .refuse(format!("a table holds {MAX_SHAPES} combinations of masks"));
        }
        let inherited = replaced.filter(|_| flags & FlowMod::RESET_COUNTS == 0);
        let traffic = inherited
            .map(|id| self.rules[&id].entry.traffic)
            .unwrap_or_default();
        let id = replaced.unwrap_or_else(|| self.index(&matching, priority));
        match (change.idle_timeout, change.hard_timeout) {
            (0, 0) => self.with_timeout.remove(&id),
            _ => self.with_timeout.insert(id),
        };
        let entry = FlowStats {
            table,
            age: Duration::ZERO,
            priority,
            idle_timeout: change.idle_timeout,
            hard_timeout: change.hard_timeout,
            flags,
            cookie,
            traffic,
            matching,
            instructions: change.instructions,
        };
        self.action_count += actions_in(&entry.instructions);
        let earlier = self.rules.insert(
            id,
            Rule {
                entry,
                created: now,
                last_used: now,
            },
        );
        self.action_count -= earlier.map_or(0, |rule| actions_in(&rule.entry.instructions));
        Ok(())
    }

    fn index(&mut self, matching: &Match, priority: u16) -> RuleId {
        self.rules_ever += 1;
        let (shape, digest) = place_of(matching);
        let subtable = self.subtables.entry(shape).or_default();
        subtable.top_priority = subtable.top_priority.max(priority);
        subtable
            .by_digest
            .entry(digest)
            .or_default()
            .push(RuleId(self.rules_ever));
        RuleId(self.rules_ever)
    }

    fn find_exactly(&self, matching: &Match, priority: u16) -> Option<RuleId> {
        let (shape, digest) = place_of(matching);
        self.subtables
            .get(&shape)?
            .by_digest
            .get(&digest)?
            .iter()
            .copied()
            .find(|id| {
                let entry = &self.rules[id].entry;
                entry.priority == priority && entry.matching == *matching
            })
    }

    fn passing(&self, filter: &FlowFilter) -> Vec<RuleId> {
        self.rules
            .iter()
            .filter(|(_, rule)| rule.passes(filter))
            .map(|(id, _)| *id)
            .collect()
    }

    fn selected_by(&self, change: &FlowMod) -> Vec<RuleId> {
        if !matches!(
            change.command,
            FlowCommand::ModifyStrict | FlowCommand::DeleteStrict
        ) {
            return self.passing(&change.filter);
        }
        let exact = self.find_exactly(&change.filter.matching, change.priority);
        exact
            .into_iter()
            .filter(|id| self.rules[id].passes(&change.filter))
            .collect()
    }

    fn remove(&mut self, id: RuleId, reason: RemovalReason, now: Moment) -> Option<FlowRemoved> {
        let Rule { entry, created, .. } = self.rules.remove(&id)?;
        self.with_timeout.remove(&id);
        self.action_count -= actions_in(&entry.instructions);
        let (shape, digest) = place_of(&entry.matching);
        let by_digest = &mut self.subtables.get_mut(&shape)?.by_digest;
        let neighbours = by_digest.get_mut(&digest)?;
        neighbours.retain(|other| *other != id);
        if neighbours.is_empty() {
            by_digest.remove(&digest);
        }
        if by_digest.is_empty() {
            self.subtables.remove(&shape);
        }
        (entry.flags & FlowMod::SEND_FLOW_REMOVED != 0).then(|| FlowRemoved {
            cookie: entry.cookie,
            priority: entry.priority,
            reason,
            table: entry.table,
            age: now.since(created),
            idle_timeout: entry.idle_timeout,
            hard_timeout: entry.hard_timeout,
            traffic: entry.traffic,
            matching: entry.matching,
        })
    }
}
