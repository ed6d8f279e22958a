//! What a supervisor answers. The replies about a run are in [`crate::recording`].

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_labfile::incident::QdiscChange;
use testbed_labfile::mechanisms::Mechanisms;
use testbed_labfile::{LinkId, RealLab, ServiceMode};
use testbed_units::{Bytes, HostId, MacAddress, PortNo, QueueId, Rate};

use super::values::Options;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// The lab with all live changes so far.
    pub lab: RealLab,
    /// How often the lab has been edited. Positions of hosts and links hold within one revision.
    pub revision: u64,
    pub options: Options,
    pub mechanisms: Mechanisms,
    /// What the user should know before believing the lab.
    pub notes: Vec<String>,
    pub age: Duration,
    pub services: Vec<ServiceState>,
    /// The hosts that are down.
    pub crashed: Vec<HostId>,
    /// The groups of the partition that is in force.
    pub partition: Vec<Vec<HostId>>,
}

/// One service on one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceState {
    pub name: String,
    pub host: HostId,
    /// How long it took from its start until it was ready.
    pub ready_after: Duration,
    pub mode: ServiceMode,
    /// `None` unless it has ended by itself.
    pub exit_code: Option<i32>,
    pub log: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndState {
    pub node: String,
    pub port: u16,
    pub name: String,
    /// The device's index, which no other in the lab has.
    pub device: u16,
    pub is_attached: bool,
}

/// What one switch would do with a frame.
#[derive(Debug, Serialize, Deserialize)]
pub struct Treatment {
    pub lookups: Vec<Lookup>,
    pub departures: Vec<Departure>,
}

/// What a host would do with a packet.
#[derive(Debug, Serialize, Deserialize)]
pub enum HostTreatment {
    IsForAnotherMac,
    Keeps,
    /// It has none, or it is not a router.
    HasNoRoute,
    /// It sends the packet into a tunnel, a bridge or the like, which a program has made.
    UsesOwnDevice,
    Sends(HostDeparture),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HostDeparture {
    pub link: LinkId,
    pub end: usize,
    /// The address that the host would send from itself.
    pub source: Option<Ipv4Addr>,
    pub from_mac: MacAddress,
    pub next_hop: Ipv4Addr,
    /// `None` if nobody would answer ARP for the next hop.
    pub to_mac: Option<MacAddress>,
}

/// The outcome of pings. Hosts are given by their positions in the request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pings {
    pub lost: BTreeSet<(usize, usize)>,
    /// The sender, the receiver and the milliseconds of each round trip, if those were asked for.
    pub round_trips: Vec<(usize, usize, f64)>,
}

/// A table that a switch consults, and the rule that applies there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub table: u8,
    pub rule: Option<MatchedRule>,
}

/// A rule, with its match and its actions in words.
#[derive(Debug, Serialize, Deserialize)]
pub struct MatchedRule {
    pub priority: u16,
    pub matching: String,
    pub actions: Vec<String>,
}

/// One copy of a frame, as it leaves a switch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Departure {
    pub port: PortNo,
    pub queue: QueueId,
    pub frame: Vec<u8>,
}

/// `capture --json` prints this.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Captured {
    pub packets: u64,
    /// Frames or messages that came faster than they could be written.
    pub missed: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Throughput {
    /// Payload, as counted by the receiver.
    pub received: Bytes,
    pub during: Duration,
    /// For UDP: datagrams sent, and received.
    pub datagrams: Option<(u64, u64)>,
    /// The sender's, and the receiver's.
    pub ports: [u16; 2],
}

/// The counters of one direction of a link, from the start of the lab.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DirectionCounters {
    pub sent: Bytes,
    /// `None` where there is no queue.
    pub queued: Option<Bytes>,
    /// `None` where there is no queue.
    pub drops: Option<u64>,
    /// One for each priority queue, if the wire has them.
    pub queues: Vec<QueueCounters>,
    pub alteration: Option<Alteration>,
    /// Whether a program has taken the link down, though it should be up.
    pub is_cut: bool,
}

/// The counters of one priority queue. They start again if a change of rate empties it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueCounters {
    pub sent: Bytes,
    pub queued: Bytes,
    pub drops: u64,
}

/// How the qdiscs that the kernel has on a wire differ from those that the lab put there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alteration {
    pub change: QdiscChange,
    /// Of the slowest token bucket that is there now. The limits of other kinds are not known.
    pub rate: Option<Rate>,
}

impl DirectionCounters {
    /// The rate that the kernel has, on a wire whose shape has the rate `intended`.
    pub fn rate(&self, intended: Option<Rate>) -> Option<Rate> {
        match &self.alteration {
            Some(alteration) => alteration.rate,
            None => intended,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counters {
    /// See [`Description::revision`].
    pub revision: u64,
    pub links: Vec<[DirectionCounters; 2]>,
    pub rules: usize,
    /// `None` without the eBPF cache.
    pub cached_flows: Option<usize>,
    pub frames_in_userspace: Option<u64>,
    /// Frames that the emulation itself had no room for.
    pub frames_lost: u64,
}

/// The last host and the last link of an edited lab, which are those that the edit added, if any.
#[derive(Debug, Serialize, Deserialize)]
pub struct LastParts {
    pub host_address: Option<Ipv4Addr>,
    pub link: Option<LinkWords>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LinkWords {
    pub name: String,
    pub devices: [String; 2],
    pub summary: String,
}

impl LastParts {
    pub(crate) fn of(lab: &RealLab) -> Self {
        let in_words = |link: LinkId| LinkWords {
            name: lab.link_name(link),
            devices: [0, 1].map(|end| lab.device_name(link, end).to_string()),
            summary: lab.links[link.0].summary(),
        };
        Self {
            host_address: lab.hosts.last().map(|host| host.ip()),
            link: lab.link_ids().last().map(in_words),
        }
    }
}
