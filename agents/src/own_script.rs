//! What the user's own agent prints, as a source of demands. Each line is one JSON object, such as
//! `{"to": "h2", "to_port": 9000, "bytes": 1000000}`.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde::Deserialize;
use testbed_units::{Bytes, Flow, JobId, Protocol};

use crate::announcer::Announcer;
use crate::log_tail::Lines;
use crate::volumes::{Demand, Forecast};
use crate::watcher::Source;

const MAX_QUOTED_CHARS: usize = 100;
/// Each service costs memory here, and a rule in the switches.
const MOST_SERVICES: usize = 100_000;
const MOST_BYTES: f64 = 1e15;

/// This host is going to send so many more bytes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    to: String,
    bytes: f64,
    from_port: Option<u16>,
    to_port: Option<u16>,
    #[serde(default)]
    job: usize,
}

pub(crate) struct OwnScript {
    /// `None` once the script has ended.
    output: Option<File>,
    lines: Lines,
    address: Ipv4Addr,
    addresses: HashMap<String, Ipv4Addr>,
    services: BTreeSet<Flow>,
}

impl OwnScript {
    /// `output` is the pipe to which the script prints.
    pub fn new(output: File, address: Ipv4Addr) -> Result<Self> {
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            output: Some(output),
            lines: Lines::default(),
            address,
            addresses: HashMap::new(),
            services: BTreeSet::new(),
        })
    }

    fn read_lines(&mut self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let Some(output) = &self.output else {
            return Ok(lines);
        };
        // A script that never pauses must not keep the agent from its sockets.
        let mut at_once = std::io::Read::take(output, 1 << 20);
        match self
            .lines
            .read(&mut at_once, |line| lines.push(line.to_owned()))
        {
            Ok(()) if at_once.limit() == 0 => {}
            Ok(()) => {
                lines.push(self.lines.take_rest());
                self.output = None;
            }
            Err(why) if why.kind() == ErrorKind::WouldBlock => {}
            Err(why) => return Err(why.into()),
        }
        Ok(lines)
    }

    fn take_demands(&mut self) -> Result<Vec<Demand>> {
        let mut demands = Vec::new();
        for line in self.read_lines()? {
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() {
                continue;
            }
            let demand = self.demand_in(line).with_context(|| {
                let start = String::from_iter(line.chars().take(MAX_QUOTED_CHARS));
                format!("`{start}` is no announcement")
            })?;
            if demand.flow.destination != self.address {
                demands.push(demand);
            }
        }
        Ok(demands)
    }

    fn demand_in(&mut self, text: &str) -> Result<Demand> {
        let line: Line = serde_json::from_str(text)?;
        ensure!(
            line.from_port.is_some() != line.to_port.is_some(),
            "give either from_port, if this host is the server, or to_port, if the other one is"
        );
        ensure!(
            (0.0..=MOST_BYTES).contains(&line.bytes),
            "bytes is from 0 to {MOST_BYTES:e}"
        );
        let flow = Flow {
            source: self.address,
            destination: self.address_of(&line.to)?,
            protocol: Protocol::Tcp,
            source_port: line.from_port,
            destination_port: line.to_port,
        };
        self.services.insert(flow);
        ensure!(
            self.services.len() <= MOST_SERVICES,
            "that is over the limit of {MOST_SERVICES} pairs of a host and a port"
        );
        Ok(Demand {
            job: JobId(line.job),
            flow,
            bytes: Bytes(line.bytes as u64),
        })
    }

    /// The lab's `/etc/hosts` has all its names.
    fn address_of(&mut self, name: &str) -> Result<Ipv4Addr> {
        if let Some(&known) = self.addresses.get(name) {
            return Ok(known);
        }
        let mut found = (name, 0).to_socket_addrs().into_iter().flatten();
        let address = found.find_map(|it| match it.ip() {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        });
        let address = address.context("\"to\" names no host of the lab")?;
        self.addresses.insert(name.into(), address);
        Ok(address)
    }
}

impl Source for OwnScript {
    fn take_forecasts(&mut self, _: &mut Announcer) -> Result<Vec<Forecast>> {
        let demands = self.take_demands()?;
        Ok(demands.into_iter().map(Forecast::Demand).collect())
    }

    fn cares_for(&self, connection: Flow) -> bool {
        let services = connection.services();
        services.iter().any(|it| self.services.contains(it))
    }

    fn may_send(&self) -> bool {
        !self.services.is_empty()
    }

    fn wakes_on(&self) -> Vec<BorrowedFd<'_>> {
        self.output.iter().map(AsFd::as_fd).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;

    use testbed_units::Seed;

    use super::*;

    const OWN: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

    /// What a script that has printed `text` and ended demands.
    fn demands_of(text: &[u8]) -> Result<Vec<Demand>> {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(text).unwrap();
        drop(writer);
        let mut script = OwnScript::new(OwnedFd::from(reader).into(), OWN).unwrap();
        script.take_demands()
    }

    #[test]
    fn downloads_and_uploads_are_announced_however_the_lines_end() {
        let text = "\u{feff}{\"to\": \"10.0.0.2\", \"from_port\": 80, \"bytes\": 1e3}\r\n\n\
                    {\"to\": \"10.0.0.1\", \"to_port\": 9, \"bytes\": 5}\n\
                    {\"to\": \"10.0.0.3\", \"to_port\": 9, \"bytes\": 5, \"job\": 4}";
        let demands = demands_of(text.as_bytes()).unwrap();
        let in_words = |it: &Demand| format!("{} {} {}", it.flow, it.bytes.0, it.job.0);
        assert_eq!(
            Vec::from_iter(demands.iter().map(in_words)),
            [
                "10.0.0.1:80 > 10.0.0.2:* 1000 0",
                "10.0.0.1:* > 10.0.0.3:9 5 4"
            ]
        );
    }

    #[test]
    fn a_wrong_line_is_quoted_with_its_fault() {
        for (line, fault) in [
            ("hello", "`hello` is no announcement"),
            (r#"{"to": "10.0.0.2", "bytes": 1}"#, "give either from_port"),
            (
                r#"{"to": "10.0.0.2", "to_port": 1, "bytes": -1}"#,
                "bytes is from 0",
            ),
            (
                r#"{"to": "10.0.0.2", "port": 1, "bytes": 1}"#,
                "unknown field `port`",
            ),
        ] {
            let why = format!("{:#}", demands_of(line.as_bytes()).unwrap_err());
            assert!(why.contains(fault), "{why}");
        }
    }

    #[test]
    fn no_damaged_line_gives_a_demand_without_one_port() {
        let mut rng = Seed(3).rng();
        for _ in 0..2000 {
            let mut line = br#"{"to_port":9000,"bytes":1000,"job":1,"to":"10.0.0.2"}"#.to_vec();
            // The name stays whole, so that no name server is asked.
            let place = rng.below(36);
            line[place] = *rng.pick(b"09-e.,:\"{}\n\xff ");
            for demand in demands_of(&line).unwrap_or_default() {
                assert!(
                    demand.flow.source_port.is_none() && demand.flow.destination_port.is_some()
                );
            }
        }
    }
}
