//! Sends planned flows between the hosts, each over a TCP connection of its own.
//!
//! Both ends of every flow are sockets of this process, so one clock times them, and no program has
//! to run on the hosts. One thread opens each sender's socket in its host's namespace and waits for
//! its arrival. Another moves the bytes of all flows.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{Pid, gettid};
use socket2::{Domain, Socket, Type};
use testbed_units::{Bytes, HostId, Moment, Rng};
use testbed_workloads::flows::PlannedFlow;
use testbed_workloads::job::{Task, TaskKind};
use testbed_workloads::work_log::{Purpose, Transfer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::linux::process;
use crate::supervisor::alarm::Alarm;
use crate::supervisor::emulation::Emulation;
use crate::supervisor::threads::lock;

/// No built-in workload has this port, so flows can be the background of any.
const PORT: u16 = 5002;
/// The seed picks from these, because ECMP hashes them. They lie below the kernel's own range.
const SOURCE_PORTS: Range<usize> = 10_000..32_768;
const MOST_OPEN_FLOWS: usize = 10_000;
/// A flow fails after this long without an acknowledgement.
const PATIENCE: Duration = Duration::from_secs(120);
const BLOCK_BYTES: usize = 1 << 16;
/// A sender's socket holds no more than this beyond what is under way.
const UNSENT_BYTES: u32 = 1 << 18;
static FILLER: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

/// Where the receiving end of each flow goes, by the address of its sender.
type Expected = Arc<Mutex<HashMap<SocketAddr, oneshot::Sender<TcpStream>>>>;

enum Order {
    /// The socket is bound, and not yet connected.
    Start(Socket, Transfer),
    Stop,
}

pub struct FlowPlayer {
    emulation: Arc<Emulation>,
    alarm: Alarm,
    orders: UnboundedSender<Order>,
    /// How many flows have ended, apart from those of the background.
    pub ended: watch::Receiver<usize>,
    /// The thread that moves the bytes.
    pub thread_id: Pid,
    thread: JoinHandle<Vec<Transfer>>,
}

impl FlowPlayer {
    /// Returns once all `receivers` listen. A flow that fails raises the alarm.
    pub fn start(emulation: &Arc<Emulation>, receivers: &[HostId], alarm: &Alarm) -> Result<Self> {
        let mut listeners = Vec::new();
        for &host in receivers {
            listeners.push(listen(emulation, host)?);
        }
        let (orders, incoming) = unbounded_channel();
        let (count, ended) = watch::channel(0);
        let (tell_id, own_id) = mpsc::channel();
        let mover = Mover {
            emulation: emulation.clone(),
            alarm: alarm.clone(),
            expected: Expected::default(),
            count,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = std::thread::Builder::new()
            .name("flows".into())
            .spawn(move || {
                process::make_thread_punctual();
                let _ = tell_id.send(gettid());
                runtime.block_on(mover.serve(listeners, incoming))
            })?;
        Ok(Self {
            emulation: emulation.clone(),
            alarm: alarm.clone(),
            orders,
            ended,
            thread_id: own_id.recv()?,
            thread,
        })
    }

    /// Starts each flow at its arrival, counted from `origin`. One that is counted gets `purpose`.
    pub fn play(
        &self,
        flows: impl Iterator<Item = PlannedFlow> + Send + 'static,
        origin: Moment,
        purpose: Purpose,
    ) {
        let emulation = self.emulation.clone();
        let orders = self.orders.clone();
        self.alarm.guard(move || {
            process::make_thread_punctual();
            let ports = emulation
                .options
                .seed
                .for_purpose(&format!("ports of {purpose:?}"));
            for (index, flow) in flows.enumerate() {
                let mut rng = ports.mix(index as u64).rng();
                let (socket, source_port) = open_sender(&emulation, flow.from, &mut rng)?;
                let started = origin + flow.arrival;
                let transfer = Transfer {
                    purpose: if flow.is_counted {
                        purpose
                    } else {
                        Purpose::Background
                    },
                    task: Task {
                        job: 0,
                        kind: TaskKind::Flow,
                        index,
                    },
                    source: flow.from,
                    source_port,
                    destination: flow.to,
                    destination_port: PORT,
                    bytes: flow.size,
                    started,
                    ended: started,
                    retries: 0,
                };
                std::thread::sleep(started.since(Moment::now()));
                if orders.send(Order::Start(socket, transfer)).is_err() {
                    break;
                }
            }
            Ok(())
        });
    }

    /// Cuts off the flows that are under way. Returns all, with as much as has arrived of each.
    pub fn stop(self) -> Result<Vec<Transfer>> {
        let _ = self.orders.send(Order::Stop);
        self.thread
            .join()
            .map_err(|_| anyhow!("the flows' thread failed"))
    }
}

/// It closes with a reset, which frees its port at once and leaves nothing to send.
fn new_socket() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
    socket.set_linger(Some(Duration::ZERO))?;
    Ok(socket)
}

fn listen(emulation: &Emulation, host: HostId) -> Result<Socket> {
    let settings = &emulation.lab.hosts[host.0];
    let listener = emulation.network.sites.hosts[host.0].namespace.visit(|| {
        let socket = new_socket()?;
        socket.bind(&SocketAddr::from((settings.ip(), PORT)).into())?;
        socket.listen(MOST_OPEN_FLOWS as i32)?;
        Ok(socket)
    });
    listener.with_context(|| format!("listen for flows on port {PORT} of {}", settings.name))
}

/// Leaves the calling thread in the host's namespace.
fn open_sender(emulation: &Emulation, host: HostId, rng: &mut Rng) -> Result<(Socket, u16)> {
    emulation.network.sites.hosts[host.0].namespace.enter()?;
    let settings = &emulation.lab.hosts[host.0];
    let socket = new_socket()?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(UNSENT_BYTES)?;
    socket.set_tcp_user_timeout(Some(PATIENCE))?;
    for _ in SOURCE_PORTS {
        let port = (SOURCE_PORTS.start + rng.below(SOURCE_PORTS.len())) as u16;
        match socket.bind(&SocketAddr::from((settings.ip(), port)).into()) {
            Ok(()) => return Ok((socket, port)),
            Err(why) if why.kind() == ErrorKind::AddrInUse => {}
            Err(why) => return Err(why).context(format!("open a flow on {}", settings.name)),
        }
    }
    bail!("{} has no port left for a flow", settings.name)
}

#[derive(Clone)]
struct Mover {
    emulation: Arc<Emulation>,
    alarm: Alarm,
    expected: Expected,
    count: watch::Sender<usize>,
}

impl Mover {
    async fn serve(
        self,
        listeners: Vec<Socket>,
        mut orders: UnboundedReceiver<Order>,
    ) -> Vec<Transfer> {
        for listener in listeners {
            tokio::spawn(self.clone().accept_all(listener));
        }
        let (stop, is_stopped) = watch::channel(());
        let mut open = JoinSet::new();
        let mut transfers = Vec::new();
        loop {
            tokio::select! {
                order = orders.recv() => {
                    let Some(Order::Start(socket, transfer)) = order else { break };
                    open.spawn(self.clone().carry(socket, transfer, is_stopped.clone()));
                }
                Some(ended) = open.join_next() => transfers.extend(ended.ok()),
            }
            if open.len() > MOST_OPEN_FLOWS {
                self.alarm.raise(anyhow!(
                    "{MOST_OPEN_FLOWS} flows are open at once, so the network or the machine \
                     cannot carry their load; lower the load, or the speed"
                ));
                break;
            }
        }
        drop(stop);
        transfers.extend(open.join_all().await);
        transfers
    }

    async fn accept_all(self, listener: Socket) {
        let accept = async {
            let listener = TcpListener::from_std(listener.into())?;
            loop {
                let (stream, sender) = listener.accept().await?;
                if let Some(flow) = lock(&self.expected).remove(&sender) {
                    let _ = flow.send(stream);
                }
            }
        };
        let outcome: io::Result<()> = accept.await;
        if let Err(why) = outcome {
            self.alarm.raise(anyhow!(why).context("accept a flow"));
        }
    }

    /// `planned` has the flow's size, and the result has what has arrived.
    async fn carry(
        self,
        socket: Socket,
        planned: Transfer,
        mut is_stopped: watch::Receiver<()>,
    ) -> Transfer {
        let mut transfer = Transfer {
            bytes: Bytes(0),
            started: Moment::now(),
            ..planned
        };
        let outcome = tokio::select! {
            outcome = self.send_and_receive(socket, &planned, &mut transfer.bytes) => outcome,
            _ = is_stopped.changed() => Ok(()),
        };
        transfer.ended = Moment::now();
        if let Err(why) = outcome {
            let ends = [planned.source, planned.destination];
            let [from, to] = ends.map(|host| &self.emulation.lab.hosts[host.0].name);
            self.alarm
                .raise(why.context(format!("a flow from {from} cannot reach {to}")));
        } else if planned.purpose != Purpose::Background {
            self.count.send_modify(|count| *count += 1);
        }
        transfer
    }

    async fn send_and_receive(
        &self,
        socket: Socket,
        flow: &Transfer,
        received: &mut Bytes,
    ) -> Result<()> {
        let hosts = &self.emulation.lab.hosts;
        let source = SocketAddr::from((hosts[flow.source.0].ip(), flow.source_port));
        let destination = SocketAddr::from((hosts[flow.destination.0].ip(), PORT));
        let (hand_over, accepted) = oneshot::channel();
        lock(&self.expected).insert(source, hand_over);

        let mut sender = TcpSocket::from_std_stream(socket.into())
            .connect(destination)
            .await?;
        let send = async {
            for start in (0..flow.bytes.0).step_by(BLOCK_BYTES) {
                let length = (flow.bytes.0 - start).min(BLOCK_BYTES as u64);
                sender.write_all(&FILLER[..length as usize]).await?;
            }
            // Nothing comes back, so this returns only with the error of a flow that has stalled.
            sender.read_u8().await?;
            bail!("its receiver has answered")
        };
        tokio::select! {
            biased;
            failure = send => failure,
            outcome = receive(accepted, flow.bytes, received) => outcome,
        }
    }
}

async fn receive(
    accepted: oneshot::Receiver<TcpStream>,
    size: Bytes,
    received: &mut Bytes,
) -> Result<()> {
    let accepted = tokio::time::timeout(2 * PATIENCE, accepted).await;
    let mut stream = accepted.context("its connection has not arrived from its address")??;
    let mut block = vec![0; BLOCK_BYTES.min(size.0 as usize)];
    while *received < size {
        let count = stream.read(&mut block).await?;
        ensure!(count > 0, "its connection was closed");
        *received += Bytes(count as u64);
    }
    Ok(())
}
