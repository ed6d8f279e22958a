//! `flows`. It asks each switch in OpenFlow, as any controller could.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use testbed_labfile::{Node, RealLab};
use testbed_openflow::{Action, FlowStats, Group};
use testbed_runtime::openflow::{self, RuleJson};
use testbed_units::PortNo;
use testbed_units::{Bytes, SwitchId};

use super::arguments::live::Flows;
use super::exit::Exit;
use super::output::{Format, table};
use super::words;

const HEADINGS: [&str; 5] = [">priority", ">packets", ">bytes", "match", "actions"];

#[derive(Serialize)]
struct FlowsJson<'a> {
    switches: Vec<SwitchJson<'a>>,
}

#[derive(Serialize)]
struct SwitchJson<'a> {
    name: &'a str,
    flows: Vec<RuleJson>,
}

pub(super) fn show(command: &Flows, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let lab = client.describe()?.lab;
    let mut chosen = Vec::new();
    for name in &command.switches {
        chosen.push(lab.switch(name)?);
    }
    if chosen.is_empty() {
        chosen.extend(lab.switch_ids());
    }

    let mut switches = Vec::new();
    let mut text = String::new();
    for switch in chosen {
        let name = &lab.switches[switch.0].name;
        let socket = client.folder.switch_socket(&lab.switches[switch.0]);
        let (rules, groups) =
            openflow::rules_and_groups(&socket).with_context(|| format!("ask {name}"))?;
        text += &RulePrinter::new(&lab, switch, &groups).tables(&rules);
        switches.push(SwitchJson {
            name,
            flows: rules.iter().map(RuleJson::of).collect(),
        });
    }
    format.print(&FlowsJson { switches }, &text)?;
    Ok(Exit::DONE)
}

/// Puts one switch's rules into words, with the node behind each port.
struct RulePrinter<'a> {
    name: &'a str,
    neighbours: BTreeMap<PortNo, &'a str>,
    groups: &'a [Group],
}

impl<'a> RulePrinter<'a> {
    fn new(lab: &'a RealLab, switch: SwitchId, groups: &'a [Group]) -> Self {
        let mut neighbours = BTreeMap::new();
        for (id, end) in lab.links_of(Node::Switch(switch)) {
            let link = &lab.links[id.0];
            neighbours.insert(
                PortNo(link.ports[end].into()),
                lab.name_of(link.ends[1 - end]),
            );
        }
        Self {
            name: &lab.switches[switch.0].name,
            neighbours,
            groups,
        }
    }

    fn tables(&self, rules: &[FlowStats]) -> String {
        if rules.is_empty() {
            return format!("{}\n{}\n", self.name, table(&HEADINGS, []));
        }
        let mut text = String::new();
        for same_table in rules.chunk_by(|a, b| a.table == b.table) {
            text += self.name;
            let number = same_table[0].table;
            if number > 0 {
                text += &format!(", table {number}");
            }
            let rows = same_table.iter().map(|rule| self.row(rule));
            text += &format!("\n{}\n", table(&HEADINGS, rows));
        }
        text
    }

    fn row(&self, rule: &FlowStats) -> Vec<String> {
        let mut actions = words::actions(&rule.describe(|action| self.with_buckets(action)));
        if rule.idle_timeout > 0 {
            actions += &format!("; idle timeout {} s", rule.idle_timeout);
        }
        if rule.hard_timeout > 0 {
            actions += &format!("; hard timeout {} s", rule.hard_timeout);
        }
        vec![
            rule.priority.to_string(),
            rule.traffic.packets.to_string(),
            Bytes(rule.traffic.bytes).to_string(),
            rule.matching.to_string(),
            actions,
        ]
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
            buckets.push(words::actions(&phrases.collect::<Vec<_>>()));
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
