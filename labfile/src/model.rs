//! A checked lab: every name is resolved and every quantity typed.

use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Address, Bytes, HostId, Rate, Share, Speed, SwitchId};
use testbed_workloads::Workload;
use testbed_workloads::job::Job;
use testbed_workloads::storage::DiskPerformance;

use crate::names::unknown;
use crate::routing::{BUILT_IN_ROUTINGS, NO_ROUTING};
use crate::{BadInput, DiskId, Link, LinkChange, LinkId, Node, OwnRouting};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SwitchKind {
    #[default]
    Builtin,
    Ovs,
}

impl SwitchKind {
    pub const NAMES: [&str; 2] = ["builtin", "ovs"];
}

/// How closely links follow real ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Hosts send offloaded bursts, which takes much less CPU.
    #[default]
    Burst,
    /// Hosts send single packets.
    Packet,
}

/// The application that a lab's prediction agents watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentKind {
    BuiltInEngine,
}

/// Marks a lab whose rates and times are those of its file and of its results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Emulated;

/// Marks a lab whose rates and times are those that the kernel applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Real;

/// A lab as the kernel runs it. At speed 2, its links have twice the rates of the file.
pub type RealLab = Lab<Real>;

/// A plain `Lab` is in emulated time. Only the conversions of `speed.rs` lead to a [`RealLab`] and
/// back. Code that does not look at rates or times takes a `Lab<Time>`, which is either.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Lab<Time = Emulated> {
    pub name: String,
    pub routing: String,
    /// Those that the lab adds to the built-in ones.
    pub routings: Vec<OwnRouting>,
    pub switch: SwitchKind,
    pub precision: Precision,
    pub hosts: Vec<Host>,
    pub switches: Vec<String>,
    pub links: Vec<Link>,
    pub disks: Vec<Disk>,
    pub workload: Option<Workload>,
    /// Of runs. A lab that is merely up keeps real time.
    pub speed: Speed,
    /// In order of time.
    pub events: Vec<Event>,
    #[serde(skip)]
    pub(crate) time: PhantomData<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// One for each of its links, and at least one. Its name resolves to the first.
    pub addresses: Vec<Address>,
    pub disk: Option<DiskId>,
    /// Of one core.
    pub cpu: Option<Share>,
    pub memory: Option<Bytes>,
    pub congestion: String,
    /// Shell commands that start with the lab.
    pub start: Vec<String>,
}

impl Host {
    pub fn ip(&self) -> Ipv4Addr {
        self.addresses[0].ip
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    /// A host's own disk has the host's name.
    pub name: String,
    pub size: Bytes,
    pub performance: DiskPerformance,
}

/// New limits for a disk. What is `None` stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskChange {
    pub read: Option<Rate>,
    pub write: Option<Rate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// From the start of the job.
    pub at: Duration,
    pub action: EventAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventAction {
    Link(Vec<(LinkId, LinkChange)>),
    Disk(DiskId, DiskChange),
    /// UDP at `rate`, or else one TCP connection.
    Traffic {
        from: HostId,
        to: HostId,
        rate: Option<Rate>,
        lasting: Duration,
    },
    Command(HostId, String),
}

impl Lab {
    /// A lab with nothing in it, and every setting at its default.
    pub(crate) fn empty(name: String) -> Self {
        Self {
            name,
            routing: "default".into(),
            routings: Vec::new(),
            switch: SwitchKind::default(),
            precision: Precision::default(),
            hosts: Vec::new(),
            switches: Vec::new(),
            links: Vec::new(),
            disks: Vec::new(),
            workload: None,
            speed: Speed::REAL,
            events: Vec::new(),
            time: PhantomData,
        }
    }
}

impl<Time> Lab<Time> {
    pub fn jobs(&self) -> &[Job] {
        self.workload.as_ref().map_or(&[], Workload::jobs)
    }

    /// The agents that run on each host, under a routing that listens to agents.
    pub fn agents(&self) -> Option<AgentKind> {
        self.workload
            .as_ref()?
            .is_built_in()
            .then_some(AgentKind::BuiltInEngine)
    }

    /// The usual spelling of a routing that this lab can use.
    pub fn routing_named(&self, text: &str) -> Result<String, String> {
        let wanted = text.trim();
        let mut own_names: Vec<&str> = self.routings.iter().map(|routing| &*routing.name).collect();
        own_names.push(NO_ROUTING);
        if let Some(&name) = own_names
            .iter()
            .find(|name| name.eq_ignore_ascii_case(wanted))
        {
            return Ok(name.into());
        }
        let with_hyphens = wanted.replace('_', "-");
        if let Some(&name) = BUILT_IN_ROUTINGS
            .iter()
            .find(|name| name.eq_ignore_ascii_case(&with_hyphens))
        {
            return Ok(name.into());
        }
        let known = BUILT_IN_ROUTINGS.iter().copied().chain(own_names);
        Err(unknown("routing", text, known))
    }

    pub fn own_routing(&self) -> Option<&OwnRouting> {
        self.routings
            .iter()
            .find(|routing| routing.name == self.routing)
    }

    /// Each link as it is now, and as each event will leave it.
    pub fn link_states(&self) -> impl Iterator<Item = (LinkId, Link)> {
        let changes = self.events.iter().flat_map(|event| match &event.action {
            EventAction::Link(changes) => &changes[..],
            _ => &[],
        });
        let later = changes.scan(self.links.clone(), |links, &(id, change)| {
            links[id.0] = links[id.0].changed(change);
            Some((id, links[id.0]))
        });
        self.link_ids().zip(self.links.iter().copied()).chain(later)
    }

    /// Whether any link has delay or loss, or will have.
    pub fn is_ever_impaired(&self) -> bool {
        self.link_states()
            .any(|(_, link)| link.shapes.iter().any(|shape| shape.is_impaired()))
    }

    pub fn name_of(&self, node: Node) -> &str {
        match node {
            Node::Host(host) => &self.hosts[host.0].name,
            Node::Switch(switch) => &self.switches[switch.0],
        }
    }

    pub fn host_ids(&self) -> impl Iterator<Item = HostId> + use<Time> {
        (0..self.hosts.len()).map(HostId)
    }

    pub fn link_ids(&self) -> impl Iterator<Item = LinkId> + use<Time> {
        (0..self.links.len()).map(LinkId)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> + use<Time> {
        let switches = (0..self.switches.len()).map(|index| Node::Switch(SwitchId(index)));
        self.host_ids().map(Node::Host).chain(switches)
    }

    pub fn node(&self, name: &str) -> Result<Node, BadInput> {
        self.nodes()
            .find(|&node| self.name_of(node).eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                BadInput(unknown(
                    "host or switch",
                    name,
                    self.nodes().map(|node| self.name_of(node)),
                ))
            })
    }

    pub fn host(&self, name: &str) -> Result<HostId, BadInput> {
        match self.node(name) {
            Ok(Node::Host(host)) => Ok(host),
            Ok(_) => Err(BadInput(format!(
                "{name} is a switch; name a host, such as {}",
                self.hosts[0].name
            ))),
            Err(_) => Err(BadInput(unknown(
                "host",
                name,
                self.hosts.iter().map(|host| &*host.name),
            ))),
        }
    }

    pub fn switch(&self, name: &str) -> Result<SwitchId, BadInput> {
        match (self.node(name), self.switches.first()) {
            (Ok(Node::Switch(switch)), _) => Ok(switch),
            (Ok(_), Some(first)) => Err(BadInput(format!(
                "{name} is a host; name a switch, such as {first}"
            ))),
            _ => Err(BadInput(unknown(
                "switch",
                name,
                self.switches.iter().map(String::as_str),
            ))),
        }
    }

    /// A disk by its own name, or by that of a host that uses it.
    pub fn disk(&self, name: &str) -> Result<DiskId, BadInput> {
        let named = self
            .disks
            .iter()
            .position(|disk| disk.name.eq_ignore_ascii_case(name));
        named
            .map(DiskId)
            .or_else(|| self.hosts[self.host(name).ok()?.0].disk)
            .ok_or_else(|| {
                BadInput(unknown(
                    "disk",
                    name,
                    self.disks.iter().map(|disk| &*disk.name),
                ))
            })
    }

    /// The links that join two nodes, each with whether it is listed from `b` to `a`.
    pub fn links_between(&self, a: Node, b: Node) -> Result<Vec<(LinkId, bool)>, BadInput> {
        let joining = self
            .link_ids()
            .filter(|id| [[a, b], [b, a]].contains(&self.links[id.0].ends));
        let found: Vec<_> = joining
            .map(|id| (id, self.links[id.0].ends[0] == b))
            .collect();
        if found.is_empty() {
            let far_ends = self.links.iter().filter_map(|link| link.far_end_from(a));
            let others: Vec<_> = far_ends.take(8).map(|node| self.name_of(node)).collect();
            let (a, b, others) = (self.name_of(a), self.name_of(b), others.join(", "));
            return Err(BadInput(format!(
                "no link joins {a} and {b}; {a} has links to: {others}"
            )));
        }
        Ok(found)
    }

    /// `change`, whose directions count from `a` to `b`, for each link between the two.
    pub fn changes_between(
        &self,
        a: Node,
        b: Node,
        change: LinkChange,
    ) -> Result<Vec<(LinkId, LinkChange)>, BadInput> {
        let orient = |(id, reversed)| (id, if reversed { change.reversed() } else { change });
        Ok(self.links_between(a, b)?.into_iter().map(orient).collect())
    }

    /// A node's links, each with the end that is the node's, in the order of its ports.
    pub fn links_of(&self, node: Node) -> impl Iterator<Item = (LinkId, usize)> {
        self.link_ids().filter_map(move |id| {
            Some((
                id,
                self.links[id.0].ends.iter().position(|&end| end == node)?,
            ))
        })
    }

    /// The sender and the receiver of a wire. Each link has two, the first from its first end.
    pub fn wire_ends(&self, wire: usize) -> [Node; 2] {
        [wire, wire + 1].map(|end| self.links[wire / 2].ends[end % 2])
    }

    pub fn wire_name(&self, wire: usize) -> String {
        self.wire_ends(wire).map(|end| self.name_of(end)).join("→")
    }

    /// `h1-s1`, for messages.
    pub fn link_name(&self, link: LinkId) -> String {
        self.links[link.0]
            .ends
            .map(|end| self.name_of(end))
            .join("-")
    }
}
