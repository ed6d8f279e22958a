//! `flows`. It asks each switch in OpenFlow, as any controller could.

use anyhow::{Context, Result};
use serde::Serialize;
use testbed_openflow::FlowStats;
use testbed_runtime::openflow::{self, RuleJson};
use testbed_units::Bytes;

use super::arguments::live::Flows;
use super::exit::Exit;
use super::output::{Format, table};
use crate::rule_words::RuleWords;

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
        text += &tables(name, &RuleWords::new(&lab, switch, &groups), &rules);
        switches.push(SwitchJson {
            name,
            flows: rules.iter().map(RuleJson::of).collect(),
        });
    }
    format.print(&FlowsJson { switches }, &text)?;
    Ok(Exit::DONE)
}

/// One table of text for each of the switch's flow tables.
fn tables(name: &str, words: &RuleWords, rules: &[FlowStats]) -> String {
    if rules.is_empty() {
        return format!("{name}\n{}\n", table(&HEADINGS, []));
    }
    let mut text = String::new();
    for same_table in rules.chunk_by(|a, b| a.table == b.table) {
        text += name;
        let number = same_table[0].table;
        if number > 0 {
            text += &format!(", table {number}");
        }
        let rows = same_table.iter().map(|rule| row(words, rule));
        text += &format!("\n{}\n", table(&HEADINGS, rows));
    }
    text
}

fn row(words: &RuleWords, rule: &FlowStats) -> Vec<String> {
    vec![
        rule.priority.to_string(),
        rule.traffic.packets.to_string(),
        Bytes(rule.traffic.bytes).to_string(),
        words.matching(rule),
        words.actions(rule),
    ]
}
