//! The agent's HTTP requests to the job tracker, and to the shuffle server of its own host.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use testbed_units::{Bytes, JobId};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::accounts::{Api, JobStatus, SHUFFLE_PORT};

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
    async fn job_status(&mut self, JobId(job): JobId) -> Result<JobStatus> {
        let path = format!("/job/{job}");
        let response = self.job_tracker.request(Method::GET, &path).await?;
        let body = response.collect().await?.to_bytes();
        Ok(serde_json::from_slice(&body)?)
    }

    async fn partition_size(&mut self, map: &str, reducer: usize) -> Result<Bytes> {
        let path = format!("/mapOutput?map={map}&reduce={reducer}");
        let response = self.shuffle.request(Method::HEAD, &path).await?;
        if response.status() == StatusCode::GONE {
            return Ok(Bytes(0));
        }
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

    /// Fails unless the response's status is one of success, or says that a map has been killed.
    async fn request(&mut self, method: Method, path: &str) -> Result<Response<Incoming>> {
        self.sender.ready().await?;
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("Host", "localhost")
            .body(String::new())?;
        let response = self.sender.send_request(request).await?;
        let status = response.status();
        let is_expected = status.is_success() || status == StatusCode::GONE;
        ensure!(is_expected, "{path}: {status}");
        Ok(response)
    }
}
