//! What commands and a supervisor say to each other: JSON lines on a Unix socket.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use testbed_labfile::mechanisms::{DatapathKind, Mechanisms};
use testbed_labfile::{BadInput, DiskChange, DiskId, LinkChange, LinkId, Node, RealLab};
use testbed_units::{Bytes, HostId, Rate, Seed, SwitchId};
use testbed_workloads::tracker::Progress;

use crate::registry::LabFolder;

/// How to start a lab, beyond what its file says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub seed: Seed,
    /// Replaces the built-in controller.
    pub controller: Option<SocketAddr>,
    /// `None` takes the best that works.
    pub datapath: Option<DatapathKind>,
    /// Whether to measure what the machine's disks can deliver. A run has its verdict for that.
    pub probes_disks: bool,
    /// Where hosts' commands log, if not in the lab's own folder.
    pub logs: Option<PathBuf>,
    /// Where hosts' commands start.
    pub working_folder: PathBuf,
}

/// The first message to a new supervisor, which answers with a [`Description`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub lab: RealLab,
    pub options: Options,
    pub folder: LabFolder,
    /// Whether systemd has delegated a cgroup to the supervisor.
    pub has_own_cgroup: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// With all live changes so far.
    pub lab: RealLab,
    pub options: Options,
    pub mechanisms: Mechanisms,
    /// What the user should know before believing the lab.
    pub notes: Vec<String>,
    pub age: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by a [`Description`].
    Describe,
    /// Answered by [`Counters`].
    Count,
    /// Answered by a `Snapshot`.
    Snapshot,
    /// Answered by an `Entry`, then the user, mount, PID and network namespaces as open files.
    Enter(Node),
    /// Among this many of the first hosts. Answered by the pairs that got no reply.
    Ping(usize),
    /// Answered by a [`Throughput`].
    Measure(Stream),
    ChangeLinks(Vec<(LinkId, LinkChange)>),
    ChangeDisk(DiskId, DiskChange),
    /// Answered by the [`Treatment`] of a frame that comes in at a switch's port.
    Explain {
        switch: SwitchId,
        port: u32,
        frame: Vec<u8>,
    },
    /// Answered thrice: when the supervisor wants the file to write to, when it is capturing, and
    /// with [`Captured`] once it has `most` packets or the caller shuts its side of the socket.
    Capture {
        tap: Tap,
        most: Option<u64>,
    },
    /// Answered by progress, then a `Recording`.
    Run,
}

pub type RuleInWords = (u16, String, Vec<String>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Treatment {
    /// Each table that is consulted, with the priority, match and actions of the rule that applies there.
    pub lookups: Vec<(u8, Option<RuleInWords>)>,
    /// Each port that it leaves by, and how it looks then.
    pub copies: Vec<(u32, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Tap {
    /// A link, as seen from one end.
    Link(LinkId, usize),
    /// The OpenFlow sessions of one switch, or of all.
    OpenFlow(Option<SwitchId>),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Captured {
    pub packets: u64,
    /// Frames or messages that came faster than they could be written.
    pub missed: u64,
}

/// Test traffic: UDP at `rate`, or else one TCP connection.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub from: HostId,
    pub to: HostId,
    pub rate: Option<Rate>,
    pub lasting: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Throughput {
    /// Payload, as counted by the receiver.
    pub received: Bytes,
    pub during: Duration,
    /// For UDP: datagrams sent, and received.
    pub datagrams: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DirectionCounters {
    pub sent: Bytes,
    /// These two exist only where there is a queue.
    pub queued: Option<Bytes>,
    pub drops: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counters {
    pub links: Vec<[DirectionCounters; 2]>,
    pub rules: usize,
    pub cached_flows: Option<usize>,
    pub frames_in_userspace: Option<u64>,
    pub frames_lost: u64,
}

#[derive(Debug, Serialize, Deserialize)]
enum Reply<T> {
    Progress(Progress),
    Done(T),
    Refused(String),
    Failed(String),
}

/// The peer has closed the connection, or died.
#[derive(Debug, thiserror::Error)]
#[error("the lab has gone down")]
pub struct Gone;

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub fn socket(&self) -> &UnixStream {
        self.0.get_ref()
    }

    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.socket().write_all(line.as_bytes()).map_err(|_| Gone)?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Ok(_) if line.ends_with('\n') => Ok(serde_json::from_str(&line)?),
            _ => Err(Gone.into()),
        }
    }

    pub fn report(&self, progress: Progress) -> Result<()> {
        self.send(&Reply::<()>::Progress(progress))
    }

    pub fn answer<T: Serialize>(&self, result: Result<T>) -> Result<()> {
        self.send(&match result {
            Ok(value) => Reply::Done(value),
            Err(why) if why.is::<BadInput>() => Reply::Refused(format!("{why:#}")),
            Err(why) => Reply::Failed(crate::linux::explain(&why)),
        })
    }

    pub fn await_answer<T: DeserializeOwned>(
        &mut self,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<T> {
        loop {
            match self.receive()? {
                Reply::Progress(progress) => on_progress(progress),
                Reply::Done(value) => return Ok(value),
                Reply::Refused(why) => return Err(BadInput(why).into()),
                Reply::Failed(why) => return Err(anyhow!(why)),
            }
        }
    }
}
