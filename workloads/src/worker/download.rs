//! A GET from another worker that is read piece by piece. If its connection is cut, a new one goes
//! on from where that one ended.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use testbed_units::Bytes;

use super::api::{LENGTH_HEADER, Target};
use super::client::{Call, KeptConnection};
use super::state::Worker;
use crate::job::Task;
use crate::storage::{Frame, Gatherer, Piece};

pub(super) struct Download {
    call: Call,
    size: Bytes,
    body: Incoming,
    /// The part of the latest frame that is in no piece yet.
    frame: Frame,
    gatherer: Gatherer,
}

impl Download {
    pub async fn open(worker: &Arc<Worker>, task: Task, target: Target) -> Result<Self> {
        Self::open_over(None, worker, task, target).await
    }

    /// Opens a new connection only if none has been `kept`.
    pub async fn open_over(
        kept: Option<KeptConnection>,
        worker: &Arc<Worker>,
        task: Task,
        target: Target,
    ) -> Result<Self> {
        let mut call = Call::new(worker, task, target);
        if let Some(kept) = kept {
            call.reuse(kept);
        }
        let response = call.get().await?;
        let length = response.headers().get(LENGTH_HEADER).context("no length")?;
        let size = Bytes(length.to_str()?.parse()?);
        Ok(Self {
            call,
            size,
            body: response.into_body(),
            frame: Frame::new(),
            gatherer: Gatherer::new(worker.data(task), size),
        })
    }

    pub fn size(&self) -> Bytes {
        self.size
    }

    pub fn received(&self) -> Bytes {
        self.call.received()
    }

    /// Returns the next piece. At the end, it records the transfer and returns `None`.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        // Time that the caller spent elsewhere is not the peer's fault.
        self.call.restart_timeout();
        while !self.gatherer.is_complete() {
            if let Some(piece) = self.gatherer.take(&mut self.frame) {
                return Ok(Some(piece));
            }
            match self.call.with_data_timeout(self.body.frame()).await? {
                Some(Ok(frame)) => {
                    self.frame = frame.into_data().unwrap_or_default();
                    self.call.count_received(Bytes(self.frame.len() as u64));
                }
                Some(Err(why)) => self.resume(why.into()).await?,
                None => self.resume(anyhow!("the answer ended early")).await?,
            }
        }
        self.call.record_download();
        Ok(None)
    }

    /// Call this after the last piece.
    pub fn into_connection(self) -> Option<KeptConnection> {
        self.call.into_connection()
    }

    /// Receives all that is left, and throws it away.
    pub async fn drain(&mut self) -> Result<()> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// Records the transfer as far as it has got, for a caller that wants no more of it.
    pub fn record_unfinished(&self) {
        self.call.record_download();
    }

    /// Asks for the rest on a new connection, after the last one has failed with `why`.
    async fn resume(&mut self, why: anyhow::Error) -> Result<()> {
        self.call.pause_before_retry(why).await?;
        self.body = self.call.get().await?.into_body();
        Ok(())
    }
}
