//! Connects the switches to a controller: the built-in one, one that the lab starts, or one outside
//! it.

mod relay;
mod routing_program;

use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testbed_controller::policy::{PolicySettings, Routing, script};
use testbed_controller::server::{Controller, HostLinks};
use testbed_controller::{Engine, History, Placement, Policy};
use testbed_labfile::{ProgramKind, RealLab};
use testbed_units::{AnnounceMode, Seed};

use super::network::{self, Network, Switches};
use super::shell::Shell;
use super::threads::{await_failure, keep_running, lock};
use crate::linux::process;
use crate::linux::unix_socket::listen;
use crate::registry::LabFolder;
pub use relay::Relay;

/// How long to wait for an outside controller, which was started before the lab.
const OUTSIDE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a controller that the lab has only just started itself.
const START_TIMEOUT: Duration = Duration::from_secs(30);

const AGENT_TIMEOUT: Duration = Duration::from_secs(5);
const AGENT_POLL_PERIOD: Duration = Duration::from_millis(2);

pub struct ControlPlane {
    /// `None` under another controller, or without any.
    built_in: Option<BuiltIn>,
}

struct BuiltIn {
    controller: Controller,
    routing: &'static Routing,
    agent_socket: PathBuf,
    /// Held from reading the links' rates until the controller has them, so that the last wins.
    rate_updates: Mutex<()>,
}

impl ControlPlane {
    /// Leaves the switches to the controller that `--controller` names.
    pub fn outside(relay: Relay, network: &Network) -> Result<Self> {
        relay.connect(OUTSIDE_TIMEOUT, "start it first", network)?;
        Ok(Self { built_in: None })
    }

    /// Starts what the lab's routing needs, and returns once every switch has its rules. The
    /// calling thread is in the switches' namespace.
    pub fn start(
        lab: &RealLab,
        seed: Seed,
        network: &Network,
        shell: &Shell,
        folder: &LabFolder,
    ) -> Result<Self> {
        let (routing, policy) = match lab.own_routing() {
            Some(own) => match own.kind {
                ProgramKind::Script => (
                    &script::ROUTING,
                    routing_program::start_script(own, lab, shell)?,
                ),
                ProgramKind::Controller(port) => {
                    routing_program::start_controller(own, shell)?;
                    let relay = Relay::start((Ipv4Addr::LOCALHOST, port).into(), lab, folder)?;
                    let advice = format!(
                        "have the routing {} listen there, or give its port",
                        own.name
                    );
                    relay.connect(START_TIMEOUT, &advice, network)?;
                    return Ok(Self { built_in: None });
                }
            },
            None => match Routing::named(&lab.routing) {
                Some(routing) => (
                    routing,
                    (routing.build)(PolicySettings {
                        seed,
                        speed: lab.speed,
                        size_scale: lab.size_scale(),
                        has_queues: lab.queues_in_use().is_some(),
                    }),
                ),
                // The routing is `none`, for rules written by hand.
                None => return Ok(Self { built_in: None }),
            },
        };

        let built_in = BuiltIn::start(routing, policy, lab, network, folder)?;
        built_in.learn_rates(network)?;
        if built_in.controller.wait_until_ready().is_err() {
            await_failure();
        }
        Ok(Self {
            built_in: Some(built_in),
        })
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in.is_some()
    }

    /// Call this after links have changed.
    pub fn learn_rates(&self, network: &Network) -> Result<()> {
        match &self.built_in {
            Some(built_in) => built_in.learn_rates(network),
            None => Ok(()),
        }
    }

    /// What the routing wants agents to announce. `None` if it hears none.
    pub fn announce_mode(&self) -> Option<AnnounceMode> {
        self.built_in.as_ref()?.routing.agents
    }

    /// Where agents reach the built-in controller.
    pub fn agent_socket(&self) -> Option<PathBuf> {
        Some(self.built_in.as_ref()?.agent_socket.clone())
    }

    /// Returns once so many agents are watching, so that they miss none of the first transfers. If
    /// one never comes, the job goes on without it, and the journal has its end.
    pub fn wait_for_agents(&self, count: usize) -> Result<()> {
        let Some(built_in) = &self.built_in else {
            return Ok(());
        };
        let start = Instant::now();
        while built_in.controller.agent_count()? < count && start.elapsed() < AGENT_TIMEOUT {
            std::thread::sleep(AGENT_POLL_PERIOD);
        }
        Ok(())
    }

    /// What the controller has heard and done since this was first called. `None` for a routing
    /// that places no flows.
    pub fn history(&self) -> Result<Option<History>> {
        match &self.built_in {
            Some(built_in) if built_in.routing.places_flows() => {
                Ok(Some(built_in.controller.history()?))
            }
            _ => Ok(None),
        }
    }

    /// The flows that were placed since this was last called.
    pub fn take_recent_placements(&self) -> Result<Vec<Placement>> {
        match &self.built_in {
            Some(built_in) => built_in.controller.take_recent_placements(),
            None => Ok(Vec::new()),
        }
    }
}

impl BuiltIn {
    fn start(
        routing: &'static Routing,
        policy: Box<dyn Policy>,
        lab: &RealLab,
        network: &Network,
        folder: &LabFolder,
    ) -> Result<Self> {
        let engine = Engine::new(network.plan.network_map(lab), routing, policy, lab.speed)?;
        let mut switches = Vec::new();
        for socket in network::controller_sockets(lab, folder) {
            switches.push(UnixStream::connect(socket).context("connect to a switch")?);
        }
        let agent_socket = folder.inside().join("agents");
        let agents = listen(&agent_socket)?;
        let classifier = network.classifier.clone();
        let host_links: HostLinks = Box::new(move |changes| classifier.assign(changes));
        let (controller, run) = Controller::prepare(engine, switches, agents, host_links);

        let name = lab.routing.clone();
        keep_running("controller", move || {
            // New connections may be waiting for its decisions.
            process::make_thread_punctual();
            run().with_context(|| format!("the routing {name} failed"))
        })?;
        Ok(Self {
            controller,
            routing,
            agent_socket,
            rate_updates: Mutex::default(),
        })
    }

    /// The built-in switch tells its controller of rates by itself. Open vSwitch reports the rate
    /// of a veth, whatever its link's is.
    fn learn_rates(&self, network: &Network) -> Result<()> {
        if let Switches::BuiltIn(_) = network.switches {
            return Ok(());
        }
        let _updating = lock(&self.rate_updates);
        self.controller.set_rates(network.port_rates())
    }
}
