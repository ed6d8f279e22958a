//! HTTP requests to other workers, from source ports that the seed fixes: ECMP hashes them. A peer that
//! is out of reach is tried again until the engine's patience runs out.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Body;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use testbed_units::{Bytes, HostId, Moment, Rng};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use super::Worker;
use crate::job::Task;
use crate::journal::{Purpose, Transfer};
use crate::protocol::WorkerMessage;
use crate::storage::{Gatherer, Piece};

/// Below the range from which the kernel picks.
const SOURCE_PORTS: std::ops::Range<usize> = 10_000..32_768;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Hadoop's name for the length of what a GET would bring.
pub(super) const LENGTH_HEADER: &str = "Map-Output-Length";

/// One transfer's dealings with a peer.
pub(super) struct Call {
    worker: Arc<Worker>,
    peer: HostId,
    server: SocketAddrV4,
    path: String,
    ports: Rng,
    transfer: Transfer,
    last_progress: Moment,
}

impl Call {
    pub fn new(
        worker: &Arc<Worker>,
        task: Task,
        purpose: Purpose,
        (peer, port): (HostId, u16),
        path: String,
    ) -> Self {
        let now = Moment::now();
        // As for a download. `finish` turns an upload round.
        let transfer = Transfer {
            purpose,
            task,
            source: peer,
            source_port: port,
            destination: worker.id,
            destination_port: 0,
            bytes: Bytes(0),
            started: now,
            ended: now,
            retries: 0,
        };
        let ports = worker
            .layout
            .seed
            .for_purpose(&path)
            .mix(task.number())
            .mix(peer.0 as u64)
            .rng();
        let server = SocketAddrV4::new(worker.peers[peer.0].1, port);
        Self {
            worker: worker.clone(),
            peer,
            server,
            path,
            ports,
            transfer,
            last_progress: now,
        }
    }

    fn patience(&self) -> Duration {
        self.worker.layout.engine.patience
    }

    /// TCP backs off for ever longer, so once its probes have gone unanswered for this long, a new connection
    /// is quicker.
    fn stall(&self) -> Duration {
        self.patience() / 4
    }

    /// A peer that answers the probes may just be waiting for a slow disk, but not for ever.
    async fn in_time<T>(&self, answer: impl Future<Output = T>) -> Result<T> {
        let longest = self.patience() * 10;
        timeout(longest, answer)
            .await
            .map_err(|_| anyhow!("{} has sent no data for {longest:?}", self.peer_name()))
    }

    /// A socket on the next of this call's ports that is free.
    fn socket(&mut self) -> io::Result<TcpSocket> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        // A receiver sends nothing, so without probes it would wait for a lost sender for ever. An upload
        // cannot be taken up again, and so holds on for longer.
        let silence = if self.transfer.purpose == Purpose::Replica {
            self.patience()
        } else {
            self.stall()
        };
        socket.set_keepalive(true)?;
        sockopt::set_tcp_keepidle(&socket, (self.stall() / 2).min(Duration::from_secs(3600)))?;
        sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(1))?;
        sockopt::set_tcp_user_timeout(&socket, silence.as_millis().min(1 << 30) as u32)?;
        let bind = |_| {
            let port = (SOURCE_PORTS.start + self.ports.below(SOURCE_PORTS.len())) as u16;
            socket.bind((Ipv4Addr::UNSPECIFIED, port).into())
        };
        SOURCE_PORTS
            .map(bind)
            .find(Result::is_ok)
            .unwrap_or(Err(ErrorKind::AddrInUse.into()))?;
        Ok(socket)
    }

    /// Whichever of a few ever later tries gets through first.
    async fn dial(&mut self) -> io::Result<TcpStream> {
        let (mut tries, mut wait) = (FuturesUnordered::new(), self.worker.layout.engine.redial);
        loop {
            tries.push(self.socket()?.connect(self.server.into()));
            tokio::select! {
                Some(outcome) = tries.next() => return outcome,
                () = sleep(wait), if !wait.is_zero() => wait *= 2,
            }
        }
    }

    /// Pauses before another try, or fails if the peer has been out of reach for too long.
    async fn retry_after(&mut self, why: anyhow::Error) -> Result<()> {
        if Moment::now().since(self.last_progress) >= self.patience() {
            let (peer, patience) = (self.peer_name(), self.patience());
            return Err(why.context(format!("{peer} has been out of reach for {patience:?}")));
        }
        self.transfer.retries += 1;
        sleep(RETRY_PAUSE).await;
        Ok(())
    }

    pub fn peer_name(&self) -> &str {
        &self.worker.peers[self.peer.0].0
    }

    pub async fn connect(&mut self) -> Result<SendRequest<Body>> {
        loop {
            match timeout(self.stall(), self.dial())
                .await
                .unwrap_or(Err(ErrorKind::TimedOut.into()))
            {
                Ok(stream) => {
                    self.transfer.destination_port = stream.local_addr()?.port();
                    let (requests, connection) = handshake(TokioIo::new(stream)).await?;
                    tokio::spawn(connection);
                    return Ok(requests);
                }
                Err(error)
                    if error.kind() == ErrorKind::AddrNotAvailable
                        && Moment::now().since(self.last_progress) < self.patience() =>
                {
                    sleep(Duration::from_millis(1)).await
                }
                Err(error) => self.retry_after(error.into()).await?,
            }
        }
    }

    /// The path must have a query already.
    pub fn request(&self, method: Method, body: Body) -> Result<Request<Body>> {
        let uri = format!("{}&from={}", self.path, self.transfer.bytes.0);
        Ok(Request::builder()
            .method(method)
            .uri(uri)
            .header("Host", self.server.to_string())
            .body(body)?)
    }

    pub async fn accept(&self, response: Response<Incoming>) -> Result<Response<Incoming>> {
        if !response.status().is_success() {
            let text = response.collect().await?.to_bytes();
            bail!(
                "{} answered: {}",
                self.peer_name(),
                String::from_utf8_lossy(&text)
            );
        }
        Ok(response)
    }

    /// Records the transfer. An upload gives its size.
    pub fn finish(&self, uploaded: Option<Bytes>) {
        let mut transfer = Transfer {
            ended: Moment::now(),
            ..self.transfer
        };
        if let Some(bytes) = uploaded {
            std::mem::swap(&mut transfer.source, &mut transfer.destination);
            std::mem::swap(&mut transfer.source_port, &mut transfer.destination_port);
            transfer.bytes = bytes;
        }
        self.worker.tracker.send(&WorkerMessage::Moved(transfer));
    }

    async fn get(&mut self) -> Result<Response<Incoming>> {
        loop {
            let mut connection = self.connect().await?;
            match self
                .in_time(connection.send_request(self.request(Method::GET, Body::empty())?))
                .await?
            {
                Ok(response) => return self.accept(response).await,
                Err(why) => self.retry_after(why.into()).await?,
            }
        }
    }
}

/// A GET that goes on where it was cut off.
pub(super) struct Download {
    pub call: Call,
    size: Bytes,
    body: Incoming,
    frame: bytes::Bytes,
    gatherer: Gatherer,
}

impl Download {
    pub async fn open(
        worker: &Arc<Worker>,
        task: Task,
        purpose: Purpose,
        server: (HostId, u16),
        path: String,
    ) -> Result<Self> {
        let mut call = Call::new(worker, task, purpose, server, path);
        let (head, body) = call.get().await?.into_parts();
        let size = Bytes(
            head.headers
                .get(LENGTH_HEADER)
                .context("no length")?
                .to_str()?
                .parse()?,
        );
        let gatherer = Gatherer::new(worker.data(task), size);
        Ok(Self {
            call,
            size,
            body,
            frame: bytes::Bytes::new(),
            gatherer,
        })
    }

    pub fn size(&self) -> Bytes {
        self.size
    }

    pub fn received(&self) -> Bytes {
        self.call.transfer.bytes
    }

    /// The transfer is recorded when this returns `None`.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        // Time that the caller spent elsewhere is not the peer's fault.
        self.call.last_progress = Moment::now();
        while !self.gatherer.is_complete() {
            if let Some(piece) = self.gatherer.take(&mut self.frame) {
                return Ok(Some(piece));
            }
            let why = match self.call.in_time(self.body.frame()).await? {
                Some(Ok(frame)) => {
                    self.frame = frame.into_data().unwrap_or_default();
                    self.call.transfer.bytes += Bytes(self.frame.len() as u64);
                    self.call.last_progress = Moment::now();
                    continue;
                }
                Some(Err(why)) => why.into(),
                None => anyhow!("the answer ended early"),
            };
            self.call.retry_after(why).await?;
            self.body = self.call.get().await?.into_body();
        }
        self.call.finish(None);
        Ok(None)
    }
}
