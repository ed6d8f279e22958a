//! `flows`. It asks each switch in OpenFlow, as any controller could.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed_labfile::{Node, RealLab};
use testbed_openflow::{Action, FlowStats, Group};
use testbed_runtime::client::Client;
use testbed_runtime::openflow;
use testbed_units::{Bytes, SwitchId};

use super::Exit;
use super::output::{Format, table};

/// Puts a switch's actions into words, with the node behind each port.
struct Narrator<'a> {
    /// By port number, from 1.
    neighbours: Vec<&'a str>,
    groups: &'a [Group],
}

fn or_drop(phrases: Vec<String>) -> String {
    if phrases.is_empty() {
        "drop".into()
    } else {
        phrases.join(", ")
    }
}

impl Narrator<'_> {
    /// A group's buckets are spelled out, but not those of the groups that they name.
    fn action(&self, action: &Action, opens_groups: bool) -> String {
        let neighbour = action
            .port()
            .and_then(|port| self.neighbours.get((port.0 as usize).wrapping_sub(1)));
        let group = self
            .groups
            .iter()
            .find(|group| opens_groups && Some(group.id) == action.group())
            .map(|group| {
                let buckets = group.buckets.iter().map(|bucket| {
                    or_drop(
                        bucket
                            .actions
                            .iter()
                            .map(|action| self.action(action, false))
                            .collect(),
                    )
                });
                format!(
                    "{}: {}",
                    format!("{:?}", group.kind).to_lowercase(),
                    Vec::from_iter(buckets).join(" | ")
                )
            });
        neighbour
            .map(|name| name.to_string())
            .or(group)
            .map_or(action.to_string(), |detail| format!("{action} ({detail})"))
    }

    fn row(&self, rule: &FlowStats) -> Vec<String> {
        let timeouts = [("idle", rule.idle_timeout), ("hard", rule.hard_timeout)]
            .into_iter()
            .filter(|(_, seconds)| *seconds > 0);
        let actions = or_drop(rule.phrases(|action| self.action(action, true)))
            + &timeouts
                .map(|(kind, s)| format!("; {kind} timeout {s} s"))
                .collect::<String>();
        let (packets, bytes) = (
            rule.traffic.packets.to_string(),
            Bytes(rule.traffic.bytes).to_string(),
        );
        vec![
            rule.priority.to_string(),
            packets,
            bytes,
            rule.matching.to_string(),
            actions,
        ]
    }
}

/// One switch's rules, as data and as text.
fn of_switch(client: &Client, lab: &RealLab, switch: SwitchId) -> Result<(Value, String)> {
    let name = &lab.switches[switch.0];
    let (rules, groups) = openflow::rules_and_groups(&client.folder.switch_socket(switch))
        .with_context(|| format!("ask {name}"))?;
    let far_ends = lab
        .links
        .iter()
        .filter_map(|link| link.far_end_from(Node::Switch(switch)));
    let narrator = Narrator {
        neighbours: far_ends.map(|node| lab.name_of(node)).collect(),
        groups: &groups,
    };
    let section = |rules: &[FlowStats]| {
        let which = rules
            .first()
            .filter(|rule| rule.table > 0)
            .map_or(String::new(), |rule| format!(", table {}", rule.table));
        let rows = rules.iter().map(|rule| narrator.row(rule));
        format!(
            "{name}{which}\n{}\n",
            table(
                &[">priority", ">packets", ">bytes", "match", "actions"],
                rows
            )
        )
    };
    let text = if rules.is_empty() {
        section(&[])
    } else {
        rules
            .chunk_by(|a, b| a.table == b.table)
            .map(section)
            .collect()
    };
    Ok((
        json!({"name": name, "flows": Vec::from_iter(rules.iter().map(openflow::rule_as_json))}),
        text,
    ))
}

pub(super) fn show(client: &Client, names: &[String], format: Format) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let chosen = match names {
        [] => (0..lab.switches.len()).map(SwitchId).collect(),
        _ => names
            .iter()
            .map(|name| lab.switch(name))
            .collect::<Result<Vec<_>, _>>()?,
    };
    let (data, text): (Vec<_>, String) = chosen
        .into_iter()
        .map(|switch| of_switch(client, &lab, switch))
        .collect::<Result<_>>()?;
    format.print(&json!({"switches": data}), || text)
}
