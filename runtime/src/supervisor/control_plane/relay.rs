//! Carries switches' OpenFlow sessions to controllers that listen on TCP.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use testbed_switch::datapath::is_compatible_hello;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::outside::{self, Outside};
use crate::supervisor::threads::{fail, keep_running, lock};

const RECONNECT_PERIOD: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const HEADER_BYTES: usize = 8;

/// A place where a controller may be listening.
#[derive(Clone, Copy)]
pub enum Endpoint {
    /// In the switches' namespace.
    InLab(SocketAddr),
    /// As seen from where the lab was started.
    Outside(SocketAddr),
}

impl Endpoint {
    pub fn address(self) -> SocketAddr {
        match self {
            Self::InLab(address) | Self::Outside(address) => address,
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Connection {
    #[default]
    NotYet,
    With(SocketAddr),
    Lost,
}

pub struct Relay {
    outside: Outside,
    /// Open vSwitch speaks every version of OpenFlow, and the built-in switch does not.
    checks_version: bool,
    runtime: OnceLock<Handle>,
    /// By the name of the switch.
    channels: Mutex<HashMap<String, Vec<Channel>>>,
}

/// The session between one switch and one controller. Dropping this ends it.
struct Channel {
    task: AbortHandle,

    connection: Arc<Mutex<Connection>>,
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Relay {
    pub fn new(outside: Outside, checks_version: bool) -> Self {
        Self {
            outside,
            checks_version,
            runtime: OnceLock::new(),
            channels: Mutex::default(),
        }
    }

    /// Keeps the switch connected to each of `controllers`, at the first of its endpoints that
    /// answers. The calling thread is in the switches' namespace.
    pub fn attach(
        &self,
        switch: &str,
        socket: PathBuf,
        controllers: Vec<Vec<Endpoint>>,
    ) -> Result<()> {
        let mut channels = Vec::new();
        for endpoints in controllers {
            let connection = Arc::default();
            let carrier = Carrier {
                socket: socket.clone(),
                endpoints,
                outside: self.outside.clone(),
                checks_version: self.checks_version,
                connection: Arc::clone(&connection),
            };
            let task = self.runtime()?.spawn(carrier.run()).abort_handle();
            channels.push(Channel { task, connection });
        }
        lock(&self.channels).insert(switch.into(), channels);
        Ok(())
    }

    pub fn detach(&self, switch: &str) {
        lock(&self.channels).remove(switch);
    }

    /// The address of a controller to which the switch is connected just now.
    pub fn peer_of(&self, switch: &str) -> Option<SocketAddr> {
        let channels = lock(&self.channels);
        channels
            .get(switch)?
            .iter()
            .find_map(|channel| match *lock(&channel.connection) {
                Connection::With(address) => Some(address),
                Connection::NotYet | Connection::Lost => None,
            })
    }

    /// Whether the switch has ever reached a controller.
    pub fn has_connected(&self, switch: &str) -> bool {
        let channels = lock(&self.channels);
        let mut of_switch = channels.get(switch).into_iter().flatten();
        of_switch.any(|channel| !matches!(*lock(&channel.connection), Connection::NotYet))
    }

    /// Most labs never need the relay's thread.
    fn runtime(&self) -> Result<&Handle> {
        if let Some(handle) = self.runtime.get() {
            return Ok(handle);
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        keep_running("relay", move || runtime.block_on(std::future::pending()))?;
        Ok(self.runtime.get_or_init(|| handle))
    }
}

/// The task behind a [`Channel`].
struct Carrier {
    socket: PathBuf,
    endpoints: Vec<Endpoint>,
    outside: Outside,
    checks_version: bool,
    connection: Arc<Mutex<Connection>>,
}

impl Carrier {
    /// Reconnects whenever the controller goes away. The switch keeps its rules meanwhile.
    async fn run(mut self) {
        loop {
            if let Some((controller, address)) = self.connect().await {
                *lock(&self.connection) = Connection::With(address);
                let ended = self.carry(controller, address).await;
                *lock(&self.connection) = Connection::Lost;
                // A lab that has been working is not ended by a stray peer.
                self.checks_version = false;
                let socket = &self.socket;
                tracing::warn!(?socket, %address, ?ended, "a switch has lost its controller");
            }
            tokio::time::sleep(RECONNECT_PERIOD).await;
        }
    }

    async fn connect(&self) -> Option<(TcpStream, SocketAddr)> {
        for &endpoint in &self.endpoints {
            let (socket, address) = match endpoint {
                Endpoint::InLab(address) => (outside::open_socket(address.is_ipv4()), address),
                Endpoint::Outside(address) => {
                    (self.outside.open_socket(address.is_ipv4()).await, address)
                }
            };
            if let Ok(socket) = socket
                && let Ok(Ok(stream)) =
                    tokio::time::timeout(CONNECT_TIMEOUT, socket.connect(address)).await
            {
                return Some((stream, address));
            }
        }
        None
    }

    /// Returns when either side hangs up.
    async fn carry(&self, mut controller: TcpStream, address: SocketAddr) -> io::Result<u64> {
        controller.set_nodelay(true)?;
        let mut switch = UnixStream::connect(&self.socket).await?;
        let (mut from_controller, mut to_controller) = controller.split();
        let (mut from_switch, mut to_switch) = switch.split();
        let downwards = async {
            let hello = read_message(&mut from_controller).await?;
            if self.checks_version && !is_compatible_hello(&hello) {
                fail(&format!(
                    "the controller at {address} speaks neither OpenFlow 1.0 nor 1.3, as the \
                     built-in switch does; for other versions, add --switch ovs"
                ));
            }
            to_switch.write_all(&hello).await?;
            copy(&mut from_controller, &mut to_switch).await
        };
        tokio::select! {
            ended = downwards => ended,
            ended = copy(&mut from_switch, &mut to_controller) => ended,
        }
    }
}

/// Every version of OpenFlow has a message's length in its third and fourth byte.
async fn read_message(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut message = vec![0; HEADER_BYTES];
    stream.read_exact(&mut message).await?;
    let length = usize::from(u16::from_be_bytes([message[2], message[3]]));
    message.resize(length.max(HEADER_BYTES), 0);
    stream.read_exact(&mut message[HEADER_BYTES..]).await?;
    Ok(message)
}
