//! How a block of output is replicated. Each block passes down a chain of its own, and each host in
//! the chain writes the block to its disk while it sends it on to the next.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use futures_util::{StreamExt, stream};
use testbed_units::{Bytes, HostId, Moment};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::api::Target;
use super::client::Call;
use super::state::Worker;
use crate::block_list::WrittenBlock;
use crate::layout::Block;
use crate::pace::Pace;
use crate::storage::{Frame, Gatherer, Piece, Writer};

/// Queues of this length are enough to keep all stages of a write busy at once.
const QUEUE_LENGTH: usize = 2;

/// A copy of a block, on its way down the block's chain.
#[derive(Clone)]
pub(super) struct Replica {
    pub block: WrittenBlock,
    /// The first host of the chain.
    pub writer: HostId,
    /// The hosts that the chain goes round.
    pub avoided: Vec<HostId>,
    pub size: Bytes,
}

/// A block's transfer to the next host of its chain.
pub(super) struct Upload {
    /// The block's bytes go in here. Dropping this ends the request's body.
    pub frames: mpsc::Sender<Frame>,
    /// This ends when all later hosts have stored the block.
    pub stored: JoinHandle<Result<()>>,
}

impl Replica {
    pub fn create_file(&self, worker: &Worker) -> Result<Writer> {
        let kind = format!("block{}", self.block.index);
        worker.new_file(self.block.attempt, &kind)
    }

    fn chain(&self, worker: &Worker) -> Vec<HostId> {
        let WrittenBlock { attempt, index } = self.block;
        let task = attempt.task;
        let layout = &worker.layout;
        layout.chain_of_block(
            Block { task, index },
            attempt.number,
            self.writer,
            &self.avoided,
        )
    }

    /// Starts the transfer to the next host. Returns `None` at the end of the chain.
    pub fn start_upload(&self, worker: &Arc<Worker>) -> Option<Upload> {
        let chain = self.chain(worker);
        let &[_, next_host] = chain.array_windows().find(|[host, _]| *host == worker.id)?;
        let target = Target::block(next_host, self.block, self.writer, &self.avoided, self.size);
        let call = Call::new(worker, self.block.attempt.task, target);

        let (frames, mut queued) = mpsc::channel(QUEUE_LENGTH);
        let queued_frames = stream::poll_fn(move |context| queued.poll_recv(context));
        let body = Body::from_stream(queued_frames.map(anyhow::Ok));
        let stored = worker.network.spawn(call.put(body, self.size));
        Some(Upload { frames, stored })
    }

    /// Stores a block that arrives from the host before this one, and sends it on. Returns when the
    /// rest of the chain has it too.
    pub async fn receive(&self, worker: &Arc<Worker>, body: Body) -> Result<()> {
        let chain = self.chain(worker);
        let mut hops = chain.array_windows();
        let hop = hops.find(|[_, host]| *host == worker.id);
        let losses = worker.setbacks.watch(*hop.context("not in the chain")?);

        let (to_disk, pieces) = mpsc::channel(QUEUE_LENGTH);
        let replica = self.clone();
        let writing = worker.in_background(move |worker| replica.write_to_disk(worker, pieces));
        let (to_next_host, stored) = match self.start_upload(worker) {
            Some(upload) => (Some(upload.frames), Some(upload.stored)),
            None => (None, None),
        };
        let gatherer = Gatherer::new(worker.data(self.block.attempt.task), self.size);
        let copying = copy_body(body, gatherer, to_disk, to_next_host);
        let copying = async { losses.unless_lost(copying).await? };
        let uploading = async {
            match stored {
                Some(stored) => stored.await?,
                None => Ok(()),
            }
        };
        tokio::try_join!(copying, writing, uploading)?;
        Ok(())
    }

    fn write_to_disk(&self, worker: &Worker, mut pieces: mpsc::Receiver<Piece>) -> Result<()> {
        let mut file = self.create_file(worker)?;
        let mut pace = Pace::starting_at(Moment::now());
        while let Some(mut piece) = pace.wait(|| pieces.blocking_recv()) {
            file.append(&mut piece, None, &mut pace)
                .context("write a block")?;
        }
        let file = file.finish()?;
        ensure!(file.size() == self.size, "a block ended early");
        Ok(worker.blocks.add(self.block, &file)?)
    }
}

/// Passes the body's frames on to the next host as they come, and to the disk in whole pieces.
///
/// A stage that fails returns its own error, so a closed channel is no error here.
async fn copy_body(
    body: Body,
    mut gatherer: Gatherer,
    to_disk: mpsc::Sender<Piece>,
    to_next_host: Option<mpsc::Sender<Frame>>,
) -> Result<()> {
    let mut frames = body.into_data_stream();
    while let Some(frame) = frames.next().await {
        let mut frame = frame?;
        if let Some(to_next_host) = &to_next_host {
            let _ = to_next_host.send(frame.clone()).await;
        }
        while !gatherer.is_complete()
            && let Some(piece) = gatherer.take(&mut frame)
        {
            let _ = to_disk.send(piece).await;
        }
    }
    ensure!(gatherer.is_complete(), "a block ended early");
    Ok(())
}
