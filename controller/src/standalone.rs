//! Connects an [`Explorer`] to whichever switches call. None of them can stop it or fill its memory.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use testbed_openflow::{Hello, Message, Packet};
use testbed_units::{Moment, SwitchId};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use crate::Explorer;
use crate::session::{self, Output};

const QUEUED_EVENTS: usize = 1024;
const MOST_PEERS: usize = 8192;
const MOST_UNSENT_BYTES: usize = 16 << 20;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

/// A peer's message, or the end of its connection. Peers are numbered as they call.
type Input = (u64, Option<Packet>);

struct Peer {
    address: SocketAddr,
    output: Output,
    task: AbortHandle,
    called: Moment,
    /// Once it has said which it is.
    switch: Option<SwitchId>,
}

struct Server {
    explorer: Explorer,
    peers: BTreeMap<u64, Peer>,
    peers_ever: u64,
    by_switch: BTreeMap<SwitchId, u64>,
}

/// Runs until the process ends. `tell` gets a line for each thing that is found, lost or refused.
pub fn serve(
    listener: std::net::TcpListener,
    explorer: Explorer,
    mut tell: impl FnMut(&str),
) -> Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (listener, (events, mut inbox)) = (TcpListener::from_std(listener)?, mpsc::channel(QUEUED_EVENTS));
        let mut server = Server { explorer, peers: BTreeMap::new(), peers_ever: 0, by_switch: BTreeMap::new() };
        let mut batch = Vec::new();
        loop {
            server.step(Moment::now());
            server.explorer.news.drain(..).for_each(|line| tell(&line));
            tokio::select! {
                call = listener.accept() => match call {
                    Ok((stream, address)) => server.greet(stream, address, &events),
                    // Out of descriptors, most likely, until some peer leaves.
                    Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
                },
                _ = inbox.recv_many(&mut batch, QUEUED_EVENTS) => batch.drain(..).for_each(|event| server.hear(event)),
                () = tokio::time::sleep(server.explorer.next_step().since(Moment::now())) => {}
            }
        }
    })
}

impl Server {
    fn greet(&mut self, stream: TcpStream, address: SocketAddr, events: &mpsc::Sender<Input>) {
        if self.peers.len() >= MOST_PEERS || stream.set_nodelay(true).is_err() {
            return;
        }
        self.peers_ever += 1;
        let (number, events) = (self.peers_ever, events.clone());
        let (output, session) =
            session::open(stream, events.clone(), move |packet| (number, Some(packet)));
        let task = tokio::spawn(async move {
            let _ = session.await;
            let _ = events.send((number, None)).await;
        });
        for message in [Message::Hello(Hello::OURS), Message::FeaturesRequest] {
            output.send(&Packet { xid: 0, message });
        }
        self.peers.insert(
            number,
            Peer {
                address,
                output,
                task: task.abort_handle(),
                called: Moment::now(),
                switch: None,
            },
        );
    }

    fn hear(&mut self, (number, packet): Input) {
        let Some(peer) = self.peers.get(&number) else {
            return;
        };
        let Some(packet) = packet else {
            return self.part(number, None);
        };
        match (peer.switch, &packet.message) {
            (Some(switch), _) => {
                if let Err(code) = self.explorer.on_message(switch, packet, Moment::now()) {
                    self.explorer
                        .news
                        .push(format!("the switch at {} answered {code}", peer.address));
                }
            }
            (None, Message::Hello(hello)) if !hello.is_compatible() => {
                self.part(number, Some("it does not speak OpenFlow 1.3"))
            }
            (None, Message::FeaturesReply(features)) => {
                let Some(switch) = self.explorer.join(features.datapath) else {
                    return self.part(number, Some("there are too many switches"));
                };
                self.peers
                    .entry(number)
                    .and_modify(|peer| peer.switch = Some(switch));
                // A switch that has started again may call before its old connection is seen to be dead.
                let earlier = self
                    .by_switch
                    .insert(switch, number)
                    .and_then(|earlier| self.peers.remove(&earlier));
                earlier.inspect(|peer| peer.task.abort());
            }
            _ => {}
        }
    }

    fn part(&mut self, number: u64, why: Option<&str>) {
        let Some(Peer {
            address,
            task,
            switch,
            ..
        }) = self.peers.remove(&number)
        else {
            return;
        };
        task.abort();
        self.explorer
            .news
            .extend(why.map(|why| format!("dropped the peer at {address}: {why}")));
        if let Some(switch) = switch {
            self.by_switch.remove(&switch);
            self.explorer.leave(switch);
        }
    }

    fn step(&mut self, now: Moment) {
        for (switch, packet) in self.explorer.step(now) {
            if let Some(&number) = self.by_switch.get(&switch)
                && self.peers[&number].output.send(&packet) > MOST_UNSENT_BYTES
            {
                self.part(number, Some("it has stopped reading"));
            }
        }
        let is_mute =
            |peer: &Peer| peer.switch.is_none() && now.since(peer.called) > HANDSHAKE_PATIENCE;
        while let Some((&number, _)) = self.peers.iter().find(|(_, peer)| is_mute(peer)) {
            self.part(number, Some("it never said which switch it is"));
        }
    }
}
