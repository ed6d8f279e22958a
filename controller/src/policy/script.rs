//! A policy that is another program. It is told of the network and of predicted transfers in lines of JSON,
//! and answers each transfer with a path. All other traffic is hashed, as under `ecmp`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed_units::{Announcement, Announcing, Bytes, Flow, Moment, Speed, SwitchId};

use super::{Decision, Policy, PolicyEvent, Routing, ecmp};
use crate::{Hop, NetworkMap, Path};

/// What a script gets to see. [`Script::new`] takes the place of its `build`.
pub const ROUTING: Routing = Routing {
    name: "script",
    agents: Some(Announcing::AtOnce),
    ..ecmp::ROUTING
};

/// The controller does nothing else meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_ANSWER: u64 = 16 << 10;
const MOST_PATHS: usize = 64;

pub struct Names {
    pub switches: Vec<String>,
    pub hosts: BTreeMap<Ipv4Addr, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    #[serde(deserialize_with = "Option::deserialize")]
    path: Option<Vec<String>>,
    reason: Option<String>,
}

pub struct Script {
    program: BufReader<UnixStream>,
    names: Names,
    speed: Speed,
    /// The network as the script last heard of it.
    told: Value,
    /// The number of each transfer that is under way.
    transfers: BTreeMap<Flow, u64>,
    transfers_ever: u64,
    has_failed: bool,
}

impl Script {
    /// `program` is the script's input and output.
    pub fn new(program: UnixStream, names: Names, speed: Speed) -> std::io::Result<Self> {
        program.set_read_timeout(Some(PATIENCE))?;
        program.set_write_timeout(Some(PATIENCE))?;
        let (told, transfers, transfers_ever, has_failed) = Default::default();
        Ok(Self {
            program: BufReader::new(program),
            names,
            speed,
            told,
            transfers,
            transfers_ever,
            has_failed,
        })
    }

    fn say(&mut self, line: &Value) -> Result<()> {
        self.program
            .get_ref()
            .write_all(format!("{line}\n").as_bytes())
            .context("it has stopped reading its input")
    }

    fn network(&self, map: &NetworkMap) -> Value {
        let rate =
            |hop| (map.rate(hop).bits_per_second() as f64 / self.speed.factor()).round() as u64;
        let name = |switch: SwitchId| &self.names.switches[switch.0];
        let hosts = map.hosts().iter().map(|(address, host)| {
            json!({"name": self.names.hosts[address], "switch": name(host.at.switch), "bits_per_second": rate(host.at)})
        });
        let links = map.switches().flat_map(|switch| {
            map.neighbours(switch)
                .iter()
                .map(move |&(port, to)| (Hop { switch, port }, to))
        });
        let links = links.map(|(hop, to)| json!({"from": name(hop.switch), "to": name(to), "bits_per_second": rate(hop)}));
        json!({"event": "network", "hosts": Vec::from_iter(hosts), "links": Vec::from_iter(links)})
    }

    fn listen(&mut self, transfer: u64) -> Result<Answer> {
        let mut line = String::new();
        match (&mut self.program)
            .take(LONGEST_ANSWER)
            .read_line(&mut line)
        {
            Ok(0) => bail!("it closed its output"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!(
                    "it did not answer transfer {transfer} within {PATIENCE:?}; print one line for each, and flush it"
                )
            }
            other => other.context("read its answer")?,
        };
        serde_json::from_str(&line).map_err(|why| {
            let start: String = line.trim().chars().take(100).collect();
            anyhow!("it answered transfer {transfer} with `{start}`, not with a line like {{\"path\": [\"s1\", \"s2\"]}} ({why}); print anything else to stderr")
        })
    }

    fn begin(&mut self, flow: Flow, bytes: Bytes, map: &NetworkMap) -> Result<Option<Decision>> {
        let paths = map.shortest_paths(flow.source, flow.destination, MOST_PATHS);
        if paths.is_empty() {
            return Ok(None);
        }
        let network = self.network(map);
        if network != self.told {
            self.say(&network)?;
            self.told = network;
        }
        self.transfers_ever += 1;
        let id = self.transfers_ever;
        self.transfers.insert(flow, id);
        let named = |path: &Path| {
            path.iter()
                .map(|hop| self.names.switches[hop.switch.0].clone())
                .collect()
        };
        let offered: Vec<Vec<String>> = paths.iter().map(named).collect();
        let [from, to] =
            [flow.source, flow.destination].map(|host| self.names.hosts[&host].clone());
        self.say(&json!({"event": "transfer", "id": id, "from": from, "to": to, "bytes": bytes.0, "paths": offered}))?;
        let Answer {
            path: Some(chosen),
            reason,
        } = self.listen(id)?
        else {
            return Ok(None);
        };
        let Some(at) = offered.iter().position(|path| *path == chosen) else {
            bail!(
                "it chose {chosen:?} for transfer {id}, from {from} to {to}; choose one of its \"paths\", such as {:?}",
                offered[0]
            );
        };
        let reason = reason.map_or("chosen by the script".into(), |reason| {
            reason.chars().take(200).collect::<String>().into()
        });
        Ok(Some(Decision::Place {
            flow,
            path: paths[at].clone(),
            reason,
        }))
    }

    fn end(&mut self, flow: Flow) -> Result<Option<Decision>> {
        let Some(id) = self.transfers.remove(&flow) else {
            return Ok(None);
        };
        self.say(&json!({"event": "done", "id": id}))
            .map(|()| Some(Decision::Release(flow)))
    }
}

impl Policy for Script {
    fn decide(&mut self, event: PolicyEvent, map: &NetworkMap, _: Moment) -> Vec<Decision> {
        let outcome = match event {
            _ if self.has_failed => Ok(None),
            PolicyEvent::Announcement(Announcement::Expected {
                flow,
                outstanding: Bytes(0),
                ..
            })
            | PolicyEvent::Unplaced(flow) => self.end(flow),
            PolicyEvent::Announcement(Announcement::Expected {
                flow, outstanding, ..
            }) if !self.transfers.contains_key(&flow) => self.begin(flow, outstanding, map),
            _ => Ok(None),
        };
        self.has_failed |= outcome.is_err();
        outcome
            .unwrap_or_else(|why| Some(Decision::GiveUp(format!("{why:#}"))))
            .into_iter()
            .collect()
    }
}
