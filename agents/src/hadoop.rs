//! Predicts MapReduce's transfers from what Hadoop shows anyone on the host: the log says which maps are
//! done, which outputs have been served and which blocks are arriving, the job tracker's HTTP API where the
//! reducers run, and the shuffle server's own headers how large each partition is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde::Deserialize;
use testbed_units::{Announcement, Bytes, Flow, Speed};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use crate::agent::Application;

const SHUFFLE_PORT: u16 = 50060;
/// How often to ask where reducers run, while some have not started. No log here tells of that.
const TRACKER_PERIOD: Duration = Duration::from_millis(100);
/// How often to read the log if the kernel has no watch to spare for it.
const LOG_PERIOD: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq, Eq)]
pub enum LogEvent<'a> {
    MapDone { job: usize, attempt: &'a str },
    Served(Flow, Bytes),
    Receiving(Flow),
    Received(Flow),
}

impl<'a> LogEvent<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let word_after = |label| {
            line.split_once(label)?
                .1
                .split([' ', ',', '\n', '\r'])
                .next()
        };
        let end = |label| {
            word_after(label)?
                .trim_start_matches('/')
                .parse::<SocketAddrV4>()
                .ok()
                .map(|end| (*end.ip(), end.port()))
        };
        let flow = || Some(Flow::tcp(end("src: ")?, end("dest: ")?));
        if line.contains("op: MAPRED_SHUFFLE") {
            return Some(Self::Served(
                flow()?,
                Bytes(word_after("bytes: ")?.parse().ok()?),
            ));
        } else if line.contains("op: HDFS_WRITE") {
            return flow().map(Self::Received);
        } else if line.contains("Receiving block") {
            return flow().map(Self::Receiving);
        }
        let attempt = word_after(": Task ").filter(|_| line.contains(" is done."))?;
        let is_plain = attempt
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let job = attempt
            .split_once("_m_")
            .filter(|_| is_plain)?
            .0
            .rsplit('_')
            .next()?
            .parse()
            .ok()?;
        Some(Self::MapDone { job, attempt })
    }
}

/// The part of the job tracker's `/job/N` that matters here.
#[derive(Deserialize)]
struct JobStatus {
    /// Where each reducer runs, once it has been started.
    reducers: Vec<Option<Ipv4Addr>>,
}

#[derive(Default)]
struct Job {
    finished_maps: Vec<String>,
    reducers: Vec<Option<Ipv4Addr>>,
    /// For each reducer, how many of `finished_maps` are in the volumes.
    counted: BTreeMap<usize, usize>,
}

#[derive(Default)]
struct Volume {
    produced: Bytes,
    served: Bytes,
}

pub struct Hadoop {
    address: Ipv4Addr,
    speed: Speed,
    log: BufReader<File>,
    /// Each user may have only 128 by default.
    watch: Option<Inotify>,
    /// The line being read. It is incomplete if the log ended in the middle of it.
    line: String,
    job_tracker: PathBuf,
    /// To the job tracker and to the shuffle server.
    clients: Option<[Client; 2]>,
    jobs: BTreeMap<usize, Job>,
    /// Jobs with map outputs that are not in the volumes yet.
    uncounted: BTreeSet<usize>,
    volumes: BTreeMap<Ipv4Addr, Volume>,
    changed: BTreeSet<Ipv4Addr>,
}

impl Hadoop {
    /// Watches the host that has `address`, from inside its network namespace.
    pub fn new(address: Ipv4Addr, speed: Speed, log: &Path, job_tracker: PathBuf) -> Result<Self> {
        let watch = Inotify::init(InitFlags::IN_NONBLOCK)
            .ok()
            .filter(|watch| watch.add_watch(log, AddWatchFlags::IN_MODIFY).is_ok());
        let (log, (line, clients, jobs, uncounted, volumes, changed)) =
            (BufReader::new(File::open(log)?), Default::default());
        Ok(Self {
            address,
            speed,
            log,
            watch,
            line,
            job_tracker,
            clients,
            jobs,
            uncounted,
            volumes,
            changed,
        })
    }

    fn read_log(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = Vec::new();
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            match LogEvent::parse(&self.line) {
                Some(LogEvent::MapDone { job, attempt }) => {
                    self.jobs
                        .entry(job)
                        .or_default()
                        .finished_maps
                        .push(attempt.into());
                    self.uncounted.insert(job);
                }
                Some(LogEvent::Served(flow, bytes)) => {
                    self.volumes.entry(flow.destination).or_default().served += bytes;
                    self.changed.insert(flow.destination);
                    announcements.push(Announcement::Ended(flow));
                }
                Some(LogEvent::Receiving(flow)) => announcements.push(Announcement::Started(flow)),
                Some(LogEvent::Received(flow)) => announcements.push(Announcement::Ended(flow)),
                None => {}
            }
            self.line.clear();
        }
        Ok(announcements)
    }

    async fn count_partitions(&mut self, number: usize) -> Result<()> {
        let [tracker, shuffle] = match &mut self.clients {
            Some(clients) => clients,
            none => {
                let tracker = Client::over(UnixStream::connect(&self.job_tracker).await?).await?;
                none.insert([
                    tracker,
                    Client::over(TcpStream::connect((Ipv4Addr::LOCALHOST, SHUFFLE_PORT)).await?)
                        .await?,
                ])
            }
        };
        let job = self.jobs.entry(number).or_default();
        if job.reducers.is_empty() || job.reducers.contains(&None) {
            let body = tracker
                .ask(Method::GET, &format!("/job/{number}"))
                .await?
                .collect()
                .await?
                .to_bytes();
            job.reducers = serde_json::from_slice::<JobStatus>(&body)?.reducers;
        }
        self.uncounted
            .extend(job.reducers.contains(&None).then_some(number));
        for (reduce, host) in job.reducers.iter().enumerate() {
            let Some(host) = host.filter(|&host| host != self.address) else {
                continue;
            };
            let counted = job
                .counted
                .insert(reduce, job.finished_maps.len())
                .unwrap_or(0);
            for map in &job.finished_maps[counted..] {
                let response = shuffle
                    .ask(
                        Method::HEAD,
                        &format!("/mapOutput?map={map}&reduce={reduce}"),
                    )
                    .await?;
                let length = response
                    .headers()
                    .get("Map-Output-Length")
                    .context("no length")?;
                self.volumes.entry(host).or_default().produced += Bytes(length.to_str()?.parse()?);
                self.changed.insert(host);
            }
        }
        Ok(())
    }
}

impl Application for Hadoop {
    async fn look(&mut self) -> Result<Vec<Announcement>> {
        let mut announcements = self.read_log().context("read the task tracker's log")?;
        for job in std::mem::take(&mut self.uncounted) {
            self.count_partitions(job)
                .await
                .context("ask for the sizes of map outputs")?;
        }
        for host in std::mem::take(&mut self.changed) {
            let (flow, volume) = (
                Flow::tcp((self.address, SHUFFLE_PORT), (host, 0)).from_service(),
                &self.volumes[&host],
            );
            announcements.push(Announcement::Expected {
                flow,
                total: volume.produced,
                outstanding: volume.produced.saturating_sub(volume.served),
            });
        }
        Ok(announcements)
    }

    fn await_news(&mut self, most: Duration) -> Result<()> {
        let most = if self.uncounted.is_empty() {
            most
        } else {
            most.min(self.speed.real_time(TRACKER_PERIOD).max(LOG_PERIOD))
        };
        let Some(watch) = &self.watch else {
            std::thread::sleep(LOG_PERIOD);
            return Ok(());
        };
        if ppoll(
            &mut [PollFd::new(watch.as_fd(), PollFlags::POLLIN)],
            Some(most.into()),
            None,
        )? > 0
        {
            watch.read_events()?;
        }
        Ok(())
    }
}

struct Client(SendRequest<String>);

impl Client {
    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self> {
        let (requests, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(requests))
    }

    async fn ask(&mut self, method: Method, path: &str) -> Result<Response<hyper::body::Incoming>> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("Host", "localhost");
        self.0.ready().await?;
        let response = self.0.send_request(request.body(String::new())?).await?;
        ensure!(
            response.status().is_success(),
            "{path}: {}",
            response.status()
        );
        Ok(response)
    }
}
