//! What can happen to a lab that is up, beyond what its file asks for.
//!
//! The runtime writes each [`Incident`] into the lab's journal, and does not judge it. The verdict
//! reads the journal, and decides whether a run counts.

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, Moment, SwitchId, quoted};

use crate::{DiskId, Lab, LinkId, Node};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub incident: Incident,
    pub from: Moment,
    /// `None` while it goes on, or if its effect lasts.
    pub until: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Incident {
    /// By a command or by the live view, and not by an event.
    LinkChanged(LinkId),
    DiskChanged(DiskId),
    /// A failure or its repair, in words, since its hosts may be removed.
    FailedByHand(String),
    /// `testbed iperf`.
    TestTraffic {
        from: HostId,
        to: HostId,
    },
    /// `testbed pingall`.
    Pings,
    /// `testbed exec`, with a program that may change something.
    ProgramStarted(Node),
    /// `testbed exec`, with a program that only looks.
    WatcherStarted(Node),
    /// Another program than the lab's controller has changed a rule, a group, a meter or a port.
    RulesChanged(SwitchId),
    RuleRefused {
        switch: SwitchId,
        error: String,
    },
    /// The kernel has other qdiscs on this end of the link than the lab put there.
    QdiscsChanged {
        link: LinkId,
        end: usize,
        change: QdiscChange,
    },
    /// A program such as `ip` has taken a device of the link down.
    LinkCut(LinkId),
    /// The supervisor did not run for this long.
    Paused,
    /// A signal has stopped a worker, an agent, or any process of the lab's programs.
    ProcessStopped(HostId),
    /// The kernel has killed a process for being over the host's memory limit.
    KilledForMemory(HostId),
    /// The clock library cannot reach a program of a slow lab.
    KeepsRealTime {
        /// Such as `etcd in the service db`.
        program: String,
        /// Such as `is written in Go`.
        why: String,
    },
    AgentEnded {
        host: HostId,
        code: i32,
    },
    StartFailed {
        /// By its name, since such a host may be removed.
        host: String,
        line: String,
        code: i32,
        /// The last line of the host's log.
        last_words: Option<String>,
    },
    ServiceEnded {
        service: String,
        host: HostId,
        code: i32,
    },
    LogCut {
        name: String,
        limit: Bytes,
    },
}

/// Kinds of qdisc are named as `tc` names them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QdiscChange {
    /// The lab's qdiscs are gone, and none has taken their place.
    Removed,
    /// The lab's qdiscs have other settings, or have given way to these.
    Replaced(Vec<String>),
    /// The lab's qdiscs are intact, if it had any, and these have joined them.
    Added(Vec<String>),
    /// The kernel has refused the filter that puts a flow into one of the queues.
    FilterRefused,
}

impl QdiscChange {
    /// Goes on from "the link h1→s1".
    pub fn in_words(&self) -> String {
        match self {
            Self::Removed => "had lost its queue, and with it its rate".into(),
            Self::Replaced(kinds) => {
                format!("had its qdisc replaced by another {}", kinds.join(" and "))
            }
            Self::FilterRefused => "could not put a flow into its queue".into(),
            Self::Added(kinds) => format!("had {} added to its qdiscs", kinds.join(" and ")),
        }
    }
}

impl Incident {
    /// Whether `up` and `status` should tell of it, since nobody may have noticed.
    pub fn concerns_owner(&self) -> bool {
        matches!(
            self,
            Self::StartFailed { .. }
                | Self::ServiceEnded { .. }
                | Self::AgentEnded { .. }
                | Self::LogCut { .. }
        )
    }

    pub fn in_words<Time>(&self, lab: &Lab<Time>) -> String {
        let name_of = |host: &HostId| &lab.hosts[host.0].name;
        match self {
            Self::LinkChanged(link) => {
                format!("the link {} was changed by hand", lab.link_name(*link))
            }
            Self::DiskChanged(disk) => {
                format!("the disk {} was changed by hand", lab.disks[disk.0].name)
            }
            Self::FailedByHand(what) => format!("by hand, {what}"),
            Self::TestTraffic { from, to } => format!(
                "`testbed iperf` sent traffic from {} to {}",
                name_of(from),
                name_of(to)
            ),
            Self::Pings => "`testbed pingall` sent pings".into(),
            Self::ProgramStarted(node) => {
                format!("a program was started by hand on {}", lab.name_of(*node))
            }
            Self::WatcherStarted(node) => {
                let node = lab.name_of(*node);
                format!("a program that only looks was started by hand on {node}")
            }
            Self::KilledForMemory(host) => format!(
                "the kernel killed a process on {} for lack of memory",
                name_of(host)
            ),
            Self::KeepsRealTime { program, why } => {
                format!("{program} kept real time, since it {why}")
            }
            Self::RulesChanged(switch) => format!(
                "another program than the controller changed the rules of {}",
                lab.switches[switch.0].name
            ),
            Self::RuleRefused { switch, error } => {
                format!("{} refused a rule: {error}", lab.switches[switch.0].name)
            }
            Self::QdiscsChanged { link, end, change } => {
                let wire = lab.wire_name(2 * link.0 + end);
                format!("the link {wire} {}", change.in_words())
            }
            Self::LinkCut(link) => format!("a program took the link {} down", lab.link_name(*link)),
            Self::Paused => "the lab was paused".into(),
            Self::ProcessStopped(host) => {
                format!("a signal stopped a process of the run on {}", name_of(host))
            }
            Self::AgentEnded { host, code } => {
                format!("the agent on {} ended with code {code}", name_of(host))
            }
            Self::StartFailed {
                host,
                line,
                code,
                last_words,
            } => {
                let mut text = format!(
                    "the start command {line} on {host} ended with code {code}",
                    line = quoted(line)
                );
                if let Some(words) = last_words {
                    text += &format!(" after saying {words}", words = quoted(words));
                }
                text
            }
            Self::ServiceEnded {
                service,
                host,
                code,
            } => {
                format!(
                    "the service {service} on {} ended with code {code}",
                    name_of(host)
                )
            }
            Self::LogCut { name, limit } => {
                format!("{name}.log grew past {limit}, and its middle was cut out")
            }
        }
    }
}
