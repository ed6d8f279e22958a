//! Connects the switches to a controller: the built-in one, or one outside the lab.

use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use testbed_controller::Engine;
use testbed_controller::policy::{Routing, Setting};
use testbed_controller::server::Controller;
use testbed_units::Seed;
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::network::Network;
use super::{await_failure, keep_running, listen};
use crate::lab::registry::LabFolder;
use crate::plan::Plan;
use crate::topology::{Lab, SwitchId};

/// For an outside controller that was started a moment before the lab.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PERIOD: Duration = Duration::from_millis(250);
/// For an outside controller to install its first rules. Some never do.
const RULE_PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn agent_socket(folder: &LabFolder) -> PathBuf {
    folder.inside().join("agents")
}

fn switch_sockets(lab: &Lab, folder: &LabFolder) -> Vec<PathBuf> {
    (0..lab.switches.len()).map(|index| folder.switch_socket(SwitchId(index))).collect()
}

/// Returns once every switch has its rules.
pub(super) fn start_builtin(
    lab: &Lab,
    seed: Seed,
    plan: &Plan,
    folder: &LabFolder,
) -> Result<Controller> {
    let routing = Routing::named(&lab.routing).context("unknown routing")?;
    let engine = Engine::new(plan.network_map(lab), routing, Setting { seed, speed: lab.speed })?;
    let switches =
        switch_sockets(lab, folder).into_iter().map(UnixStream::connect).collect::<Result<_, _>>();
    let (controller, run) = Controller::prepare(
        engine,
        switches.context("connect to a switch")?,
        listen(&agent_socket(folder))?,
    );
    keep_running("controller", || {
        // New connections may be waiting for it.
        crate::linux::process::make_thread_punctual();
        run()
    })?;
    controller.wait_until_ready().unwrap_or_else(|_| await_failure());
    Ok(controller)
}

/// Carries each switch's OpenFlow session to a controller in the caller's network namespace. Its
/// thread stays there, since without root no thread could go back.
pub(super) struct Relay {
    address: SocketAddr,
    switches: usize,
    go: oneshot::Sender<()>,
    connections: mpsc::Receiver<()>,
}

impl Relay {
    pub fn start(address: SocketAddr, lab: &Lab, folder: &LabFolder) -> Result<Self> {
        let ((go, switches_listen), (connected, connections)) =
            (oneshot::channel(), mpsc::channel());
        let sockets = switch_sockets(lab, folder);
        keep_running("relay", move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                if switches_listen.await.is_ok() {
                    let sessions =
                        sockets.into_iter().map(|socket| relay(socket, address, connected.clone()));
                    let mut sessions: tokio::task::JoinSet<_> = sessions.collect();
                    sessions.join_next().await.transpose()?.transpose()?;
                }
                Ok(())
            })
        })?;
        Ok(Self { address, switches: lab.switches.len(), go, connections })
    }

    pub fn connect(self, network: &Network) -> Result<()> {
        let _ = self.go.send(());
        for _ in 0..self.switches {
            match self.connections.recv_timeout(CONNECT_PATIENCE) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => await_failure(),
                Err(RecvTimeoutError::Timeout) => {
                    bail!(
                        "no controller answered at {} within {CONNECT_PATIENCE:?}; start it first",
                        self.address
                    )
                }
            }
        }
        let (start, mut rules) = (Instant::now(), 0);
        while start.elapsed() < RULE_PATIENCE {
            std::thread::sleep(RULE_PATIENCE / 20);
            let before = std::mem::replace(&mut rules, network.datapath.health()?.rules);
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
