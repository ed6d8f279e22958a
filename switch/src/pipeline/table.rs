//! A flow table: how its rules are added, changed, looked up and removed (sections 5.2 to 5.5, and
//! 6.4).

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use testbed_openflow::{
    ErrorCode, FlowCommand, FlowFilter, FlowMod, FlowRemoved, FlowStats, Instruction, Match,
    Refusal, RemovalReason, Traffic,
};
use testbed_units::Moment;

use super::rule::{Rule, RuleId};
use super::rule_index::{MAX_SHAPES, RuleIndex};
use crate::headers::Headers;

pub struct Lookup<'a> {
    pub rule: Option<(RuleId, &'a FlowStats)>,
    /// Whether other port numbers, all else being equal, might have led to another rule.
    pub depends_on_ports: bool,
}

/// The most that a change would add to a table.
#[derive(Default)]
pub struct Growth {
    pub rules: usize,
    pub actions: usize,
}

#[derive(Debug, Default)]
pub struct FlowTable {
    rules: BTreeMap<RuleId, Rule>,
    index: RuleIndex,
    with_timeout: BTreeSet<RuleId>,
    last_id: u64,
    action_count: usize,
    pub lookups: u64,
    pub matches: u64,
}

fn count_actions(instructions: &[Instruction]) -> usize {
    instructions.iter().map(|it| it.actions().len()).sum()
}

impl FlowTable {
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    pub fn action_count(&self) -> usize {
        self.action_count
    }

    pub fn get(&self, id: RuleId) -> Option<&FlowStats> {
        self.rules.get(&id).map(|rule| &rule.entry)
    }

    pub fn added(&self, id: RuleId) -> Option<Moment> {
        self.rules.get(&id).map(|rule| rule.created)
    }

    pub fn entries(&self) -> impl Iterator<Item = &FlowStats> {
        self.rules.values().map(|rule| &rule.entry)
    }

    pub fn stats(&self, filter: &FlowFilter, now: Moment) -> Vec<FlowStats> {
        let selected = self.rules.values().filter(|rule| rule.passes(filter));
        selected.map(|rule| rule.stats(now)).collect()
    }

    /// Finds the matching rule of the highest priority. Between overlapping rules of one priority
    /// the specification lets a switch choose, and here the oldest wins.
    pub fn lookup(&self, headers: &Headers) -> Lookup<'_> {
        let rank = |(id, entry): (RuleId, &FlowStats)| (entry.priority, Reverse(id));
        let mut best = None;
        let mut top_priority_with_ports = None;
        for probe in self.index.probe(headers) {
            if probe.tests_ports {
                top_priority_with_ports = top_priority_with_ports.max(Some(probe.top_priority));
            }
            for &id in probe.candidates {
                let entry = &self.rules[&id].entry;
                let is_better = best.is_none_or(|best| rank((id, entry)) > rank(best));
                if is_better && headers.matches(&entry.matching) {
                    best = Some((id, entry));
                }
            }
        }
        let best_priority = best.map_or(0, |(_, entry)| entry.priority);
        Lookup {
            rule: best,
            depends_on_ports: top_priority_with_ports.is_some_and(|top| top >= best_priority),
        }
    }

    /// Counts packets that were looked up, and that matched the rule `id` or none.
    pub fn count(&mut self, id: Option<RuleId>, traffic: Traffic, now: Moment) {
        self.lookups += traffic.packets;
        let Some(id) = id else {
            return;
        };
        self.matches += traffic.packets;
        if let Some(rule) = self.rules.get_mut(&id) {
            rule.entry.traffic += traffic;
            rule.last_used = now;
        }
    }

    pub fn growth(&self, change: &FlowMod) -> Growth {
        let actions_per_rule = count_actions(&change.instructions);
        match change.command {
            FlowCommand::Add => {
                let replaced = self.find_exactly(&change.filter.matching, change.priority);
                Growth {
                    rules: if replaced.is_some() { 0 } else { 1 },
                    actions: actions_per_rule,
                }
            }
            FlowCommand::Modify | FlowCommand::ModifyStrict => Growth {
                rules: 0,
                actions: actions_per_rule * self.selected_by(change).len(),
            },
            FlowCommand::Delete | FlowCommand::DeleteStrict => Growth::default(),
        }
    }

    /// Returns the notices that removed rules asked for.
    pub fn apply(&mut self, change: FlowMod, now: Moment) -> Result<Vec<FlowRemoved>, Refusal> {
        match change.command {
            FlowCommand::Add => self.add(change, now)?,
            FlowCommand::Modify | FlowCommand::ModifyStrict => self.modify(&change),
            FlowCommand::Delete | FlowCommand::DeleteStrict => {
                let selected = self.selected_by(&change);
                return Ok(self.remove_all(selected, RemovalReason::Delete, now));
            }
        }
        Ok(Vec::new())
    }

    /// Removes the rules whose time is up, and returns the notices that they asked for. Returns
    /// `None` if no rule was removed.
    pub fn expire(&mut self, now: Moment) -> Option<Vec<FlowRemoved>> {
        let mut expired = Vec::new();
        for &id in &self.with_timeout {
            if let Some(reason) = self.rules[&id].timed_out(now) {
                expired.push((id, reason));
            }
        }
        if expired.is_empty() {
            return None;
        }
        let mut notices = Vec::new();
        for (id, reason) in expired {
            if let Some(notice) = self.remove(id, reason, now) {
                notices.push(notice);
            }
        }
        Some(notices)
    }

    /// Returns the notices that removed rules asked for.
    pub fn remove_where(
        &mut self,
        should_remove: impl Fn(&FlowStats) -> bool,
        reason: RemovalReason,
        now: Moment,
    ) -> Vec<FlowRemoved> {
        let selected = self.ids_where(|rule| should_remove(&rule.entry));
        self.remove_all(selected, reason, now)
    }

    fn add(&mut self, change: FlowMod, now: Moment) -> Result<(), Refusal> {
        self.check_addition(&change)?;
        let mut entry = FlowStats {
            table: change.filter.table,
            age: Duration::ZERO,
            priority: change.priority,
            idle_timeout: change.idle_timeout,
            hard_timeout: change.hard_timeout,
            flags: change.flags,
            cookie: change.filter.cookie,
            traffic: Traffic::default(),
            matching: change.filter.matching,
            instructions: change.instructions,
        };
        let id = match self.find_exactly(&entry.matching, entry.priority) {
            // A rule with the same match and priority is replaced, and hands over its counters.
            Some(id) => {
                let replaced = &self.rules[&id].entry;
                if entry.flags & FlowMod::RESET_COUNTS == 0 {
                    entry.traffic = replaced.traffic;
                }
                self.action_count -= count_actions(&replaced.instructions);
                id
            }
            None => {
                self.last_id += 1;
                let id = RuleId(self.last_id);
                self.index.insert(id, &entry.matching, entry.priority);
                id
            }
        };
        if entry.idle_timeout == 0 && entry.hard_timeout == 0 {
            self.with_timeout.remove(&id);
        } else {
            self.with_timeout.insert(id);
        }
        self.action_count += count_actions(&entry.instructions);
        let rule = Rule {
            entry,
            created: now,
            last_used: now,
        };
        self.rules.insert(id, rule);
        Ok(())
    }

    fn check_addition(&self, change: &FlowMod) -> Result<(), Refusal> {
        let matching = &change.filter.matching;
        // A rule with the very same match is replaced, and so does not count.
        let overlaps = |other: &FlowStats| {
            other.priority == change.priority
                && other.matching.overlaps(matching)
                && other.matching != *matching
        };
        if change.flags & FlowMod::CHECK_OVERLAP != 0 && self.entries().any(overlaps) {
            return ErrorCode::FLOW_OVERLAP.refuse("a rule of the same priority overlaps");
        }
        if !self.index.has_room_for(matching) {
            let why = format!("a table holds {MAX_SHAPES} combinations of masks");
            return ErrorCode::FLOW_TABLE_FULL.refuse(why);
        }
        Ok(())
    }

    fn modify(&mut self, change: &FlowMod) {
        for id in self.selected_by(change) {
            let Some(rule) = self.rules.get_mut(&id) else {
                continue;
            };
            self.action_count += count_actions(&change.instructions);
            self.action_count -= count_actions(&rule.entry.instructions);
            rule.entry.instructions.clone_from(&change.instructions);
            rule.entry.cookie = change.new_cookie.unwrap_or(rule.entry.cookie);
            if change.flags & FlowMod::RESET_COUNTS != 0 {
                rule.entry.traffic = Traffic::default();
            }
        }
    }

    fn find_exactly(&self, matching: &Match, priority: u16) -> Option<RuleId> {
        let candidates = self.index.candidates_for(matching);
        candidates.iter().copied().find(|id| {
            let entry = &self.rules[id].entry;
            entry.priority == priority && entry.matching == *matching
        })
    }

    fn ids_where(&self, is_wanted: impl Fn(&Rule) -> bool) -> Vec<RuleId> {
        let wanted = self.rules.iter().filter(|(_, rule)| is_wanted(rule));
        wanted.map(|(&id, _)| id).collect()
    }

    fn selected_by(&self, change: &FlowMod) -> Vec<RuleId> {
        let is_strict = matches!(
            change.command,
            FlowCommand::ModifyStrict | FlowCommand::DeleteStrict
        );
        if !is_strict {
            return self.ids_where(|rule| rule.passes(&change.filter));
        }
        match self.find_exactly(&change.filter.matching, change.priority) {
            Some(id) if self.rules[&id].passes(&change.filter) => vec![id],
            _ => Vec::new(),
        }
    }

    fn remove_all(
        &mut self,
        ids: Vec<RuleId>,
        reason: RemovalReason,
        now: Moment,
    ) -> Vec<FlowRemoved> {
        let mut notices = Vec::new();
        for id in ids {
            if let Some(notice) = self.remove(id, reason, now) {
                notices.push(notice);
            }
        }
        notices
    }

    /// Returns a notice if the rule asked for one.
    fn remove(&mut self, id: RuleId, reason: RemovalReason, now: Moment) -> Option<FlowRemoved> {
        let rule = self.rules.remove(&id)?;
        self.with_timeout.remove(&id);
        self.action_count -= count_actions(&rule.entry.instructions);
        self.index.remove(id, &rule.entry.matching);
        if rule.entry.flags & FlowMod::SEND_FLOW_REMOVED == 0 {
            return None;
        }
        Some(rule.into_notice(reason, now))
    }
}
