//! A checked lab: every name is resolved and every quantity typed.
//!
//! Hosts, switches, links and disks each have a file of their own, and the methods that find
//! things by name are in `lookup.rs`.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, HostId, QueueUse, RateTrace, Routing, Share, Speed, SwitchId};
use testbed_workloads::Workload;
use testbed_workloads::coflow::Coflows;
use testbed_workloads::flows::Flows;
use testbed_workloads::job::Job;

use crate::Position;
use crate::own_metric::OwnMetric;
use crate::{
    AgentKind, Aqm, Defaults, Disk, DiskId, Event, EventAction, Host, Link, LinkId, Node, OwnFile,
    OwnRouting, QueueChoice, Queues, Service, Switch,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SwitchKind {
    #[default]
    Builtin,
    Ovs,
}

impl SwitchKind {
    /// Each kind under its name in lab files and on the command line.
    pub(crate) const BY_NAME: [(&str, Self); 2] = [("builtin", Self::Builtin), ("ovs", Self::Ovs)];

    /// The names alone. A kind that is added to the table does not compile until it is here too.
    pub const NAMES: [&str; Self::BY_NAME.len()] = [Self::BY_NAME[0].0, Self::BY_NAME[1].0];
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
    /// The routings that the lab adds to the built-in ones.
    pub routings: Vec<OwnRouting>,
    pub switch: SwitchKind,
    pub precision: Precision,
    /// What the lab file says. [`Lab::queues_in_use`] also knows what the routing needs.
    pub queues: QueueChoice,
    /// The hosts and links have these already, and a saved lab spells them out in their place.
    pub defaults: Defaults,
    /// The most that the lab's programs and disks may hold together, if the file says.
    pub total_memory: Option<Bytes>,
    /// In a lab file, the routers come last. Hosts that are added later follow them.
    pub hosts: Vec<Host>,
    pub switches: Vec<Switch>,
    pub links: Vec<Link>,
    /// The rates that links follow. They stay in emulated time, even in a [`RealLab`].
    pub traces: Vec<RateTrace>,
    pub disks: Vec<Disk>,
    /// Each service comes after those that it waits for.
    pub services: Vec<Service>,
    pub files: Vec<OwnFile>,
    /// What `agents:` names. [`Lab::agents`] also knows of the built-in jobs' own.
    pub named_agents: Option<AgentKind>,
    pub workload: Option<Workload>,
    /// Flows that arrive for as long as the workload runs.
    pub background: Option<Flows>,
    /// The numbers that the lab's programs report.
    pub metrics: Vec<OwnMetric>,
    /// The metric that `measure:` names. See [`Lab::ranking_metric`].
    pub measure: Option<String>,
    /// The speed of runs. A lab that is merely up keeps real time.
    pub speed: Speed,
    /// The events are in order of time.
    pub events: Vec<Event>,
    #[serde(skip)]
    pub(crate) time: PhantomData<Time>,
}

impl Lab {
    /// A lab with nothing in it, and every setting at its default.
    pub fn empty(name: String) -> Self {
        Self {
            name,
            routing: "default".into(),
            routings: Vec::new(),
            switch: SwitchKind::default(),
            precision: Precision::default(),
            defaults: Defaults::default(),
            total_memory: None,
            hosts: Vec::new(),
            switches: Vec::new(),
            links: Vec::new(),
            traces: Vec::new(),
            disks: Vec::new(),
            services: Vec::new(),
            files: Vec::new(),
            named_agents: None,
            workload: None,
            background: None,
            metrics: Vec::new(),
            measure: None,
            queues: QueueChoice::default(),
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

    pub fn coflows(&self) -> Option<&Coflows> {
        self.workload.as_ref()?.coflows()
    }

    /// The flows that are the workload. Those of the background are not.
    pub fn flows(&self) -> Option<&Flows> {
        self.workload.as_ref()?.flows()
    }

    /// The share of a coflow trace's sizes that is sent. It is 100% for other workloads.
    pub fn size_scale(&self) -> Share {
        self.coflows()
            .map_or(Share(1.0), |coflows| coflows.size_scale)
    }

    /// The agents that run on each host. A built-in workload brings its own, and only a script
    /// takes their place.
    pub fn agents(&self) -> Option<&AgentKind> {
        if self.agent_script().is_none() && self.workload.iter().any(Workload::is_built_in) {
            return Some(&AgentKind::BuiltInEngine);
        }
        self.named_agents.as_ref()
    }

    /// The command line of the user's own agent.
    pub fn agent_script(&self) -> Option<&str> {
        match self.named_agents.as_ref()? {
            AgentKind::Script(line) => Some(line),
            AgentKind::BuiltInEngine | AgentKind::Framework(_) => None,
        }
    }

    /// Whether there are agents that start with the lab, and learn from the sockets what is sent.
    pub fn has_socket_agents(&self) -> bool {
        self.agents()
            .is_some_and(|kind| *kind != AgentKind::BuiltInEngine)
    }

    /// Whether programs of the user's own start with the lab.
    pub fn starts_programs(&self) -> bool {
        !self.services.is_empty()
            || self.agent_script().is_some()
            || self.hosts.iter().any(|host| !host.start.is_empty())
    }

    /// The last host on which a service or an agent runs.
    pub(crate) fn last_host_with_services(&self) -> Option<HostId> {
        let of_services = self.services.iter().flat_map(|service| &service.hosts);
        let with_agent = self.named_agents.as_ref().and(self.worker_ids().last());
        of_services.copied().chain(with_agent).max()
    }

    /// The hosts on which a run starts programs of the user's own.
    pub fn hosts_with_own_programs(&self) -> BTreeSet<HostId> {
        let mut hosts = BTreeSet::new();
        hosts.extend(
            self.host_ids()
                .filter(|id| !self.hosts[id.0].start.is_empty()),
        );
        hosts.extend(self.services.iter().flat_map(|service| &service.hosts));
        hosts.extend(self.workload.iter().flat_map(Workload::command_hosts));
        if self.agent_script().is_some() {
            hosts.extend(self.worker_ids());
        }
        for event in &self.events {
            if let EventAction::Command(host, _) = event.action {
                hosts.insert(host);
            }
        }
        hosts
    }

    /// Whether programs of the user's own have to be given emulated time.
    pub fn slows_programs(&self) -> bool {
        self.speed.factor() < 1.0 && !self.hosts_with_own_programs().is_empty()
    }

    /// Whether the disk has a rate, or will get one from an event.
    pub fn is_ever_limited(&self, disk: DiskId) -> bool {
        let performance = self.disks[disk.0].performance;
        let changes_it = |it: &Event| matches!(it.action, EventAction::Disk(id, _) if id == disk);
        performance.read.or(performance.write).is_some() || self.events.iter().any(changes_it)
    }

    /// The queues of the links, if the file or the routing asks for any.
    pub fn queues_in_use(&self) -> Option<Queues> {
        let queue_use = self.built_in_routing().map(Routing::queue_use);
        let are_needed = queue_use == Some(QueueUse::Needed);
        let are_preferred = queue_use == Some(QueueUse::Preferred)
            && !self.jobs().is_empty()
            && self.aqms_in_use().is_empty()
            && self.traces.is_empty();
        match self.queues {
            QueueChoice::On(queues) => Some(queues),
            QueueChoice::LeftToRouting => (are_needed || are_preferred).then(Queues::default),
            QueueChoice::Off => are_needed.then(Queues::default),
        }
    }

    /// Each kind of active queue management that a link has, or will have.
    pub fn aqms_in_use(&self) -> BTreeSet<Aqm> {
        let shapes = self.link_states().flat_map(|(_, link)| link.shapes);
        shapes
            .map(|shape| shape.aqm)
            .filter(|&aqm| aqm != Aqm::None)
            .collect()
    }

    /// The hosts that a workload runs on, which are all but the routers.
    pub fn workers(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| !host.is_router)
    }

    pub fn worker_ids(&self) -> impl Iterator<Item = HostId> {
        self.host_ids().filter(|id| !self.hosts[id.0].is_router)
    }

    pub fn has_routers(&self) -> bool {
        self.hosts.iter().any(|host| host.is_router)
    }

    pub fn switch_ids(&self) -> impl Iterator<Item = SwitchId> + use<Time> {
        (0..self.switches.len()).map(SwitchId)
    }

    /// The routing in use, if it is a built-in one.
    pub fn built_in_routing(&self) -> Option<Routing> {
        Routing::named(&self.routing).filter(|_| self.own_routing().is_none())
    }

    /// The routing in use, if it is one that the lab adds.
    pub fn own_routing(&self) -> Option<&OwnRouting> {
        self.routings
            .iter()
            .find(|routing| routing.name == self.routing)
    }

    /// Each link as it is now, and as each event will leave it.
    pub fn link_states(&self) -> impl Iterator<Item = (LinkId, Link)> {
        let now = self.link_ids().zip(self.links.iter().copied());
        let changes = self
            .events
            .iter()
            .flat_map(|event| event.action.link_changes(self).into_owned());
        // Each change builds on those before it, so they are applied to a copy of the links.
        let later = changes.scan(self.links.clone(), |links, (id, change)| {
            links[id.0] = links[id.0].changed(change);
            Some((id, links[id.0]))
        });
        now.chain(later)
    }

    /// Whether any link has delay or loss, or will have.
    pub fn is_ever_impaired(&self) -> bool {
        self.link_states()
            .any(|(_, link)| link.shapes.iter().any(|shape| shape.is_impaired()))
    }

    pub fn name_of(&self, node: Node) -> &str {
        match node {
            Node::Host(host) => &self.hosts[host.0].name,
            Node::Switch(switch) => &self.switches[switch.0].name,
        }
    }

    pub fn host_ids(&self) -> impl Iterator<Item = HostId> + use<Time> {
        (0..self.hosts.len()).map(HostId)
    }

    pub fn link_ids(&self) -> impl Iterator<Item = LinkId> + use<Time> {
        (0..self.links.len()).map(LinkId)
    }

    /// All hosts, and then all switches.
    pub fn nodes(&self) -> impl Iterator<Item = Node> + use<Time> {
        let switches = self.switch_ids().map(Node::Switch);
        self.host_ids().map(Node::Host).chain(switches)
    }

    /// A node's links in the lab's order, each with the index of the node in its `ends`.
    pub fn links_of(&self, node: Node) -> impl Iterator<Item = (LinkId, usize)> {
        self.link_ids().filter_map(move |id| {
            let end = self.links[id.0].end_of(node)?;
            Some((id, end))
        })
    }

    pub fn position_of(&self, node: Node) -> Option<Position> {
        match node {
            Node::Host(host) => self.hosts[host.0].position,
            Node::Switch(switch) => self.switches[switch.0].position,
        }
    }

    /// The sender and the receiver of a wire. Link n has the wire 2n from its first end, and the
    /// wire 2n + 1 back.
    pub fn wire_ends(&self, wire: usize) -> [Node; 2] {
        let [first, second] = self.links[wire / 2].ends;
        if wire.is_multiple_of(2) {
            [first, second]
        } else {
            [second, first]
        }
    }

    /// A name such as `h1→s1`.
    pub fn wire_name(&self, wire: usize) -> String {
        self.wire_ends(wire).map(|end| self.name_of(end)).join("→")
    }

    /// A name such as `h1-s1`, for messages.
    pub fn link_name(&self, link: LinkId) -> String {
        let ends = self.links[link.0].ends;
        ends.map(|end| self.name_of(end)).join("-")
    }
}
