//! The agent's HTTP requests to the job tracker, and to the shuffle server of its own host.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use testbed_units::{Bytes, JobId};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::accounts::{Api, SHUFFLE_PORT};

/// The part of the job tracker's `/job/N` that matters here.
#[derive(Deserialize)]
struct JobStatus {
    reducers: Vec<Option<Ipv4Addr>>,
}

pub(super) struct Servers {
    job_tracker: HttpClient,
    shuffle: HttpClient,
}

impl Servers {
    pub async fn connect(job_tracker_socket: &Path) -> Result<Self> {
        let stream = UnixStream::connect(job_tracker_socket).await?;
        let job_tracker = HttpClient::over(stream).await?;
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, SHUFFLE_PORT)).await?;
        let shuffle = HttpClient::over(stream).await?;
        Ok(Self {
            job_tracker,
            shuffle,
        })
    }
}

impl Api for Servers {
    async fn reducer_hosts(&mut self, JobId(job): JobId) -> Result<Vec<Option<Ipv4Addr>>> {
        let path = format!("/job/{job}");
        let response = self.job_tracker.request(Method::GET, &path).await?;
        let body = response.collect().await?.to_bytes();
        let status: JobStatus = serde_json::from_slice(&body)?;
        Ok(status.reducers)
    }

    async fn partition_size(&mut self, map: &str, reducer: usize) -> Result<Bytes> {
        let path = format!("/mapOutput?map={map}&reduce={reducer}");
        let response = self.shuffle.request(Method::HEAD, &path).await?;
        let headers = response.headers();
        let length = headers.get("Map-Output-Length").context("no length")?;
        Ok(Bytes(length.to_str()?.parse()?))
    }
}

struct HttpClient {
    sender: SendRequest<String>,
}

impl HttpClient {
    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self> {
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { sender })
    }

    /// Fails unless the response's status is one of success.
    async fn request(&mut self, method: Method, path: &str) -> Result<Response<Incoming>> {
        self.sender.ready().await?;
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("Host", "localhost")
            .body(String::new())?;
        let response = self.sender.send_request(request).await?;
        let status = response.status();
        ensure!(status.is_success(), "{path}: {status}");
        Ok(response)
    }
}
