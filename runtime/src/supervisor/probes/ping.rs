//! One ICMP echo from every host to every other. Nothing is retried, so a loss is never hidden.

use std::collections::{BTreeSet, VecDeque};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use etherparse::{IcmpEchoHeader, Icmpv4Header, Icmpv4Type};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use testbed_labfile::{Link, RealLab};
use testbed_units::{HostId, Moment};

use crate::linux::namespace::on_own_thread;
use crate::protocol::Gone;
use crate::supervisor::network::Network;

/// Echoes under way at once: few enough for any default queue.
const WINDOW: usize = 48;
/// After this an echo gives up its place in the window, though a late reply still counts.
const WINDOW_PATIENCE: Duration = Duration::from_millis(500);
const FINAL_PATIENCE: Duration = Duration::from_secs(2);
const CALLER: u64 = u64::MAX;

/// The pairs among the first `count` hosts that got no reply. Gives up if `caller` hangs up.
pub fn all_pairs(
    lab: &RealLab,
    count: usize,
    network: &Network,
    caller: &UnixStream,
) -> Result<BTreeSet<(HostId, HostId)>> {
    // Consecutive echoes leave from different hosts and go to different ones.
    let pair = |echo: usize| (echo % count, (echo % count + echo / count + 1) % count);
    let mut pinger = Pinger::open(network, caller, count * (count - 1))?;
    let (mut window, mut next, mut last_sent) = (VecDeque::new(), 0, Instant::now());
    let patience = FINAL_PATIENCE + slowest_exchange(lab);
    let window_size = window_size(lab);
    while pinger.missing > 0 && (next < pinger.answered.len() || last_sent.elapsed() < patience) {
        window.retain(|&(echo, sent): &(usize, Instant)| {
            !pinger.answered[echo] && sent.elapsed() < WINDOW_PATIENCE
        });
        while window.len() < window_size && next < pinger.answered.len() {
            last_sent = Instant::now();
            if pinger.send(pair(next).0, lab.hosts[pair(next).1].ip(), next) {
                window.push_back((next, last_sent));
            }
            next += 1;
        }
        pinger.collect_replies()?;
    }
    let lost = (0..pinger.answered.len())
        .filter(|&echo| !pinger.answered[echo])
        .map(pair);
    Ok(lost.map(|(from, to)| (HostId(from), HostId(to))).collect())
}

/// Echoes and their ARP packets are small, but must not overflow even the shortest queue.
fn window_size(lab: &RealLab) -> usize {
    let queues = lab
        .links
        .iter()
        .flat_map(|link| [link.queue(0), link.queue(1)])
        .flatten();
    queues
        .map(|queue| queue.0 as usize / 128)
        .fold(WINDOW, usize::min)
        .max(1)
}

/// A generous bound on two ARP exchanges and an echo, each crossing the slowest path twice.
pub(super) fn slowest_exchange(lab: &RealLab) -> Duration {
    let mut round_trips: Vec<_> = lab.links.iter().map(Link::longest_round_trip).collect();
    round_trips.sort();
    3 * round_trips
        .iter()
        .rev()
        .take((lab.switches.len() + 1).min(32))
        .sum::<Duration>()
}

struct Pinger {
    /// Raw sockets, which take and give whole datagrams just as UDP ones do.
    sockets: Vec<UdpSocket>,
    epoll: Epoll,
    /// Tells this round's replies from any other ICMP traffic.
    stamp: [u8; 8],
    answered: Vec<bool>,
    missing: usize,
}

impl Pinger {
    fn open(network: &Network, caller: &UnixStream, echoes: usize) -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(caller, EpollEvent::new(EpollFlags::EPOLLRDHUP, CALLER))?;
        let open = |(index, site): (usize, &crate::supervisor::network::Site)| {
            site.namespace.enter()?;
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let raw = socket(
                AddressFamily::Inet,
                SockType::Raw,
                flags,
                SockProtocol::Icmp,
            )
            .context("open a socket")?;
            epoll.add(&raw, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
            Ok(UdpSocket::from(raw))
        };
        let sockets = on_own_thread(|| network.sites.hosts.iter().enumerate().map(open).collect())?;
        let stamp = (Moment::now().since(Moment::ORIGIN).as_nanos() as u64).to_ne_bytes();
        Ok(Self {
            sockets,
            epoll,
            stamp,
            answered: vec![false; echoes],
            missing: echoes,
        })
    }

    /// False if the host could not even send it.
    fn send(&self, from: usize, to: Ipv4Addr, echo: usize) -> bool {
        let payload = [self.stamp, (echo as u64).to_ne_bytes()].concat();
        let request = Icmpv4Type::EchoRequest(IcmpEchoHeader { id: 0, seq: 1 });
        let packet = [
            &Icmpv4Header::with_checksum(request, &payload).to_bytes()[..],
            &payload,
        ]
        .concat();
        self.sockets[from]
            .send_to(&packet, SocketAddrV4::new(to, 0))
            .is_ok()
    }

    fn collect_replies(&mut self) -> Result<()> {
        let (mut events, mut packet) = ([EpollEvent::empty(); 64], [0; 128]);
        let ready = match self.epoll.wait(&mut events, 20u8) {
            Err(Errno::EINTR) => 0,
            other => other?,
        };
        for event in &events[..ready] {
            if event.data() == CALLER {
                bail!(Gone);
            }
            while let Ok(length) = self.sockets[event.data() as usize].recv(&mut packet) {
                // 20 bytes of IP, then an echo reply's 8, then the payload.
                if let ([stamp, echo], []) = packet[28.min(length)..length].as_chunks()
                    && (packet[20], *stamp) == (0, self.stamp)
                    && let Some(answered @ false) =
                        self.answered.get_mut(u64::from_ne_bytes(*echo) as usize)
                {
                    *answered = true;
                    self.missing -= 1;
                }
            }
        }
        Ok(())
    }
}
