//! Bulk traffic between two hosts, for `iperf` and for background load. The receiver does the counting.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use testbed_labfile::RealLab;
use testbed_units::{Bytes, Rate};

use super::ping::slowest_exchange;
use crate::linux::namespace::{NetworkNamespace, side_by_side};
use crate::linux::unix_socket::hangs_up_within;
use crate::protocol::{Stream, Throughput};
use crate::supervisor::network::Network;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// How long a blocked end waits before it looks at the clock again.
const GLANCE: Duration = Duration::from_millis(50);
/// For the last datagrams to come out of the queues.
const DRAIN_PATIENCE: Duration = Duration::from_secs(1);
const IP_AND_UDP_HEADERS: usize = 28;

/// Stops early if `caller` hangs up.
pub fn send(
    lab: &RealLab,
    network: &Network,
    stream: Stream,
    caller: &UnixStream,
) -> Result<Throughput> {
    let [from, to] = [stream.from, stream.to].map(|host| &network.sites.hosts[host.0].namespace);
    let (address, sender) = (lab.hosts[stream.to.0].ip(), &lab.hosts[stream.from.0].name);
    match stream.rate {
        None => tcp(
            [from, to],
            address,
            stream.lasting,
            CONNECT_PATIENCE + slowest_exchange(lab),
            caller,
        ),
        Some(rate) => udp([from, to], address, rate, stream.lasting, caller),
    }
    .with_context(|| format!("{sender} cannot reach {}", lab.hosts[stream.to.0].name))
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
    patience: Duration,
    caller: &UnixStream,
) -> Result<Throughput> {
    let listener = to.visit(|| Ok(TcpListener::bind((address, 0))?))?;
    let server = listener.local_addr()?;
    let mut sender = from.visit(|| Ok(TcpStream::connect_timeout(&server, patience)?))?;
    setsockopt(
        &listener,
        sockopt::ReceiveTimeout,
        &nix::sys::time::TimeVal::new(patience.as_secs() as _, 0),
    )?;
    let (mut receiver, _) = listener.accept()?;
    receiver.set_read_timeout(Some(GLANCE))?;
    sender.set_write_timeout(Some(GLANCE))?;
    // Close with a reset, or megabytes of unsent data would load the links after the test.
    setsockopt(
        &sender,
        sockopt::Linger,
        &libc::linger {
            l_onoff: 1,
            l_linger: 0,
        },
    )?;
    let is_over = AtomicBool::new(false);
    let write = || {
        let block = vec![0; 1 << 17];
        while !is_over.load(Ordering::Relaxed) {
            if sender.write(&block).is_err_and(|error| !is_timeout(&error)) {
                break;
            }
        }
        Ok(())
    };
    let read = || {
        let (start, mut block, mut received) = (Instant::now(), vec![0; 1 << 18], Bytes(0));
        let mut outcome = Ok(());
        while start.elapsed() < lasting && outcome.is_ok() && !has_hung_up(caller) {
            match receiver.read(&mut block) {
                Err(error) if is_timeout(&error) => {}
                other => outcome = other.map(|count| received += Bytes(count as u64)),
            }
        }
        is_over.store(true, Ordering::Relaxed);
        Ok(outcome.map(|()| Throughput {
            received,
            during: start.elapsed(),
            datagrams: None,
        })?)
    };
    side_by_side(write, read).map(|((), throughput)| throughput)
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
    sender.set_write_timeout(Some(GLANCE))?;
    receiver.set_read_timeout(Some(GLANCE))?;
    setsockopt(&receiver, sockopt::RcvBufForce, &(8 << 20))
        .or_else(|_| setsockopt(&receiver, sockopt::RcvBuf, &(8 << 20)))?;
    let size = getsockopt(&sender, sockopt::IpMtu)? as usize - IP_AND_UDP_HEADERS;
    let start = Instant::now();
    let write = || {
        let (datagram, mut sent) = (vec![0; size], 0);
        let mut next_glance = Duration::ZERO;
        while start.elapsed() < lasting {
            if start.elapsed() >= next_glance {
                next_glance = start.elapsed() + GLANCE;
                if has_hung_up(caller) {
                    break;
                }
            }
            // A datagram that the host itself drops is lost like any other.
            let _ = sender.send(&datagram);
            sent += 1;
            std::thread::sleep(
                rate.time_for(Bytes(size as u64).times(sent))
                    .saturating_sub(start.elapsed()),
            );
        }
        Ok(sent)
    };
    let read = || {
        let (mut datagram, mut count, mut first, mut last) = (vec![0; size], 0, None, start);
        while start.elapsed() < lasting || last.max(start + lasting).elapsed() < DRAIN_PATIENCE {
            match receiver.recv(&mut datagram) {
                Ok(_) => (count, last) = (count + 1, Instant::now()),
                Err(_) if has_hung_up(caller) => break,
                Err(_) => continue,
            }
            first.get_or_insert(last);
        }
        Ok((count, (last - first.unwrap_or(last)).max(lasting)))
    };
    let (sent, (count, during)) = side_by_side(write, read)?;
    Ok(Throughput {
        received: Bytes(size as u64).times(count),
        during,
        datagrams: Some((sent, count)),
    })
}
