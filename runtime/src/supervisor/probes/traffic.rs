//! Bulk traffic between two hosts, for `iperf` and for background load. The receiver does the
//! counting.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use nix::sys::time::TimeVal;
use testbed_labfile::RealLab;
use testbed_units::{Bytes, Rate};

use super::ping::slowest_exchange;
use crate::linux::namespace::{NetworkNamespace, side_by_side};
use crate::linux::unix_socket::hangs_up_within;
use crate::protocol::{Stream, Throughput};
use crate::supervisor::network::Network;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a blocked end waits before it looks at the clock again.
const POLL_PERIOD: Duration = Duration::from_millis(50);
/// For the last datagrams to come out of the queues.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const IP_AND_UDP_HEADERS: usize = 28;
const TCP_WRITE_BYTES: usize = 1 << 17;
const TCP_READ_BYTES: usize = 1 << 18;
const UDP_RECEIVE_BUFFER_BYTES: usize = 8 << 20;

/// Stops early if `caller` hangs up.
pub fn send(
    lab: &RealLab,
    network: &Network,
    stream: Stream,
    caller: &UnixStream,
) -> Result<Throughput> {
    let [from, to] = [stream.from, stream.to].map(|host| &network.sites.hosts[host.0].namespace);
    let sender = &lab.hosts[stream.from.0];
    let receiver = &lab.hosts[stream.to.0];
    let outcome = match stream.rate {
        None => {
            let timeout = CONNECT_TIMEOUT + slowest_exchange(lab);
            tcp([from, to], receiver.ip(), stream.lasting, timeout, caller)
        }
        Some(rate) => udp([from, to], receiver.ip(), rate, stream.lasting, caller),
    };
    outcome.with_context(|| format!("{} cannot reach {}", sender.name, receiver.name))
}

fn has_hung_up(caller: &UnixStream) -> bool {
    hangs_up_within(caller, Duration::ZERO)
}

fn is_timeout(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn tcp(
    [from, to]: [&NetworkNamespace; 2],
    address: Ipv4Addr,
    lasting: Duration,
    connect_timeout: Duration,
    caller: &UnixStream,
) -> Result<Throughput> {
    let listener = to.visit(|| Ok(TcpListener::bind((address, 0))?))?;
    let server = listener.local_addr()?;
    let mut sender = from.visit(|| Ok(TcpStream::connect_timeout(&server, connect_timeout)?))?;
    let accept_timeout = TimeVal::new(connect_timeout.as_secs() as _, 0);
    setsockopt(&listener, sockopt::ReceiveTimeout, &accept_timeout)?;
    let (mut receiver, _) = listener.accept()?;
    receiver.set_read_timeout(Some(POLL_PERIOD))?;
    sender.set_write_timeout(Some(POLL_PERIOD))?;
    // Close with a reset, or megabytes of unsent data would load the links after the test.
    let no_linger = libc::linger {
        l_onoff: 1,
        l_linger: 0,
    };
    setsockopt(&sender, sockopt::Linger, &no_linger)?;
    let is_over = AtomicBool::new(false);
    let write = || {
        write_until_over(&mut sender, &is_over);
        Ok(())
    };
    let read = || {
        let outcome = read_stream(&mut receiver, lasting, caller);
        is_over.store(true, Ordering::Relaxed);
        outcome
    };
    let ((), throughput) = side_by_side(write, read)?;
    Ok(throughput)
}

fn write_until_over(sender: &mut TcpStream, is_over: &AtomicBool) {
    let block = vec![0; TCP_WRITE_BYTES];
    while !is_over.load(Ordering::Relaxed) {
        if sender.write(&block).is_err_and(|error| !is_timeout(&error)) {
            break;
        }
    }
}

fn read_stream(
    receiver: &mut TcpStream,
    lasting: Duration,
    caller: &UnixStream,
) -> Result<Throughput> {
    let ports = [receiver.peer_addr()?.port(), receiver.local_addr()?.port()];
    let start = Instant::now();
    let mut block = vec![0; TCP_READ_BYTES];
    let mut received = Bytes(0);
    while start.elapsed() < lasting && !has_hung_up(caller) {
        match receiver.read(&mut block) {
            Ok(count) => received += Bytes(count as u64),
            Err(error) if is_timeout(&error) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Throughput {
        received,
        during: start.elapsed(),
        datagrams: None,
        ports,
    })
}

fn udp(
    [from, to]: [&NetworkNamespace; 2],
    address: Ipv4Addr,
    rate: Rate,
    lasting: Duration,
    caller: &UnixStream,
) -> Result<Throughput> {
    let receiver = to.visit(|| Ok(UdpSocket::bind((address, 0))?))?;
    let sender = from.visit(|| Ok(UdpSocket::bind(SocketAddr::from(([0; 4], 0)))?))?;
    sender.connect(receiver.local_addr()?)?;
    sender.set_write_timeout(Some(POLL_PERIOD))?;
    receiver.set_read_timeout(Some(POLL_PERIOD))?;
    setsockopt(&receiver, sockopt::RcvBufForce, &UDP_RECEIVE_BUFFER_BYTES)
        .or_else(|_| setsockopt(&receiver, sockopt::RcvBuf, &UDP_RECEIVE_BUFFER_BYTES))?;
    let size = getsockopt(&sender, sockopt::IpMtu)? as usize - IP_AND_UDP_HEADERS;
    let run = UdpRun {
        size,
        start: Instant::now(),
        lasting,
        caller,
    };
    let write = || Ok(run.send(&sender, rate));
    let read = || Ok(run.receive(&receiver));
    let (sent, arrivals) = side_by_side(write, read)?;
    Ok(Throughput {
        received: Bytes(size as u64).times(arrivals.count),
        during: arrivals.during,
        datagrams: Some((sent, arrivals.count)),
        ports: [sender.local_addr()?.port(), receiver.local_addr()?.port()],
    })
}

/// What the two ends of a UDP stream share.
struct UdpRun<'a> {
    /// The bytes of each datagram's payload.
    size: usize,
    start: Instant,
    lasting: Duration,
    caller: &'a UnixStream,
}

struct Arrivals {
    count: u64,
    /// From the first datagram to the last, but at least as long as the stream was to last.
    during: Duration,
}

impl UdpRun<'_> {
    /// Returns how many datagrams it has sent.
    fn send(&self, socket: &UdpSocket, rate: Rate) -> u64 {
        let datagram = vec![0; self.size];
        let mut sent = 0;
        let mut next_poll = Duration::ZERO;
        while self.start.elapsed() < self.lasting {
            if self.start.elapsed() >= next_poll {
                next_poll = self.start.elapsed() + POLL_PERIOD;
                if has_hung_up(self.caller) {
                    break;
                }
            }
            // A datagram that the host itself drops is lost like any other.
            let _ = socket.send(&datagram);
            sent += 1;
            let next_due = rate.time_for(Bytes(self.size as u64).times(sent));
            std::thread::sleep(next_due.saturating_sub(self.start.elapsed()));
        }
        sent
    }

    fn receive(&self, socket: &UdpSocket) -> Arrivals {
        let mut datagram = vec![0; self.size];
        let mut count = 0;
        let mut first = None;
        let mut last = self.start;
        while self.may_more_arrive(last) {
            if socket.recv(&mut datagram).is_ok() {
                count += 1;
                last = Instant::now();
                first.get_or_insert(last);
            } else if has_hung_up(self.caller) {
                break;
            }
        }
        let span = last - first.unwrap_or(last);
        Arrivals {
            count,
            during: span.max(self.lasting),
        }
    }

    fn may_more_arrive(&self, last_arrival: Instant) -> bool {
        if self.start.elapsed() < self.lasting {
            return true;
        }
        let quiet_since = last_arrival.max(self.start + self.lasting);
        quiet_since.elapsed() < DRAIN_TIMEOUT
    }
}
