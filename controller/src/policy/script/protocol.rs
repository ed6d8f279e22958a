//! The lines of JSON that the controller and a routing script exchange.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use testbed_units::{Flow, Protocol};

/// How much of a wrong answer an error message quotes.
const MAX_QUOTED_CHARS: usize = 100;

/// A line that the script is sent.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(super) enum Notice<'a> {
    Network(&'a Network),
    /// A transfer has been predicted, or has begun. Only this notice gets an [`Answer`].
    Transfer {
        id: u64,
        from: &'a str,
        to: &'a str,
        /// Nobody knows the size of a connection that was not announced.
        bytes: Option<u64>,
        #[serde(flatten)]
        ports: Option<Ports>,
        /// The paths to choose from, each as the names of its switches.
        paths: &'a [Vec<String>],
    },
    Done {
        id: u64,
    },
}

impl Notice<'_> {
    pub fn to_line(&self) -> String {
        // Going through a `Value` puts the keys in alphabetical order. No notice makes it fail.
        serde_json::to_value(self).unwrap_or_default().to_string()
    }
}

/// What tells a connection from others between the same hosts.
#[derive(Serialize)]
pub(super) struct Ports {
    protocol: &'static str,
    from_port: Option<u16>,
    to_port: Option<u16>,
}

impl Ports {
    pub fn of(flow: Flow) -> Self {
        let protocol = match flow.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
        };
        Self {
            protocol,
            from_port: flow.source_port,
            to_port: flow.destination_port,
        }
    }
}

/// The network's rates are emulated ones, as in the lab file.
#[derive(PartialEq, Serialize)]
pub(super) struct Network {
    pub hosts: Vec<Host>,
    pub links: Vec<Link>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Host {
    pub name: String,
    pub switch: String,
    pub bits_per_second: u64,
}

/// One direction of a live link between two switches.
#[derive(PartialEq, Serialize)]
pub(super) struct Link {
    pub from: String,
    pub to: String,
    pub bits_per_second: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Answer {
    /// Null leaves the transfer to the standing rules. The key must be there even so, which serde
    /// only demands of an `Option` that names its deserialiser.
    #[serde(deserialize_with = "Option::deserialize")]
    pub path: Option<Vec<String>>,
    /// The number of a queue.
    pub priority: Option<u64>,
    pub reason: Option<String>,
}

impl Answer {
    pub fn parse(line: &str, transfer: u64) -> Result<Self> {
        serde_json::from_str(line).map_err(|why| {
            anyhow!(
                "it answered transfer {transfer} with `{}`, not with a line like \
                 {{\"path\": [\"s1\", \"s2\"]}} ({why}); print anything else to stderr",
                start_of(line)
            )
        })
    }
}

/// What a script may ask to be offered, in its first line.
#[derive(Deserialize)]
#[serde(tag = "offer", rename_all = "lowercase")]
pub(super) enum Request {
    /// Each direction of every TCP or UDP connection that no agent has announced.
    Connections,
}

impl Request {
    /// Whether a line is meant as a request, be it a valid one or not.
    pub fn is_meant_by(line: &str) -> bool {
        let Ok(Value::Object(keys)) = serde_json::from_str(line) else {
            return false;
        };
        keys.contains_key("offer")
    }

    pub fn parse(line: &str) -> Result<Self> {
        serde_json::from_str(line).map_err(|_| {
            anyhow!(
                "it asked for `{}`; the only request is {{\"offer\": \"connections\"}}",
                start_of(line)
            )
        })
    }
}

fn start_of(line: &str) -> String {
    line.trim().chars().take(MAX_QUOTED_CHARS).collect()
}
