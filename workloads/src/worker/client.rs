//! HTTP requests to other workers.
//!
//! The seed fixes their source ports, because ECMP hashes those. A peer that is out of reach is
//! tried again until the tracker says that it is lost. If the engine's patience runs out first, the
//! tracker is told, and gives up the peer or the run.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use axum::body::Body;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use testbed_units::{Bytes, Moment, Rng};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::api::Target;
use super::setbacks::{Gone, LossWatch};
use super::state::Worker;
use crate::job::Task;
use crate::protocol::WorkerMessage;
use crate::work_log::{Purpose, Transfer};

/// These ports lie below the range from which the kernel picks.
const SOURCE_PORTS: Range<usize> = 10_000..32_768;

/// The pause after a failure, before the next try.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The pause before the next try if only the source port was at fault.
const PORT_RETRY_PAUSE: Duration = Duration::from_millis(1);

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// These two bounds keep a very long timeout within what the socket options accept.
const MAX_KEEPALIVE_IDLE: Duration = Duration::from_secs(3600);
const MAX_USER_TIMEOUT_MILLIS: u128 = 1 << 30;

/// An HTTP connection that can carry another request.
pub(super) struct KeptConnection {
    requests: SendRequest<Body>,
    own_port: u16,
}

/// One transfer from or to a peer, over as many connections as it takes.
pub(super) struct Call {
    worker: Arc<Worker>,
    task: Task,
    target: Target,
    server: SocketAddrV4,
    /// Picks the source ports.
    port_rng: Rng,
    /// The source port of the latest connection.
    own_port: u16,
    /// The connection of the latest GET, or one that an earlier call has left.
    connection: Option<SendRequest<Body>>,
    /// The task that drives the latest connection that this call has opened.
    driver: Option<AbortHandle>,
    losses: LossWatch,
    started: Moment,
    last_progress: Moment,
    received: Bytes,
    retries: u32,
}

impl Call {
    pub fn new(worker: &Arc<Worker>, task: Task, target: Target) -> Self {
        let now = Moment::now();
        let seed = worker.layout.seed.for_purpose(&target.path);
        let port_rng = seed.mix(task.number()).mix(target.host.0 as u64).rng();
        let server = SocketAddrV4::new(worker.peers[target.host.0].address, target.port);
        Self {
            worker: worker.clone(),
            task,
            losses: worker.setbacks.watch([worker.id, target.host]),
            driver: None,
            target,
            server,
            port_rng,
            own_port: 0,
            connection: None,
            started: now,
            last_progress: now,
            received: Bytes(0),
            retries: 0,
        }
    }

    /// Has the first GET go over `kept`, which leads to the same server.
    pub fn reuse(&mut self, kept: KeptConnection) {
        self.own_port = kept.own_port;
        self.connection = Some(kept.requests);
    }

    /// Call this once the whole answer has come.
    pub fn into_connection(self) -> Option<KeptConnection> {
        Some(KeptConnection {
            requests: self.connection?,
            own_port: self.own_port,
        })
    }

    /// Asks for the bytes that have not been received yet, until the peer answers.
    pub async fn get(&mut self) -> Result<Response<Incoming>> {
        loop {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let request = self.request(Method::GET, Body::empty())?;
            let exchange = async {
                connection.ready().await?;
                connection.send_request(request).await
            };
            match self.with_data_timeout(exchange).await? {
                Ok(response) => {
                    self.connection = Some(connection);
                    return self.require_success(response).await;
                }
                Err(why) => self.pause_before_retry(why.into()).await?,
            }
        }
    }

    /// Uploads a body of `size`, and records the transfer. Only the connecting is tried again,
    /// because the body cannot be sent twice.
    pub async fn put(mut self, body: Body, size: Bytes) -> Result<()> {
        let mut connection = self.connect().await?;
        let request = self.request(Method::PUT, body)?;
        let exchange = self.losses.unless_lost(connection.send_request(request));
        let outcome = exchange.await.and_then(|response| Ok(response?));
        drop(connection);
        match outcome {
            Ok(response) => self.require_success(response).await?,
            Err(why) => return Err(self.abandon_upload(why)),
        };
        self.record_upload(size);
        Ok(())
    }

    fn abandon_upload(&self, why: anyhow::Error) -> anyhow::Error {
        // Whoever fills the body would otherwise wait for room in it.
        if let Some(driver) = &self.driver {
            driver.abort();
        }
        let mut errors = why.chain().filter_map(|it| it.downcast_ref::<io::Error>());
        if errors.any(|error| error.kind() == ErrorKind::TimedOut) {
            self.report_out_of_reach(&why);
        }
        why.context(format!("{} is out of reach", self.peer_name()))
    }

    fn report_out_of_reach(&self, why: &anyhow::Error) {
        let why = format!(
            "{}: {} has been out of reach for {:?}: {why:#}",
            self.task,
            self.peer_name(),
            self.peer_timeout()
        );
        let peer = self.target.host;
        let message = WorkerMessage::Unreachable { peer, why };
        self.worker.tracker.send(&message);
    }

    pub fn received(&self) -> Bytes {
        self.received
    }

    pub fn count_received(&mut self, bytes: Bytes) {
        self.received += bytes;
        self.restart_timeout();
    }

    /// Gives the peer its full time to answer again, from now on.
    pub fn restart_timeout(&mut self) {
        self.last_progress = Moment::now();
    }

    /// Fails if `data` takes far too long to come. A peer that answers TCP's probes may just be
    /// waiting for a slow disk, but not for ever.
    pub async fn with_data_timeout<T>(&self, data: impl Future<Output = T>) -> Result<T> {
        let longest = self.peer_timeout() * 10;
        let in_time = self.losses.unless_lost(timeout(longest, data)).await?;
        in_time.map_err(|_| anyhow!("{} has sent no data for {longest:?}", self.peer_name()))
    }

    /// Pauses before another try, after one has failed with `why`.
    pub async fn pause_before_retry(&mut self, why: anyhow::Error) -> Result<()> {
        if self.has_timed_out() {
            self.report_out_of_reach(&why);
            self.restart_timeout();
        }
        self.connection = None;
        self.retries += 1;
        self.losses.unless_lost(sleep(RETRY_PAUSE)).await
    }

    /// Has the tracker record what has been received, as a transfer that ends now.
    pub fn record_download(&self) {
        self.worker.tracker.send(&WorkerMessage::Moved(Transfer {
            purpose: self.target.purpose,
            task: self.task,
            source: self.target.host,
            source_port: self.target.port,
            destination: self.worker.id,
            destination_port: self.own_port,
            bytes: self.received,
            started: self.started,
            ended: Moment::now(),
            retries: self.retries,
        }));
    }

    fn record_upload(&self, size: Bytes) {
        self.worker.tracker.send(&WorkerMessage::Moved(Transfer {
            purpose: self.target.purpose,
            task: self.task,
            source: self.worker.id,
            source_port: self.own_port,
            destination: self.target.host,
            destination_port: self.target.port,
            bytes: size,
            started: self.started,
            ended: Moment::now(),
            retries: self.retries,
        }));
    }

    fn peer_name(&self) -> &str {
        &self.worker.peers[self.target.host.0].name
    }

    /// How long the peer may be out of reach before the tracker is told.
    fn peer_timeout(&self) -> Duration {
        self.worker.layout.engine.patience
    }

    /// How long one connection may go unanswered. TCP backs off for ever longer, so after this
    /// long a new connection is quicker.
    fn stall_timeout(&self) -> Duration {
        if self.target.can_starve {
            return self.peer_timeout();
        }
        self.peer_timeout() / 4
    }

    fn has_timed_out(&self) -> bool {
        Moment::now().since(self.last_progress) >= self.peer_timeout()
    }

    fn request(&self, method: Method, body: Body) -> Result<Request<Body>> {
        let uri = format!("{}&from={}", self.target.path, self.received.0);
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header("Host", self.server.to_string())
            .body(body)?;
        Ok(request)
    }

    async fn require_success(&self, response: Response<Incoming>) -> Result<Response<Incoming>> {
        if response.status() == StatusCode::GONE {
            bail!(Gone);
        }
        if !response.status().is_success() {
            let body = response.collect().await?.to_bytes();
            let text = String::from_utf8_lossy(&body);
            bail!("{} answered: {text}", self.peer_name());
        }
        Ok(response)
    }

    /// Opens an HTTP connection, and tries again until the peer is lost.
    async fn connect(&mut self) -> Result<SendRequest<Body>> {
        loop {
            let losses = self.losses.clone();
            let dialling = timeout(self.stall_timeout(), self.dial());
            let error = match losses.unless_lost(dialling).await? {
                Ok(Ok(stream)) => return self.start_http(stream).await,
                Ok(Err(error)) => error,
                Err(_) => ErrorKind::TimedOut.into(),
            };
            // With SO_REUSEADDR, a port can be bound although another connection to the same server
            // has it. Connecting then fails with this error, which does not count as a retry.
            let is_port_taken = error.kind() == ErrorKind::AddrNotAvailable;
            if is_port_taken && !self.has_timed_out() {
                sleep(PORT_RETRY_PAUSE).await;
            } else {
                self.pause_before_retry(error.into()).await?;
            }
        }
    }

    async fn start_http(&mut self, stream: TcpStream) -> Result<SendRequest<Body>> {
        self.own_port = stream.local_addr()?.port();
        let (requests, connection) = handshake(TokioIo::new(stream)).await?;
        self.driver = Some(tokio::spawn(connection).abort_handle());
        Ok(requests)
    }

    /// Opens a TCP connection. While there is no answer, it starts further tries beside the first,
    /// at ever longer intervals. The first try to end gives the result.
    async fn dial(&mut self) -> io::Result<TcpStream> {
        let mut tries = FuturesUnordered::new();
        let mut interval = self.worker.layout.engine.redial;
        loop {
            let socket = self.new_socket()?;
            tries.push(socket.connect(self.server.into()));
            tokio::select! {
                Some(outcome) = tries.next() => return outcome,
                () = sleep(interval), if !interval.is_zero() => interval *= 2,
            }
        }
    }

    fn new_socket(&mut self) -> io::Result<TcpSocket> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.set_nodelay(true)?;
        self.set_keepalive(&socket)?;
        self.bind_to_next_free_port(&socket)?;
        Ok(socket)
    }

    /// A receiver sends nothing, so without probes it would wait for a lost sender for ever.
    fn set_keepalive(&self, socket: &TcpSocket) -> io::Result<()> {
        let idle = (self.peer_timeout() / 8).min(MAX_KEEPALIVE_IDLE);
        // An upload cannot be taken up again, and so holds on to its connection for longer.
        let longest_silence = if self.target.purpose == Purpose::Replica {
            self.peer_timeout()
        } else {
            self.stall_timeout()
        };
        let user_timeout = longest_silence.as_millis().min(MAX_USER_TIMEOUT_MILLIS) as u32;

        socket.set_keepalive(true)?;
        sockopt::set_tcp_keepidle(socket, idle)?;
        sockopt::set_tcp_keepintvl(socket, KEEPALIVE_INTERVAL)?;
        sockopt::set_tcp_user_timeout(socket, user_timeout)?;
        Ok(())
    }

    fn bind_to_next_free_port(&mut self, socket: &TcpSocket) -> io::Result<()> {
        for _ in 0..SOURCE_PORTS.len() {
            let port = SOURCE_PORTS.start + self.port_rng.below(SOURCE_PORTS.len());
            let address = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port as u16);
            if socket.bind(address.into()).is_ok() {
                return Ok(());
            }
        }
        Err(ErrorKind::AddrInUse.into())
    }
}
