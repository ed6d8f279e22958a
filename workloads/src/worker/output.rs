//! A task's output in the replicated file system. It is cut into blocks, and each block is written
//! to this host's disk while it is sent down its chain. If the chain breaks, the block is sent
//! again from the disk, down one that goes round the lost hosts.

use std::time::Duration;

use anyhow::{Context, Result};
use testbed_units::{Bytes, HostId};

use super::activity::Activity;
use super::replica::{Replica, Upload};
use super::setbacks::Gone;
use crate::block_list::WrittenBlock;
use crate::storage::{FileRange, Piece, REQUEST_BYTES, Writer};

/// How often a chain may break although no host is known to be lost. A host that has booted again
/// breaks one just before the tracker says so.
const MOST_UNEXPLAINED_BREAKS: usize = 3;
const PAUSE_AFTER_BREAK: Duration = Duration::from_millis(100);

pub(super) struct Output {
    block_size: Bytes,
    /// How much of the output has still to be written.
    left: Bytes,
    blocks_done: usize,
    open_block: Option<OpenBlock>,
}

/// The block that is being written.
struct OpenBlock {
    replica: Replica,
    file: Writer,
    /// How much of the block has still to be written.
    left: Bytes,
    /// A block with only one copy has no upload.
    upload: Option<Upload>,
}

impl Output {
    pub fn new(size: Bytes, block_size: Bytes) -> Self {
        Self {
            block_size,
            left: size,
            blocks_done: 0,
            open_block: None,
        }
    }

    /// The most that the next piece may hold.
    pub fn room(&self) -> Bytes {
        let room_in_block = match &self.open_block {
            Some(open) => open.left,
            None => self.block_size,
        };
        room_in_block.min(Bytes(REQUEST_BYTES as u64))
    }

    /// Writes the next piece. After a block's last piece, this waits until its whole chain has it.
    pub fn write(&mut self, mut piece: Piece, activity: &mut Activity) -> Result<()> {
        let mut open = match self.open_block.take() {
            Some(open) => open,
            None => self.open_next_block(activity)?,
        };

        if let Some(upload) = &open.upload {
            // An upload that has failed says why when the block is closed.
            let _ = activity.wait_for(upload.frames.send(piece.to_frame()))?;
        }
        open.file
            .append(&mut piece, None, &mut activity.pace)
            .context("write a block")?;
        open.left = open.left.saturating_sub(piece.size());
        self.left = self.left.saturating_sub(piece.size());

        if open.left == Bytes(0) {
            open.close(activity)?;
            self.blocks_done += 1;
        } else {
            self.open_block = Some(open);
        }
        Ok(())
    }

    fn open_next_block(&self, activity: &Activity) -> Result<OpenBlock> {
        let worker = &activity.worker;
        let replica = Replica {
            block: WrittenBlock {
                attempt: activity.attempt,
                index: self.blocks_done,
            },
            writer: worker.id,
            avoided: hosts_to_avoid(activity),
            size: self.block_size.min(self.left),
        };
        Ok(OpenBlock {
            file: replica.create_file(worker)?,
            left: replica.size,
            upload: replica.start_upload(worker),
            replica,
        })
    }
}

impl OpenBlock {
    /// Waits until the rest of the chain has the block, and adds it to those of this host.
    fn close(self, activity: &mut Activity) -> Result<()> {
        let worker = activity.worker.clone();
        let mut replica = self.replica;
        let mut outcome = wait_until_stored(self.upload, activity);
        let file = self.file.finish()?;
        let mut unexplained_breaks = 0;
        while let Err(why) = outcome {
            if !why.is::<Gone>() && hosts_to_avoid(activity) == replica.avoided {
                unexplained_breaks += 1;
                if unexplained_breaks > MOST_UNEXPLAINED_BREAKS {
                    return Err(why.context("send a replica"));
                }
                activity.wait_for(async { tokio::time::sleep(PAUSE_AFTER_BREAK).await })?;
            }
            activity.check_not_killed()?;
            replica.avoided = hosts_to_avoid(activity);
            outcome = send_again(&replica, &file, activity);
        }
        Ok(worker.blocks.add(replica.block, &file)?)
    }
}

fn hosts_to_avoid(activity: &Activity) -> Vec<HostId> {
    let worker = &activity.worker;
    let copies = activity.job().replication;
    worker.setbacks.hosts_to_avoid(copies, worker.peers.len())
}

fn wait_until_stored(upload: Option<Upload>, activity: &mut Activity) -> Result<()> {
    let Some(Upload { frames, stored }) = upload else {
        return Ok(());
    };
    drop(frames);
    activity.wait_for(stored)??
}

fn send_again(replica: &Replica, file: &FileRange, activity: &mut Activity) -> Result<()> {
    let Some(upload) = replica.start_upload(&activity.worker) else {
        return Ok(());
    };
    let mut reader = activity.worker.storage.open(file)?;
    while let Some(piece) = reader.next(REQUEST_BYTES, &mut activity.pace)? {
        let sent = activity.wait_for(upload.frames.send(piece.into_frame()))?;
        if sent.is_err() {
            break;
        }
    }
    wait_until_stored(Some(upload), activity)
}
