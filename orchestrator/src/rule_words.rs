//! Puts a switch's rules into words, with the node behind each port and the buckets of each group.

use std::collections::BTreeMap;

use testbed_labfile::{Lab, Node};
use testbed_openflow::{Action, Field, FlowStats, Group};
use testbed_units::{PortNo, SwitchId};

/// An empty list drops the packet.
pub fn list_of_actions(phrases: &[String]) -> String {
    if phrases.is_empty() {
        "drop".into()
    } else {
        phrases.join(", ")
    }
}

pub struct RuleWords<'a> {
    neighbours: BTreeMap<PortNo, &'a str>,
    groups: &'a [Group],
}

impl<'a> RuleWords<'a> {
    pub fn new<Time>(lab: &'a Lab<Time>, switch: SwitchId, groups: &'a [Group]) -> Self {
        let mut neighbours = BTreeMap::new();
        for (id, end) in lab.links_of(Node::Switch(switch)) {
            let link = &lab.links[id.0];
            let port = PortNo(link.ports[end].into());
            neighbours.insert(port, lab.name_of(link.ends[1 - end]));
        }
        Self { neighbours, groups }
    }

    pub fn matching(&self, rule: &FlowStats) -> String {
        let condition = rule.matching.get(Field::InPort);
        let port = condition.map(|condition| PortNo(condition.value as u32));
        match port.and_then(|port| self.neighbours.get(&port)) {
            Some(neighbour) => format!("{} (from {neighbour})", rule.matching),
            None => rule.matching.to_string(),
        }
    }

    /// The rule's actions, and its timeouts.
    pub fn actions(&self, rule: &FlowStats) -> String {
        let mut actions = list_of_actions(&rule.describe(|action| self.with_buckets(action)));
        if rule.idle_timeout > 0 {
            actions += &format!("; idle timeout {} s", rule.idle_timeout);
        }
        if rule.hard_timeout > 0 {
            actions += &format!("; hard timeout {} s", rule.hard_timeout);
        }
        actions
    }

    /// A group's buckets are spelled out, but not those of the groups that they name.
    fn with_buckets(&self, action: &Action) -> String {
        let mut groups = self.groups.iter();
        let Some(group) = groups.find(|group| Some(group.id) == action.group()) else {
            return self.with_neighbour(action);
        };
        let mut buckets = Vec::new();
        for bucket in &group.buckets {
            let phrases = bucket.actions.iter().map(|each| self.with_neighbour(each));
            buckets.push(list_of_actions(&phrases.collect::<Vec<_>>()));
        }
        let kind = format!("{:?}", group.kind).to_lowercase();
        format!("{action} ({kind}: {})", buckets.join(" | "))
    }

    fn with_neighbour(&self, action: &Action) -> String {
        match action.port().and_then(|port| self.neighbours.get(&port)) {
            Some(neighbour) => format!("{action} ({neighbour})"),
            None => action.to_string(),
        }
    }
}
