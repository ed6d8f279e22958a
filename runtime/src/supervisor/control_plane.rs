//! Connects the switches to a controller: the built-in one, one that the lab starts, or one outside it.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use testbed_controller::policy::script::{Names, Script};
use testbed_controller::policy::{Routing, Setting};
use testbed_controller::server::Controller;
use testbed_controller::{Engine, Policy};
use testbed_labfile::{OwnRouting, ProgramKind, RealLab, SwitchKind};
use testbed_units::SwitchId;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::network::Network;
use super::{await_failure, keep_running, listen, open_vswitch, programs};
use crate::plan::Plan;
use crate::protocol::Options;
use crate::registry::LabFolder;

/// For an outside controller that was started a moment before the lab.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// For one that the lab has only just started itself.
const START_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_PERIOD: Duration = Duration::from_millis(250);
/// For another controller to install its first rules. Some never do.
const RULE_PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn agent_socket(folder: &LabFolder) -> PathBuf {
    folder.inside().join("agents")
}

fn switch_sockets(lab: &RealLab, folder: &LabFolder) -> Vec<PathBuf> {
    let socket = |switch| match lab.switch {
        SwitchKind::Builtin => folder.switch_socket(switch),
        SwitchKind::Ovs => open_vswitch::controller_socket(lab, folder, switch),
    };
    (0..lab.switches.len()).map(SwitchId).map(socket).collect()
}

/// Starts what the lab's routing needs, from a thread in the switches' namespace. Returns once every switch
/// has its rules, with the built-in controller if that is in charge.
pub(super) fn start(
    lab: &RealLab,
    options: &Options,
    network: &Network,
    folder: &LabFolder,
) -> Result<Option<Controller>> {
    if let Some(
        own @ &OwnRouting {
            kind: ProgramKind::Controller(port),
            ..
        },
    ) = lab.own_routing()
    {
        programs::start_routing(own, None, options, folder)?;
        let relay = Relay::start((Ipv4Addr::LOCALHOST, port).into(), lab, folder)?;
        let advice = format!(
            "have the routing {} listen there, or give its port",
            own.name
        );
        return relay
            .connect_within(START_PATIENCE, &advice, network)
            .map(|()| None);
    }
    let Some(routing) = built_in_routing(lab) else {
        return Ok(None);
    };
    let controller = start_built_in(routing, lab, options, &network.plan, folder)?;
    state_rates(&controller, lab, &network.plan)?;
    controller
        .wait_until_ready()
        .unwrap_or_else(|_| await_failure());
    Ok(Some(controller))
}

/// Open vSwitch reports the rate of a veth, whatever its link's is.
pub(super) fn state_rates(controller: &Controller, lab: &RealLab, plan: &Plan) -> Result<()> {
    let ports = lab
        .link_ids()
        .flat_map(|id| plan.port_links(id, &lab.links[id.0]));
    match lab.switch {
        SwitchKind::Builtin => Ok(()),
        SwitchKind::Ovs => {
            controller.state_rates(ports.map(|(_, hop, link)| (hop, link.rate)).collect())
        }
    }
}

fn start_script(
    own: &OwnRouting,
    lab: &RealLab,
    options: &Options,
    folder: &LabFolder,
) -> Result<Box<dyn Policy>> {
    let (ours, theirs) = UnixStream::pair()?;
    programs::start_routing(own, Some(theirs), options, folder)?;
    let hosts = lab.hosts.iter().flat_map(|host| {
        host.addresses
            .iter()
            .map(|address| (address.ip, host.name.clone()))
    });
    Ok(Box::new(Script::new(
        ours,
        Names {
            switches: lab.switches.clone(),
            hosts: hosts.collect(),
        },
        lab.speed,
    )?))
}

fn start_built_in(
    routing: &Routing,
    lab: &RealLab,
    options: &Options,
    plan: &Plan,
    folder: &LabFolder,
) -> Result<Controller> {
    let policy = match lab.own_routing() {
        Some(own) => start_script(own, lab, options, folder)?,
        None => (routing.build)(Setting {
            seed: options.seed,
            speed: lab.speed,
        }),
    };
    let engine = Engine::new(plan.network_map(lab), routing, policy, lab.speed)?;
    let switches = switch_sockets(lab, folder)
        .into_iter()
        .map(UnixStream::connect)
        .collect::<Result<_, _>>();
    let (controller, run) = Controller::prepare(
        engine,
        switches.context("connect to a switch")?,
        listen(&agent_socket(folder))?,
    );
    let name = lab.routing.clone();
    keep_running("controller", move || {
        // New connections may be waiting for it.
        crate::linux::process::make_thread_punctual();
        // If a script has died, its last words say more, and they end the lab first.
        run()
            .inspect_err(|_| std::thread::sleep(RETRY_PERIOD))
            .with_context(|| format!("the routing {name} failed"))
    })?;
    Ok(controller)
}

/// Carries each switch's OpenFlow session to a controller in the network namespace that it was started in.
/// Its thread stays there, since without root no thread could go back to the caller's.
pub(super) struct Relay {
    address: SocketAddr,
    switches: usize,
    go: oneshot::Sender<()>,
    connections: mpsc::Receiver<()>,
}

impl Relay {
    pub fn start(address: SocketAddr, lab: &RealLab, folder: &LabFolder) -> Result<Self> {
        let ((go, switches_listen), (connected, connections)) =
            (oneshot::channel(), mpsc::channel());
        let sockets = switch_sockets(lab, folder);
        keep_running("relay", move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(async {
                    if switches_listen.await.is_ok() {
                        let sessions = sockets
                            .into_iter()
                            .map(|socket| relay(socket, address, connected.clone()));
                        let mut sessions: tokio::task::JoinSet<_> = sessions.collect();
                        sessions.join_next().await.transpose()?.transpose()?;
                    }
                    Ok(())
                })
        })?;
        Ok(Self {
            address,
            switches: lab.switches.len(),
            go,
            connections,
        })
    }

    pub fn connect(self, network: &Network) -> Result<()> {
        self.connect_within(CONNECT_PATIENCE, "start it first", network)
    }

    fn connect_within(self, patience: Duration, advice: &str, network: &Network) -> Result<()> {
        let _ = self.go.send(());
        for _ in 0..self.switches {
            match self.connections.recv_timeout(patience) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => await_failure(),
                Err(RecvTimeoutError::Timeout) => {
                    bail!(
                        "no controller answered at {} within {patience:?}; {advice}",
                        self.address
                    )
                }
            }
        }
        let (start, mut rules) = (Instant::now(), 0);
        while start.elapsed() < RULE_PATIENCE {
            std::thread::sleep(RULE_PATIENCE / 20);
            let before = std::mem::replace(&mut rules, network.switches.health()?.rules);
            if rules == before && rules >= self.switches {
                break;
            }
        }
        Ok(())
    }
}

/// Reconnects whenever the controller goes away. The switch keeps its rules meanwhile.
async fn relay(socket: PathBuf, address: SocketAddr, connected: mpsc::Sender<()>) -> Result<()> {
    let mut first_time = Some(connected);
    loop {
        if let Ok(mut controller) = TcpStream::connect(address).await {
            controller.set_nodelay(true)?;
            let mut switch = tokio::net::UnixStream::connect(&socket).await?;
            first_time.take().map(|connected| connected.send(()));
            let _ = tokio::io::copy_bidirectional(&mut controller, &mut switch).await;
        }
        tokio::time::sleep(RETRY_PERIOD).await;
    }
}

/// What the built-in controller does, unless the lab has another or none.
pub(super) fn built_in_routing(lab: &RealLab) -> Option<&'static Routing> {
    match lab.own_routing().map(|routing| routing.kind) {
        None => Routing::named(&lab.routing),
        Some(ProgramKind::Script) => Some(&testbed_controller::policy::script::ROUTING),
        Some(ProgramKind::Controller(_)) => None,
    }
}
