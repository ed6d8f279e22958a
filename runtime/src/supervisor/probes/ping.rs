//! One ICMP echo from every host to every other. Nothing is retried, so a loss is never hidden.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use etherparse::{IcmpEchoHeader, Icmpv4Header, Icmpv4Type};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use testbed_labfile::{Link, RealLab};
use testbed_units::{Bytes, HostId, Moment};
use testbed_workloads::tracker::Progress;

use crate::linux::namespace::on_own_thread;
use crate::protocol::requests::Ping;
use crate::protocol::{Channel, Gone, Pings};
use crate::supervisor::emulation::Emulation;
use crate::supervisor::network::Network;

/// Echoes under way at once: few enough for any default queue.
const WINDOW: usize = 48;
/// After this an echo gives up its place in the window, though a late reply still counts.
const WINDOW_TIMEOUT: Duration = Duration::from_millis(500);
/// It does so much sooner if it can only be in a link's delay, or lost. But it waits at least this.
const SHORTEST_TURN: Duration = Duration::from_millis(4);
/// This leaves time for ARP to ask a second time.
const FINAL_TIMEOUT: Duration = Duration::from_millis(1500);
/// The epoll token of the caller's socket. Those of the hosts' sockets are their indices.
const CALLER: u64 = u64::MAX;
const POLL_MILLISECONDS: u8 = 2;
/// The room in a queue that an echo or an ARP packet is taken to need.
const QUEUE_BYTES_PER_ECHO: usize = 128;
/// No path is taken to have more links than this.
const LONGEST_PATH: usize = 32;

const IP_HEADER_BYTES: usize = 20;
const ECHO_HEADER_BYTES: usize = 8;
const ICMP_ECHO_REPLY: u8 = 0;

/// Tells `caller` how far it is, and gives up if that hangs up.
pub fn all_pairs(emulation: &Emulation, request: &Ping, caller: &Channel) -> Result<Pings> {
    let lab = &emulation.lab_now();
    let network = &emulation.network;
    let mut hosts = Vec::new();
    let mut addresses = Vec::new();
    for (name, address) in &request.hosts {
        let host = lab.host(name)?;
        hosts.push(host);
        addresses.push(address.unwrap_or(lab.hosts[host.0].ip()));
    }
    let count = hosts.len();
    let echoes = count * count.saturating_sub(1);
    let chosen_timeout = request
        .timeout_seconds
        .and_then(|it| Duration::try_from_secs_f64(it).ok());
    let timeout = chosen_timeout.unwrap_or(FINAL_TIMEOUT + slowest_exchange(lab));
    let window_size = if request.is_timed {
        1
    } else {
        window_size(lab)
    };

    let mut pinger = Pinger::open(network, &hosts, caller.socket(), echoes)?;
    pinger.round_trips = request.is_timed.then(Vec::new);
    let mut window: VecDeque<SentEcho> = VecDeque::new();
    let mut next = 0;
    let mut last_sent = Instant::now();
    let turn = time_to_drain(lab, window_size).max(SHORTEST_TURN);
    let mut percent_shown = 0;
    while pinger.missing > 0 && (next < echoes || last_sent.elapsed() < timeout) {
        window.retain(|sent| !pinger.answered[sent.echo] && sent.at.elapsed() < WINDOW_TIMEOUT);
        let has_had_turn = |sent: &SentEcho| sent.at.elapsed() >= turn;
        let is_stuck = window.len() == window_size && window.front().is_some_and(has_had_turn);
        if is_stuck && !request.is_timed && emulation.control_plane.catch_up(lab, network)? {
            window.retain(|sent| !has_had_turn(sent));
        }
        while window.len() < window_size && next < echoes {
            let (from, to) = hosts_of_echo(next, count);
            last_sent = Instant::now();
            if pinger.send(from, addresses[to], next) {
                window.push_back(SentEcho {
                    echo: next,
                    at: last_sent,
                });
            } else {
                pinger.missing -= 1;
            }
            next += 1;
        }
        pinger.collect_replies()?;
        let percent = (100 * next / echoes) as u8;
        if request.tells_progress && percent > percent_shown {
            percent_shown = percent;
            caller.send_progress(Progress::Running(percent))?;
        }
    }

    let lost = (0..echoes).filter(|&echo| !pinger.answered[echo]);
    let mut round_trips = Vec::new();
    for &(echo, time) in pinger.round_trips.iter().flatten() {
        let (from, to) = hosts_of_echo(echo, count);
        round_trips.push((from, to, time.as_secs_f64() * 1000.0));
    }
    Ok(Pings {
        lost: lost.map(|echo| hosts_of_echo(echo, count)).collect(),
        round_trips,
    })
}

struct SentEcho {
    echo: usize,
    at: Instant,
}

/// The sender and the receiver of an echo among `count` hosts. Consecutive echoes leave from
/// different hosts and go to different ones.
fn hosts_of_echo(echo: usize, count: usize) -> (usize, usize) {
    let from = echo % count;
    let distance = echo / count + 1;
    (from, (from + distance) % count)
}

/// Echoes and their ARP packets are small, but must not overflow even the shortest queue.
fn window_size(lab: &RealLab) -> usize {
    let mut size = WINDOW;
    for link in &lab.links {
        for end in [0, 1] {
            if let Some(queue) = link.queue(end) {
                size = size.min(queue.0 as usize / QUEUE_BYTES_PER_ECHO);
            }
        }
    }
    size.max(1)
}

/// How long the slowest link takes for a window of echoes with their ARP packets.
fn time_to_drain(lab: &RealLab, window_size: usize) -> Duration {
    let amount = Bytes((2 * window_size * QUEUE_BYTES_PER_ECHO) as u64);
    let shapes = lab.links.iter().flat_map(|link| link.shapes);
    let slowest = shapes.filter_map(|shape| shape.rate).min();
    slowest.map_or(Duration::ZERO, |rate| rate.time_for(amount))
}

/// A generous bound on two ARP exchanges and an echo, each crossing the slowest path twice.
pub(super) fn slowest_exchange(lab: &RealLab) -> Duration {
    let mut round_trips: Vec<_> = lab.links.iter().map(Link::longest_round_trip).collect();
    round_trips.sort();
    let routers = lab.hosts.len() - lab.workers().count();
    let path_length = (lab.switches.len() + routers + 1).min(LONGEST_PATH);
    let slowest_path: Duration = round_trips.iter().rev().take(path_length).sum();
    3 * slowest_path
}

struct Pinger {
    /// Raw sockets, which take and give whole datagrams just as UDP ones do.
    sockets: Vec<UdpSocket>,
    epoll: Epoll,
    /// Tells this round's replies from any other ICMP traffic.
    stamp: [u8; 8],
    answered: Vec<bool>,
    /// How many echoes may still be answered.
    missing: usize,
    /// Each answered echo with its time, if that is wanted.
    round_trips: Option<Vec<(usize, Duration)>>,
}

impl Pinger {
    fn open(
        network: &Network,
        hosts: &[HostId],
        caller: &UnixStream,
        echoes: usize,
    ) -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(caller, EpollEvent::new(EpollFlags::EPOLLRDHUP, CALLER))?;
        let sockets = on_own_thread(|| {
            let mut sockets = Vec::new();
            for (index, host) in hosts.iter().enumerate() {
                network.sites.hosts[host.0].namespace.enter()?;
                let socket = open_icmp_socket()?;
                epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
                sockets.push(socket);
            }
            Ok(sockets)
        })?;
        let stamp = nanoseconds_now().to_ne_bytes();
        Ok(Self {
            sockets,
            epoll,
            stamp,
            answered: vec![false; echoes],
            missing: echoes,
            round_trips: None,
        })
    }

    /// False if the host could not even send it.
    fn send(&self, from: usize, to: Ipv4Addr, echo: usize) -> bool {
        // Linux takes 0.0.0.0 for the sender itself.
        if to.is_unspecified() {
            return false;
        }
        let payload = [
            self.stamp,
            (echo as u64).to_ne_bytes(),
            nanoseconds_now().to_ne_bytes(),
        ]
        .concat();
        let request = Icmpv4Type::EchoRequest(IcmpEchoHeader { id: 0, seq: 1 });
        let header = Icmpv4Header::with_checksum(request, &payload).to_bytes();
        let packet = [&header[..], &payload].concat();
        let destination = SocketAddrV4::new(to, 0);
        self.sockets[from].send_to(&packet, destination).is_ok()
    }

    fn collect_replies(&mut self) -> Result<()> {
        let mut events = [EpollEvent::empty(); 64];
        let mut packet = [0; 128];
        let ready = match self.epoll.wait(&mut events, POLL_MILLISECONDS) {
            Err(Errno::EINTR) => 0,
            other => other?,
        };
        for event in &events[..ready] {
            if event.data() == CALLER {
                bail!(Gone);
            }
            while let Ok(length) = self.sockets[event.data() as usize].recv(&mut packet) {
                if let Some((echo, round_trip)) = self.echo_answered_by(&packet[..length])
                    && self.answered.get(echo) == Some(&false)
                {
                    self.answered[echo] = true;
                    self.missing -= 1;
                    if let Some(times) = &mut self.round_trips {
                        times.push((echo, round_trip));
                    }
                }
            }
        }
        Ok(())
    }

    /// The echo and its round trip. `None` if the IP packet is no reply of this round.
    fn echo_answered_by(&self, packet: &[u8]) -> Option<(usize, Duration)> {
        let payload = packet.get(IP_HEADER_BYTES + ECHO_HEADER_BYTES..)?;
        let icmp_type = packet[IP_HEADER_BYTES];
        if icmp_type != ICMP_ECHO_REPLY {
            return None;
        }
        let (number, rest) = payload.strip_prefix(&self.stamp)?.split_first_chunk()?;
        let sent_at = u64::from_ne_bytes(*rest.first_chunk()?);
        let round_trip = Duration::from_nanos(nanoseconds_now().saturating_sub(sent_at));
        Some((u64::from_ne_bytes(*number) as usize, round_trip))
    }
}

fn nanoseconds_now() -> u64 {
    Moment::now().since(Moment::ORIGIN).as_nanos() as u64
}

/// A raw socket in the calling thread's namespace.
fn open_icmp_socket() -> Result<UdpSocket> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let raw = socket(
        AddressFamily::Inet,
        SockType::Raw,
        flags,
        SockProtocol::Icmp,
    );
    Ok(raw.context("open a socket")?.into())
}
