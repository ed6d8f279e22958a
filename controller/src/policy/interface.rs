//! What a policy is: the engine tells it of each [`PolicyEvent`], and it answers with any number of
//! [`Decision`]s. A [`Routing`] gives it a name, and says which events it needs.

use std::borrow::Cow;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use testbed_openflow::{PortNo, Traffic};
use testbed_units::{
    AnnounceMode, Announcement, Flow, Moment, QueueId, Seed, Share, Speed, SwitchId,
};

use crate::job_order::JobOrder;
use crate::{NetworkMap, Path};

/// The reason given for placing the direction of a connection that carries no data.
pub const ACKNOWLEDGEMENTS: &str = "acknowledgements";

/// A policy as users name it, and what it gets to see.
#[derive(Debug)]
pub struct Routing {
    pub name: &'static str,
    /// When the agent on each host announces transfers, if there are agents.
    pub agents: Option<AnnounceMode>,
    /// If this is set, the policy sees the first packet of each TCP or UDP flow that it has not
    /// placed, and has to place that flow. The counters of placed flows are then read this often,
    /// in emulated time.
    pub poll_period: Option<Duration>,
    pub in_model: PathInModel,
    /// How the policy orders jobs, if it does. Such a routing needs a lab with queues.
    pub order: Option<JobOrder>,
    pub build: fn(PolicySettings) -> Box<dyn Policy>,
}

/// The path that the flow model gives a flow under a routing. In the model, a flow never moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathInModel {
    /// The one that [`Policy::standing_ports`] gives.
    Standing,
    /// The one that has the fewest flows for its rate.
    Emptiest,
    /// The standing one, unless that has a flow between its switches and another path has none.
    StandingOrEmpty,
    /// The one along the spanning tree.
    SpanningTree,
}

impl Routing {
    /// Whether the policy learns of single flows, and so can place them.
    pub fn places_flows(&self) -> bool {
        self.agents.is_some() || self.poll_period.is_some()
    }
}

/// What a policy is built from.
#[derive(Clone, Copy, Debug)]
pub struct PolicySettings {
    pub seed: Seed,
    /// A policy sees real times and real rates, so it has to scale its own durations by this.
    pub speed: Speed,
    /// What a trace's sizes have been multiplied by. Thresholds in bytes have to follow.
    pub size_scale: Share,
    /// Whether the links have priority queues.
    pub has_queues: bool,
}

impl PolicySettings {
    /// The settings for links without queues, and a workload whose sizes are not scaled.
    pub const fn new(seed: Seed, speed: Speed) -> Self {
        Self {
            seed,
            speed,
            size_scale: Share(1.0),
            has_queues: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyEvent {
    /// An agent has announced a flow between two of the lab's hosts. It may be stale or wrong.
    Announcement(Announcement),
    /// A packet of a flow that is not placed has come to the controller.
    FirstPacket {
        flow: Flow,
        /// Whether the packet is a client's request for a TCP connection, whose other direction is
        /// sure to follow.
        opens: bool,
    },
    /// A placed flow's counter has been read. It shows all that the flow has carried.
    Counted(Flow, Traffic),
    /// A flow has lost its path, because it was idle, because a link failed or came back, or
    /// because a switch refused its rule.
    Unplaced(Flow),
    /// A link has failed or come back, so the standing rules may lead elsewhere. Every placed flow
    /// has just been [`Self::Unplaced`].
    LinksChanged,
    /// All counters have been read. While there are none to read, this comes about once a second.
    Tick,
    /// The time that [`Policy::next_review`] asked for has come.
    Review,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Holds a flow on a path that the map gave, in place of any earlier one.
    Place {
        flow: Flow,
        path: Path,
        reason: Cow<'static, str>,
    },
    /// Puts a placed flow into this queue on every link of its path, the sender's own included.
    /// It keeps the queue if it is moved, and loses it with its path.
    Prioritise { flow: Flow, queue: QueueId },
    /// Lets a flow that is not placed follow the standing rules, in place of coming to the
    /// controller. Like a placed flow, it is [`PolicyEvent::Unplaced`] once it is idle.
    Pass(Flow),
    /// Returns a flow to the standing rules.
    Release(Flow),
    /// Ends the lab, for this reason.
    GiveUp(String),
}

pub trait Policy: Send {
    /// The ports by which a switch sends traffic that has not been placed. Several ports share the
    /// flows by hash.
    ///
    /// `shortest` has the switch's ports that start a shortest path, each with the next switch. It
    /// is never empty.
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        shortest.iter().map(|&(port, _)| port).collect()
    }

    /// Whether the switches learn where hosts are, in place of getting standing rules.
    fn learns_addresses(&self) -> bool {
        false
    }

    /// What to do about something that has happened.
    fn decide(&mut self, _event: PolicyEvent, _map: &NetworkMap, _now: Moment) -> Vec<Decision> {
        Vec::new()
    }

    /// When the policy wants a [`PolicyEvent::Review`], if that cannot wait for the next tick.
    fn next_review(&self) -> Option<Moment> {
        None
    }

    /// The other program that makes this policy's decisions, if there is one.
    fn program(&mut self) -> Option<&mut dyn Program> {
        None
    }
}

/// A decision that came some time after the event that called for it.
#[derive(Debug)]
pub struct LateDecision {
    pub decision: Decision,
    /// How long the program took to make it.
    pub latency: Duration,
}

/// The side of a policy that talks to another program. No method waits for that program.
pub trait Program {
    /// A socket in non-blocking mode. Whenever it becomes readable or writable, [`Self::exchange`]
    /// is due.
    fn socket(&self) -> &UnixStream;

    /// Opens the conversation. Further calls do nothing.
    fn start(&mut self, map: &NetworkMap, now: Moment);

    /// Whether [`Self::wants_first_packets`] is settled.
    fn has_started(&self) -> bool;

    /// Whether the policy is to be told of each [`PolicyEvent::FirstPacket`].
    fn wants_first_packets(&self) -> bool;

    /// Writes what the program takes, and returns what it has decided since the last call.
    fn exchange(&mut self, map: &NetworkMap, now: Moment) -> Vec<LateDecision>;

    /// When [`Self::exchange`] is due even if the socket is quiet.
    fn next_exchange(&self, now: Moment) -> Option<Moment>;
}
