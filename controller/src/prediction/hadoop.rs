//! Predicts a MapReduce shuffle from what Hadoop shows anyone on the host: the task tracker's log
//! says which maps are done and which outputs have been served, the job tracker's HTTP API where the
//! reducers run, and the shuffle server's own headers how large each partition is.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use testbed_units::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::Flow;
use super::agent::Application;

const SHUFFLE_PORT: u16 = 50060;

#[derive(Debug, PartialEq, Eq)]
pub enum LogEvent<'a> {
    MapDone { attempt: &'a str },
    Served { to: Ipv4Addr, bytes: Bytes },
}

impl<'a> LogEvent<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let word_after = |label| line.split_once(label)?.1.split([' ', ',']).next();
        if line.contains("op: MAPRED_SHUFFLE") {
            let to = *word_after("dest: ")?.parse::<SocketAddrV4>().ok()?.ip();
            return Some(Self::Served { to, bytes: Bytes(word_after("bytes: ")?.parse().ok()?) });
        }
        let attempt = word_after(": Task ").filter(|_| line.contains(" is done."))?;
        let is_plain = attempt.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (is_plain && attempt.contains("_m_")).then_some(Self::MapDone { attempt })
    }
}

/// The part of the job tracker's `/job` that matters here.
#[derive(Deserialize)]
struct Job {
    /// Where each reducer runs, once it has been started.
    reducers: Vec<Option<Ipv4Addr>>,
}

#[derive(Default)]
struct Volume {
    produced: Bytes,
    served: Bytes,
}

pub struct Hadoop {
    address: Ipv4Addr,
    log: BufReader<File>,
    /// The line being read. It is incomplete if the log ended in the middle of it.
    line: String,
    job_tracker: PathBuf,
    finished_maps: Vec<String>,
    /// For each reducer, how many of `finished_maps` are in `volumes`.
    counted: BTreeMap<usize, usize>,
    has_uncounted: bool,
    volumes: BTreeMap<Ipv4Addr, Volume>,
}

impl Hadoop {
    /// Watches the host that has `address`, from inside its network namespace.
    pub fn new(address: Ipv4Addr, log: File, job_tracker: PathBuf) -> Self {
        let (line, finished_maps, counted, volumes) = Default::default();
        let log = BufReader::new(log);
        Self {
            address,
            log,
            line,
            job_tracker,
            finished_maps,
            counted,
            has_uncounted: false,
            volumes,
        }
    }

    fn read_log(&mut self) -> Result<()> {
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            match LogEvent::parse(&self.line) {
                Some(LogEvent::MapDone { attempt }) => {
                    self.finished_maps.push(attempt.into());
                    self.has_uncounted = true;
                }
                Some(LogEvent::Served { to, bytes }) => {
                    self.volumes.entry(to).or_default().served += bytes
                }
                None => {}
            }
            self.line.clear();
        }
        Ok(())
    }

    async fn count_partitions(&mut self) -> Result<()> {
        let mut tracker = Client::over(UnixStream::connect(&self.job_tracker).await?).await?;
        let body = tracker.ask(Method::GET, "/job").await?.collect().await?.to_bytes();
        let Job { reducers } = serde_json::from_slice(&body)?;
        self.has_uncounted = reducers.contains(&None);

        let local = TcpStream::connect((Ipv4Addr::LOCALHOST, SHUFFLE_PORT)).await?;
        let mut shuffle = Client::over(local).await?;
        for (reduce, host) in reducers.into_iter().enumerate() {
            let Some(host) = host else { continue };
            let counted = self.counted.insert(reduce, self.finished_maps.len()).unwrap_or(0);
            for map in &self.finished_maps[counted..] {
                let path = format!("/mapOutput?map={map}&reduce={reduce}");
                let response = shuffle.ask(Method::HEAD, &path).await?;
                let length = response.headers().get("Map-Output-Length").context("no length")?;
                self.volumes.entry(host).or_default().produced += Bytes(length.to_str()?.parse()?);
            }
        }
        Ok(())
    }
}

impl Application for Hadoop {
    async fn outstanding(&mut self) -> Result<BTreeMap<Flow, Bytes>> {
        self.read_log().context("read the task tracker's log")?;
        if self.has_uncounted {
            self.count_partitions().await.context("ask for the sizes of map outputs")?;
        }
        let remote = self.volumes.iter().filter(|(host, _)| **host != self.address);
        let flow =
            |destination| Flow { source: self.address, source_port: SHUFFLE_PORT, destination };
        Ok(remote.map(|(&host, v)| (flow(host), v.produced.saturating_sub(v.served))).collect())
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
        let request = Request::builder().method(method).uri(path).header("Host", "localhost");
        self.0.ready().await?;
        let response = self.0.send_request(request.body(String::new())?).await?;
        ensure!(response.status().is_success(), "{path}: {}", response.status());
        Ok(response)
    }
}
