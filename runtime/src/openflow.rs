//! Short conversations with a switch, as any controller could have them.

use std::cmp::Reverse;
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

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const READ_BUFFER_BYTES: usize = 1 << 16;

/// Returns the pages of statistics that came back, once the switch has dealt with all of
/// `requests`.
pub fn converse(
    socket: &Path,
    requests: impl IntoIterator<Item = Message>,
) -> Result<Vec<MultipartReply>> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    let mut messages = vec![Message::Hello(Hello::OURS)];
    messages.extend(requests);
    messages.push(Message::BarrierRequest);
    let mut bytes = Vec::new();
    for message in messages {
        Envelope { xid: 1, message }.emit(&mut bytes)?;
    }
    stream.write_all(&bytes)?;

    let mut pages = Vec::new();
    let mut framer = Framer::default();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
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
    let mut rules = Vec::new();
    let mut groups = Vec::new();
    for page in converse(socket, requests.map(Message::MultipartRequest))? {
        match page {
            MultipartReply::Flows(page) => rules.extend(page),
            MultipartReply::Groups(page) => groups.extend(page),
            _ => {}
        }
    }
    rules.sort_by_cached_key(|rule| (rule.table, Reverse(rule.priority), rule.matching.sorted()));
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
