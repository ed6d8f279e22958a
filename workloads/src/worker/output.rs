//! The replicated file system. Output is cut into blocks, and each passes down a chain of its own, whose
//! hosts write it while they send it on.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use futures_util::{StreamExt, stream};
use hyper::Method;
use testbed_units::{Bytes, HostId, Moment};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::client::Call;
use super::task::Activity;
use super::{BLOCK_PORT, Worker, lock, log};
use crate::job::{Data, Job};
use crate::journal::Purpose;
use crate::layout::Block;
use crate::pace::Pace;
use crate::protocol::WorkerMessage;
use crate::records::{RECORD_BYTES, Summary};
use crate::storage::{Gatherer, Piece, REQUEST_BYTES, Writer};

/// Enough to keep the stages of a write busy at once.
const QUEUED: usize = 2;

/// A block on its way down its chain.
#[derive(Clone, Copy)]
pub(super) struct Shipment {
    pub block: Block,
    pub writer: HostId,
    pub size: Bytes,
}

/// Where to send the block's bytes, and the word that all later hosts have stored them.
type Onward = (mpsc::Sender<bytes::Bytes>, JoinHandle<Result<()>>);

impl Shipment {
    fn create(self, worker: &Worker) -> Result<Writer> {
        let Block { task, index } = self.block;
        worker
            .storage
            .create(format!("{task}-block{index}"), worker.data(task))
            .context("create a block")
    }

    /// `None` at the end of the chain.
    fn send_on(self, worker: &Arc<Worker>) -> Option<Onward> {
        let Self {
            block,
            writer,
            size,
        } = self;
        let chain = worker.layout.holders_of_block(block, writer);
        let next = *chain.iter().skip_while(|&&host| host != worker.id).nth(1)?;
        let task = log::attempt_name(block.task);
        let path = format!(
            "/block?task={task}&index={}&writer={}&size={}",
            block.index, writer.0, size.0
        );
        let mut call = Call::new(
            worker,
            block.task,
            Purpose::Replica,
            (next, BLOCK_PORT),
            path,
        );
        let (frames, mut queued) = mpsc::channel(QUEUED);
        let body =
            Body::from_stream(stream::poll_fn(move |cx| queued.poll_recv(cx)).map(anyhow::Ok));
        let sending = worker.network.spawn(async move {
            let response = call
                .connect()
                .await?
                .send_request(call.request(Method::PUT, body)?)
                .await;
            call.accept(response.with_context(|| format!("{} is out of reach", call.peer_name()))?)
                .await?;
            call.finish(Some(size));
            Ok(())
        });
        Some((frames, sending))
    }

    /// Stores a block that arrives from the host before this one.
    pub async fn receive(self, worker: &Arc<Worker>, body: Body) -> Result<()> {
        let (to_disk, mut for_disk) = mpsc::channel::<Piece>(QUEUED);
        let writing = worker.in_background(move |worker| {
            let (mut file, mut pace) = (self.create(worker)?, Pace::from(Moment::now()));
            while let Some(mut piece) = pace.wait(|| for_disk.blocking_recv()) {
                file.append(&mut piece, None, &mut pace)
                    .context("write a block")?;
            }
            lock(&worker.blocks).insert(self.block, file.finish()?);
            Ok(())
        });
        let (to_next, sending) = self.send_on(worker).unzip();
        // A stage that fails reports its own error, so a closed channel needs none here.
        let copying = async move {
            let mut gatherer = Gatherer::new(worker.data(self.block.task), self.size);
            let mut frames = body.into_data_stream();
            while let Some(mut frame) = frames.next().await.transpose()? {
                if let Some(to_next) = &to_next {
                    let _ = to_next.send(frame.clone()).await;
                }
                while !gatherer.is_complete()
                    && let Some(piece) = gatherer.take(&mut frame)
                {
                    let _ = to_disk.send(piece).await;
                }
            }
            ensure!(gatherer.is_complete(), "a block ended early");
            Ok(())
        };
        let forwarding = async {
            if let Some(sending) = sending {
                sending.await?
            } else {
                Ok(())
            }
        };
        tokio::try_join!(copying, writing, forwarding).map(drop)
    }
}

struct OpenBlock {
    file: Writer,
    left: Bytes,
    onward: Option<Onward>,
}

/// The output of one task.
pub(super) struct Output {
    left: Bytes,
    blocks_done: usize,
    open: Option<OpenBlock>,
}

impl Output {
    pub fn new(size: Bytes) -> Self {
        Self {
            left: size,
            blocks_done: 0,
            open: None,
        }
    }

    /// The most that the next piece may hold.
    pub fn room(&self, job: &Job) -> Bytes {
        self.open
            .as_ref()
            .map_or(job.block, |open| open.left)
            .min(Bytes(REQUEST_BYTES as u64))
    }

    /// After a block's last piece, waits until its whole chain has it.
    pub fn write(&mut self, mut piece: Piece, activity: &mut Activity) -> Result<()> {
        let (worker, block) = (
            activity.worker.clone(),
            Block {
                task: activity.task,
                index: self.blocks_done,
            },
        );
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let shipment = Shipment {
                    block,
                    writer: worker.id,
                    size: activity.job().block.min(self.left),
                };
                OpenBlock {
                    file: shipment.create(&worker)?,
                    left: shipment.size,
                    onward: shipment.send_on(&worker),
                }
            }
        };
        let send = |(frames, _): &Onward| {
            activity
                .pace
                .wait(|| frames.blocking_send(piece.copy_for_wire()).is_err())
        };
        let has_failed = open.onward.as_ref().is_some_and(send);
        open.file
            .append(&mut piece, None, &mut activity.pace)
            .context("write a block")?;
        (open.left, self.left) = (
            open.left.saturating_sub(piece.size()),
            self.left.saturating_sub(piece.size()),
        );
        if open.left.0 > 0 && !has_failed {
            self.open = Some(open);
            return Ok(());
        }
        if let Some((frames, sending)) = open.onward {
            drop(frames);
            activity
                .pace
                .wait(|| worker.network.block_on(sending))?
                .context("send a replica")?;
        }
        lock(&worker.blocks).insert(block, open.file.finish()?);
        self.blocks_done += 1;
        Ok(())
    }
}

pub(super) fn verify(worker: &Worker) -> Result<WorkerMessage> {
    let (storage, mut pace) = (worker.storage.unpaced(), Pace::from(Moment::now()));
    let mut summaries = Vec::new();
    for (&block, stored) in lock(&worker.blocks).iter() {
        let mut summary = Summary::default();
        if stored.data == Data::Sized {
            summary = Summary::counting(stored.size().0 / RECORD_BYTES as u64);
        } else {
            let mut reader = storage
                .open(stored)
                .with_context(|| format!("open {}", stored.name))?;
            while let Some(piece) = reader
                .next(REQUEST_BYTES, &mut pace)
                .with_context(|| format!("read {}", stored.name))?
            {
                summary = summary.then(Summary::of(piece.content().as_chunks().0));
            }
        }
        summaries.push((block, summary));
    }
    Ok(WorkerMessage::Verified(summaries))
}
