//! `flows`. It asks each switch in OpenFlow, as any controller could.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use testbed_openflow::{
    Action, FlowFilter, FlowStats, Framer, Group, Match, Message, MultipartReply, MultipartRequest,
    Packet,
};
use testbed_units::Bytes;

use super::Exit;
use super::output::{Format, table};
use crate::lab::client::Client;
use crate::topology::{Lab, SwitchId};

/// A switch's rules, the highest priority first, and its groups.
pub(super) fn ask_switch(socket: &Path) -> Result<(Vec<FlowStats>, Vec<Group>)> {
    let mut stream = UnixStream::connect(socket)?;
    let requests = [
        Message::Hello { compatible: true },
        Message::MultipartRequest(MultipartRequest::Flows(FlowFilter::covered_by(Match::any()))),
        Message::MultipartRequest(MultipartRequest::Groups),
        Message::BarrierRequest,
    ];
    let mut bytes = Vec::new();
    requests.into_iter().try_for_each(|message| Packet { xid: 1, message }.emit(&mut bytes))?;
    stream.write_all(&bytes)?;
    let (mut rules, mut groups, mut framer, mut buffer) =
        (Vec::new(), Vec::new(), Framer::default(), vec![0; 1 << 16]);
    loop {
        let Some(raw) = framer.pop()? else {
            let count = stream.read(&mut buffer)?;
            ensure!(count > 0, "it closed the connection");
            framer.push(&buffer[..count]);
            continue;
        };
        match Packet::parse(&raw)?.message {
            Message::MultipartReply { reply: MultipartReply::Flows(page), .. } => {
                rules.extend(page)
            }
            Message::MultipartReply { reply: MultipartReply::Groups(page), .. } => {
                groups.extend(page)
            }
            Message::Error { code, .. } => bail!("it answered {code}"),
            Message::BarrierReply => break,
            _ => {}
        }
    }
    rules.sort_by(|a, b| b.priority.cmp(&a.priority).then_with(|| a.matching.cmp(&b.matching)));
    Ok((rules, groups))
}

/// Puts a switch's actions into words, with the node behind each port.
pub(super) struct Narrator<'a> {
    /// By port number, from 1.
    pub neighbours: Vec<&'a str>,
    pub groups: &'a [Group],
}

impl Narrator<'_> {
    pub fn actions<'a>(&self, actions: impl Iterator<Item = &'a Action>) -> String {
        let words: Vec<_> = actions.map(|action| self.action(action)).collect();
        if words.is_empty() { "drop".into() } else { words.join(", ") }
    }

    fn action(&self, action: &Action) -> String {
        let detail = match action {
            Action::Output { port, .. } => {
                self.neighbours.get((port.0 as usize).wrapping_sub(1)).map(|name| name.to_string())
            }
            Action::Group(id) => self.groups.iter().find(|group| group.id == *id).map(|group| {
                let buckets: Vec<_> = group
                    .buckets
                    .iter()
                    .map(|bucket| self.actions(bucket.actions.iter()))
                    .collect();
                format!("{}: {}", format!("{:?}", group.kind).to_lowercase(), buckets.join(" | "))
            }),
        };
        detail.map_or(action.to_string(), |detail| format!("{action} ({detail})"))
    }
}

pub(super) fn neighbours(lab: &Lab, switch: SwitchId) -> Vec<&str> {
    let far_ends = lab
        .links
        .iter()
        .filter_map(|link| link.far_end_from(crate::topology::Node::Switch(switch)));
    far_ends.map(|node| lab.name_of(node)).collect()
}

pub(super) fn show(client: &Client, names: &[String], format: Format) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let chosen = match names {
        [] => (0..lab.switches.len()).map(SwitchId).collect(),
        _ => names.iter().map(|name| lab.switch(name)).collect::<Result<Vec<_>, _>>()?,
    };
    let (mut data, mut text) = (Vec::new(), String::new());
    for switch in chosen {
        let name = &lab.switches[switch.0];
        let (rules, groups) = ask_switch(&client.folder.switch_socket(switch))
            .with_context(|| format!("ask {name}"))?;
        let narrator = Narrator { neighbours: neighbours(&lab, switch), groups: &groups };
        let entry = |rule: &FlowStats| {
            json!({
                "priority": rule.priority,
                "match": rule.matching.to_string(),
                "actions": rule.actions().map(Action::to_string).collect::<Vec<_>>(),
                "packets": rule.traffic.packets,
                "bytes": rule.traffic.bytes,
                "age_seconds": rule.age.as_secs_f64(),
                "idle_timeout_seconds": rule.idle_timeout,
                "hard_timeout_seconds": rule.hard_timeout,
            })
        };
        data.push(json!({"name": name, "flows": rules.iter().map(entry).collect::<Vec<_>>()}));
        let row = |rule: &FlowStats| {
            let timeouts = [("idle", rule.idle_timeout), ("hard", rule.hard_timeout)]
                .into_iter()
                .filter(|(_, seconds)| *seconds > 0);
            let actions = narrator.actions(rule.actions())
                + &timeouts.map(|(kind, s)| format!("; {kind} timeout {s} s")).collect::<String>();
            let (packets, bytes) =
                (rule.traffic.packets.to_string(), Bytes(rule.traffic.bytes).to_string());
            vec![rule.priority.to_string(), packets, bytes, rule.matching.to_string(), actions]
        };
        text += &format!(
            "{name}\n{}\n",
            table(&[">priority", ">packets", ">bytes", "match", "actions"], rules.iter().map(row))
        );
    }
    format.print(&json!({"switches": data}), || text)
}
