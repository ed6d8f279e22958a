//! Connects an [`Explorer`] to whichever switches and agents call. None of them can stop it or fill
//! its memory.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testbed_openflow::{DatapathId, Envelope, Hello, Message};
use testbed_units::{Announcement, Moment, SwitchId, Welcome};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;

use crate::agent_session::{AgentSession, Relay};
use crate::session::{self, Output};
use crate::{Explorer, accept};

const MAX_QUEUED_INPUTS: usize = 1024;
const MAX_PEERS: usize = 8192;
const MAX_AGENTS: usize = 8192;
const MAX_UNSENT_BYTES: usize = 16 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Peers are numbered as they connect, and no number is used twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PeerId(u64);

enum Input {
    Connected(TcpStream, SocketAddr),
    Message(PeerId, Envelope),
    Closed(PeerId),
    Announcement(Announcement),
    /// A line for the user.
    News(String),
}

/// Where agents connect, and what they must know to be heard.
pub struct AgentPort {
    pub listener: std::net::TcpListener,
    pub secret: Vec<u8>,
    pub welcome: Welcome,
}

/// Whatever has connected, and may turn out to be a switch.
struct Peer {
    address: SocketAddr,
    output: Output,
    task: AbortHandle,
    connected_at: Moment,
    /// Which switch it is, once it has said so.
    switch: Option<SwitchId>,
}

impl Peer {
    fn is_late_with_handshake(&self, now: Moment) -> bool {
        self.switch.is_none() && now.since(self.connected_at) > HANDSHAKE_TIMEOUT
    }
}

struct Server {
    explorer: Explorer,
    peers: BTreeMap<PeerId, Peer>,
    peers_by_switch: BTreeMap<SwitchId, PeerId>,
    peers_accepted: u64,
}

/// Runs until the process ends. `tell` gets a line for each thing that is found, lost or refused.
pub fn serve(
    listener: std::net::TcpListener,
    agents: Option<AgentPort>,
    explorer: Explorer,
    tell: impl FnMut(&str),
) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let server = Server {
        explorer,
        peers: BTreeMap::new(),
        peers_by_switch: BTreeMap::new(),
        peers_accepted: 0,
    };
    runtime.block_on(server.run(listener, agents, tell))
}

async fn accept_peers(listener: TcpListener, inputs: mpsc::Sender<Input>) {
    loop {
        let (stream, address) = accept::with_back_off(|| listener.accept()).await;
        let sent = inputs.send(Input::Connected(stream, address)).await;
        if sent.is_err() {
            return;
        }
    }
}

async fn accept_agents(
    listener: TcpListener,
    secret: Arc<[u8]>,
    welcome: Welcome,
    inputs: mpsc::Sender<Input>,
) {
    let relay = Relay::default();
    let places = Arc::new(Semaphore::new(MAX_AGENTS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, address) = accept::with_back_off(|| listener.accept()).await;
        if stream.set_nodelay(true).is_err() {
            continue;
        }
        let mut session = AgentSession::new(stream, relay.clone());
        let secret = secret.clone();
        let inputs = inputs.clone();
        tokio::spawn(async move {
            let news = match session.authenticate(&secret, welcome).await {
                Ok(()) => {
                    let line = format!("the agent at {address} has connected");
                    let _ = inputs.send(Input::News(line)).await;
                    session.serve(&inputs, Input::Announcement).await;
                    format!("the agent at {address} has gone")
                }
                Err(why) => format!("dropped the peer at {address}: {why}"),
            };
            let _ = inputs.send(Input::News(news)).await;
            drop(place);
        });
    }
}

impl Server {
    async fn run(
        mut self,
        listener: std::net::TcpListener,
        agents: Option<AgentPort>,
        mut tell: impl FnMut(&str),
    ) -> Result<()> {
        let listener = TcpListener::from_std(listener)?;
        let (inputs, mut inbox) = mpsc::channel(MAX_QUEUED_INPUTS);
        tokio::spawn(accept_peers(listener, inputs.clone()));
        if let Some(port) = agents {
            port.listener.set_nonblocking(true)?;
            let listener = TcpListener::from_std(port.listener)?;
            let secret = port.secret.into();
            tokio::spawn(accept_agents(
                listener,
                secret,
                port.welcome,
                inputs.clone(),
            ));
        }
        let mut batch = Vec::new();
        loop {
            self.step(Moment::now());
            for line in self.explorer.news.drain(..) {
                tell(&line);
            }
            let until_next_step = self.explorer.next_step().since(Moment::now());
            tokio::select! {
                _ = inbox.recv_many(&mut batch, MAX_QUEUED_INPUTS) => {}
                () = tokio::time::sleep(until_next_step) => {}
            }
            for input in batch.drain(..) {
                match input {
                    Input::Connected(stream, address) => {
                        self.add_peer(stream, address, inputs.clone())
                    }
                    Input::Message(id, packet) => self.on_message(id, packet),
                    Input::Closed(id) => self.remove_peer(id),
                    Input::Announcement(announcement) => {
                        self.explorer.on_announcement(announcement, Moment::now())
                    }
                    Input::News(line) => self.explorer.news.push(line),
                }
            }
        }
    }

    /// Sends what the explorer has queued, and drops the peers that do not keep up.
    fn step(&mut self, now: Moment) {
        for (switch, packet) in self.explorer.step(now) {
            let Some(&id) = self.peers_by_switch.get(&switch) else {
                continue;
            };
            let unsent_bytes = self.peers[&id].output.send(&packet);
            if unsent_bytes > MAX_UNSENT_BYTES {
                self.reject_peer(id, "it has stopped reading");
            }
        }
        while let Some(id) = self.peer_late_with_handshake(now) {
            self.reject_peer(id, "it never said which switch it is");
        }
    }

    fn peer_late_with_handshake(&self, now: Moment) -> Option<PeerId> {
        let mut peers = self.peers.iter();
        let (&id, _) = peers.find(|(_, peer)| peer.is_late_with_handshake(now))?;
        Some(id)
    }

    /// Starts the handshake on a new connection.
    fn add_peer(&mut self, stream: TcpStream, address: SocketAddr, inputs: mpsc::Sender<Input>) {
        if self.peers.len() >= MAX_PEERS || stream.set_nodelay(true).is_err() {
            return;
        }
        self.peers_accepted += 1;
        let id = PeerId(self.peers_accepted);
        let wrap = move |packet| Input::Message(id, packet);
        let (output, session) = session::open(stream, inputs.clone(), wrap);
        let task = tokio::spawn(async move {
            let _ = session.await;
            let _ = inputs.send(Input::Closed(id)).await;
        });
        for message in [Message::Hello(Hello::OURS), Message::FeaturesRequest] {
            output.send(&Envelope { xid: 0, message });
        }
        let peer = Peer {
            address,
            output,
            task: task.abort_handle(),
            connected_at: Moment::now(),
            switch: None,
        };
        self.peers.insert(id, peer);
    }

    fn on_message(&mut self, id: PeerId, packet: Envelope) {
        let Some(peer) = self.peers.get(&id) else {
            return;
        };
        let Some(switch) = peer.switch else {
            self.on_handshake_message(id, &packet.message);
            return;
        };
        if let Err(code) = self.explorer.on_message(switch, packet, Moment::now()) {
            let line = format!("the switch at {} answered {code}", peer.address);
            self.explorer.news.push(line);
        }
    }

    fn on_handshake_message(&mut self, id: PeerId, message: &Message) {
        match message {
            Message::Hello(hello) if !hello.is_compatible() => {
                self.reject_peer(id, "it does not speak OpenFlow 1.3");
            }
            Message::FeaturesReply(features) => self.identify_peer(id, features.datapath),
            _ => {}
        }
    }

    /// Hands a peer to the explorer, now that it has said which switch it is.
    fn identify_peer(&mut self, id: PeerId, datapath: DatapathId) {
        let Some(switch) = self.explorer.join(datapath) else {
            self.reject_peer(id, "there are too many switches");
            return;
        };
        if let Some(peer) = self.peers.get_mut(&id) {
            peer.switch = Some(switch);
        }
        // A switch that has started again may call before its old connection is seen to be dead.
        if let Some(earlier_id) = self.peers_by_switch.insert(switch, id)
            && let Some(earlier) = self.peers.remove(&earlier_id)
        {
            earlier.task.abort();
        }
    }

    /// Removes a peer, and tells the user why.
    fn reject_peer(&mut self, id: PeerId, why: &str) {
        if let Some(peer) = self.peers.get(&id) {
            let line = format!("dropped the peer at {}: {why}", peer.address);
            self.explorer.news.push(line);
        }
        self.remove_peer(id);
    }

    fn remove_peer(&mut self, id: PeerId) {
        let Some(peer) = self.peers.remove(&id) else {
            return;
        };
        peer.task.abort();
        if let Some(switch) = peer.switch {
            self.peers_by_switch.remove(&switch);
            self.explorer.leave(switch);
        }
    }
}
