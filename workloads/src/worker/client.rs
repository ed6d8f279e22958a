//! HTTP requests to other workers, from source ports that the seed fixes: ECMP hashes them.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use axum::body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::handshake;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use testbed_units::Seed;
use tokio::net::{TcpSocket, TcpStream};

/// Below the range from which the kernel picks, and below the workers' own servers.
const SOURCE_PORTS: std::ops::Range<usize> = 10_000..32_768;

/// How long a peer may be out of reach, as when a link is down, before the task fails.
const PATIENCE: Duration = Duration::from_secs(60);

async fn connect_from(port: u16, server: SocketAddrV4) -> io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    // A receiver sends nothing, so without probes it would wait for a lost sender for ever.
    socket.set_keepalive(true)?;
    sockopt::set_tcp_keepidle(&socket, PATIENCE / 6)?;
    sockopt::set_tcp_keepintvl(&socket, PATIENCE / 6)?;
    sockopt::set_tcp_keepcnt(&socket, 5)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
    socket.connect(server.into()).await
}

async fn connect(server: SocketAddrV4, seed: Seed) -> io::Result<TcpStream> {
    let (mut rng, start) = (seed.rng(), Instant::now());
    loop {
        let port = SOURCE_PORTS.start + rng.below(SOURCE_PORTS.len());
        let outcome = connect_from(port as u16, server).await;
        match outcome.as_ref().map_err(io::Error::kind) {
            _ if start.elapsed() > PATIENCE => return outcome,
            Err(ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable) => {}
            Err(ErrorKind::HostUnreachable) => tokio::time::sleep(Duration::from_millis(100)).await,
            _ => return outcome,
        }
    }
}

/// One request on a connection of its own. Returns the port it came from, and the answer.
pub(super) async fn request(
    server: SocketAddrV4,
    seed: Seed,
    method: Method,
    path: &str,
    body: Body,
) -> Result<(u16, Incoming)> {
    let stream = connect(server, seed).await.with_context(|| format!("connect to {server}"))?;
    stream.set_nodelay(true)?;
    let port = stream.local_addr()?.port();
    let (mut requests, connection) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::builder().method(method).uri(path).header("Host", server.to_string());
    let (head, answer) = requests.send_request(request.body(body)?).await?.into_parts();
    if !head.status.is_success() {
        let text = answer.collect().await?.to_bytes();
        bail!("{server} answered {}: {}", head.status, String::from_utf8_lossy(&text));
    }
    Ok((port, answer))
}
