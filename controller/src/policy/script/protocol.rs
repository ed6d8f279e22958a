//! The lines of JSON that the controller and a routing script exchange.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

/// How long a script may take to read or to answer. The controller does nothing else meanwhile.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 16 << 10;
/// How much of a wrong answer an error message quotes.
const MAX_QUOTED_CHARS: usize = 100;

/// A line that the script is sent.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(super) enum Notice<'a> {
    Network(&'a Network),
    /// A transfer has been predicted. Only this notice gets an [`Answer`].
    Transfer {
        id: u64,
        from: &'a str,
        to: &'a str,
        bytes: u64,
        /// The paths to choose from, each as the names of its switches.
        paths: &'a [Vec<String>],
    },
    Done {
        id: u64,
    },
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
    pub reason: Option<String>,
}

/// The script's input and output.
pub(super) struct Connection {
    stream: BufReader<UnixStream>,
}

impl Connection {
    pub fn new(stream: UnixStream) -> std::io::Result<Self> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self {
            stream: BufReader::new(stream),
        })
    }

    pub fn send(&mut self, notice: &Notice) -> Result<()> {
        // Going through a `Value` puts the keys in alphabetical order.
        let line = format!("{}\n", serde_json::to_value(notice)?);
        self.stream
            .get_ref()
            .write_all(line.as_bytes())
            .context("it has stopped reading its input")
    }

    /// Waits for the answer to the transfer with this id.
    pub fn receive(&mut self, transfer: u64) -> Result<Answer> {
        let mut line = String::new();
        let mut limited = self.stream.by_ref().take(MAX_ANSWER_BYTES);
        match limited.read_line(&mut line) {
            Ok(0) => bail!("it closed its output"),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => bail!(
                "it did not answer transfer {transfer} within {TIMEOUT:?}; print one line for \
                 each, and flush it"
            ),
            Err(error) => return Err(error).context("read its answer"),
        }
        serde_json::from_str(&line).map_err(|why| {
            let start: String = line.trim().chars().take(MAX_QUOTED_CHARS).collect();
            anyhow!(
                "it answered transfer {transfer} with `{start}`, not with a line like \
                 {{\"path\": [\"s1\", \"s2\"]}} ({why}); print anything else to stderr"
            )
        })
    }
}
