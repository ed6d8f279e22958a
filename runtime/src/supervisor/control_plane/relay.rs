//! Carries each switch's OpenFlow session to a controller that listens on TCP.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use testbed_labfile::RealLab;
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::registry::LabFolder;
use crate::supervisor::network::{self, Network};
use crate::supervisor::threads::{await_failure, keep_running};

const RECONNECT_PERIOD: Duration = Duration::from_millis(250);
/// How long a controller gets to install its first rules. Some never do.
const FIRST_RULES_TIMEOUT: Duration = Duration::from_secs(2);
const RULE_POLL_PERIOD: Duration = Duration::from_millis(100);

/// The controller is reached from the network namespace in which the relay was started. Its thread
/// stays there, since without root no thread could go back to the caller's.
pub struct Relay {
    address: SocketAddr,
    switch_count: usize,
    /// Tells the thread that the switches now listen.
    begin: oneshot::Sender<()>,
    /// Has a message for each switch that has reached the controller.
    first_connections: mpsc::Receiver<()>,
}

impl Relay {
    /// The thread does nothing until [`Self::connect`] is called.
    pub fn start(address: SocketAddr, lab: &RealLab, folder: &LabFolder) -> Result<Self> {
        let (begin, may_begin) = oneshot::channel();
        let (connected, first_connections) = mpsc::channel();
        let sockets = network::controller_sockets(lab, folder);
        keep_running("relay", move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(async {
                if may_begin.await.is_err() {
                    return Ok(());
                }
                relay_all(sockets, address, connected).await
            })
        })?;
        Ok(Self {
            address,
            switch_count: lab.switches.len(),
            begin,
            first_connections,
        })
    }

    /// Returns once every switch has reached the controller, and has had time to get its rules.
    pub fn connect(self, timeout: Duration, advice: &str, network: &Network) -> Result<()> {
        let address = self.address;
        let _ = self.begin.send(());
        for _ in 0..self.switch_count {
            match self.first_connections.recv_timeout(timeout) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => await_failure(),
                Err(RecvTimeoutError::Timeout) => {
                    bail!("no controller answered at {address} within {timeout:?}; {advice}")
                }
            }
        }
        await_first_rules(network, self.switch_count)
    }
}

/// Waits until there is a rule for each switch, and no more are coming.
fn await_first_rules(network: &Network, switch_count: usize) -> Result<()> {
    let start = Instant::now();
    let mut rules_before = 0;
    while start.elapsed() < FIRST_RULES_TIMEOUT {
        std::thread::sleep(RULE_POLL_PERIOD);
        let rules = network.switches.health()?.rules;
        if rules == rules_before && rules >= switch_count {
            break;
        }
        rules_before = rules;
    }
    Ok(())
}

/// Runs until the relay of one switch fails.
async fn relay_all(
    sockets: Vec<PathBuf>,
    address: SocketAddr,
    connected: mpsc::Sender<()>,
) -> Result<()> {
    let mut relays = JoinSet::new();
    for socket in sockets {
        relays.spawn(relay_one(socket, address, connected.clone()));
    }
    match relays.join_next().await {
        Some(outcome) => outcome?,
        None => Ok(()),
    }
}

/// Reconnects whenever the controller goes away. The switch keeps its rules meanwhile.
async fn relay_one(
    socket: PathBuf,
    address: SocketAddr,
    connected: mpsc::Sender<()>,
) -> Result<()> {
    let mut is_first_connection = true;
    loop {
        if let Ok(mut controller) = TcpStream::connect(address).await {
            controller.set_nodelay(true)?;
            let mut switch = UnixStream::connect(&socket).await?;
            if is_first_connection {
                let _ = connected.send(());
                is_first_connection = false;
            }
            let ended = tokio::io::copy_bidirectional(&mut controller, &mut switch).await;
            tracing::warn!(?socket, %address, ?ended, "a switch has lost its controller");
        }
        tokio::time::sleep(RECONNECT_PERIOD).await;
    }
}
