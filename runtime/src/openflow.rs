//! Short conversations with a switch, as any controller could have them.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use testbed_openflow::{
    Action, Envelope, FlowFilter, FlowStats, Framer, Group, Hello, Match, Message, MultipartReply,
    MultipartRequest,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// Returns the pages of statistics that came back, once the switch has dealt with all of `requests`.
pub fn converse(
    socket: &Path,
    requests: impl IntoIterator<Item = Message>,
) -> Result<Vec<MultipartReply>> {
    let (mut stream, mut bytes) = (UnixStream::connect(socket)?, Vec::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut messages = [Message::Hello(Hello::OURS)]
        .into_iter()
        .chain(requests)
        .chain([Message::BarrierRequest]);
    messages.try_for_each(|message| Envelope { xid: 1, message }.emit(&mut bytes))?;
    stream.write_all(&bytes)?;
    let (mut pages, mut framer, mut buffer) = (Vec::new(), Framer::default(), vec![0; 1 << 16]);
    loop {
        let Some(raw) = framer.pop()? else {
            let count = stream.read(&mut buffer)?;
            ensure!(count > 0, "it closed the connection");
            framer.push(&buffer[..count]);
            continue;
        };
        match Envelope::parse(&raw)?.message {
            Message::MultipartReply(page) => pages.push(page.reply),
            Message::Error(failure) => bail!("it answered {}", failure.code),
            Message::BarrierReply => return Ok(pages),
            _ => {}
        }
    }
}

/// A switch's rules, by table and with the highest priority first, and its groups.
pub fn rules_and_groups(socket: &Path) -> Result<(Vec<FlowStats>, Vec<Group>)> {
    let requests = [
        MultipartRequest::Flows(FlowFilter::covered_by(Match::any())),
        MultipartRequest::Groups,
    ];
    let (mut rules, mut groups) = (Vec::new(), Vec::new());
    for page in converse(socket, requests.map(Message::MultipartRequest))? {
        match page {
            MultipartReply::Flows(page) => rules.extend(page),
            MultipartReply::Groups(page) => groups.extend(page),
            _ => {}
        }
    }
    rules.sort_by_cached_key(|rule| (rule.table, !rule.priority, rule.matching.sorted()));
    Ok((rules, groups))
}

/// A rule as `flows --json` prints it.
#[derive(Serialize)]
pub struct RuleJson {
    table: u8,
    priority: u16,
    #[serde(rename = "match")]
    matching: String,
    actions: Vec<String>,
    packets: u64,
    bytes: u64,
    age_seconds: f64,
    idle_timeout_seconds: u16,
    hard_timeout_seconds: u16,
}

impl RuleJson {
    pub fn of(rule: &FlowStats) -> Self {
        Self {
            table: rule.table,
            priority: rule.priority,
            matching: rule.matching.to_string(),
            actions: rule.describe(Action::to_string),
            packets: rule.traffic.packets,
            bytes: rule.traffic.bytes,
            age_seconds: rule.age.as_secs_f64(),
            idle_timeout_seconds: rule.idle_timeout,
            hard_timeout_seconds: rule.hard_timeout,
        }
    }
}
