//! HTTP requests to other workers, from source ports that the seed fixes: ECMP hashes them.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result, bail};
use axum::body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::handshake;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use testbed_units::Seed;
use tokio::net::{TcpSocket, TcpStream};

/// Below the range from which the kernel picks, and below the workers' own servers.
const SOURCE_PORTS: std::ops::Range<usize> = 10_000..32_768;

async fn connect(server: SocketAddrV4, seed: Seed) -> Result<TcpStream> {
    let mut rng = seed.rng();
    for _ in 0..100 {
        let port = SOURCE_PORTS.start + rng.below(SOURCE_PORTS.len());
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        let connection = async {
            socket.bind((Ipv4Addr::UNSPECIFIED, port as u16).into())?;
            socket.connect(server.into()).await
        };
        match connection.await {
            Err(error)
                if matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable) => {}
            other => return Ok(other?),
        }
    }
    bail!("no source port is free")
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
