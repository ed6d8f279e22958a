//! A task's output in the replicated file system. It is cut into blocks, and each block is written
//! to this host's disk while it is sent down its chain.

use anyhow::{Context, Result};
use testbed_units::Bytes;

use super::activity::Activity;
use super::replica::{Replica, Upload};
use crate::layout::Block;
use crate::storage::{Piece, REQUEST_BYTES, Writer};

pub(super) struct Output {
    block_size: Bytes,
    /// How much of the output has still to be written.
    left: Bytes,
    blocks_done: usize,
    open_block: Option<OpenBlock>,
}

/// The block that is being written.
struct OpenBlock {
    block: Block,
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

        let mut has_upload_failed = false;
        if let Some(upload) = &open.upload {
            let send = || upload.frames.blocking_send(piece.to_frame());
            has_upload_failed = activity.pace.wait(send).is_err();
        }
        open.file
            .append(&mut piece, None, &mut activity.pace)
            .context("write a block")?;
        open.left = open.left.saturating_sub(piece.size());
        self.left = self.left.saturating_sub(piece.size());

        // Closing the block is also the way to get the error of an upload that has failed.
        if open.left == Bytes(0) || has_upload_failed {
            open.close(activity)?;
            self.blocks_done += 1;
        } else {
            self.open_block = Some(open);
        }
        Ok(())
    }

    fn open_next_block(&self, activity: &Activity) -> Result<OpenBlock> {
        let worker = &activity.worker;
        let block = Block {
            task: activity.task,
            index: self.blocks_done,
        };
        let replica = Replica {
            block,
            writer: worker.id,
            size: self.block_size.min(self.left),
        };
        Ok(OpenBlock {
            block,
            file: replica.create_file(worker)?,
            left: replica.size,
            upload: replica.start_upload(worker),
        })
    }
}

impl OpenBlock {
    /// Waits until the rest of the chain has the block, and adds it to those of this host.
    fn close(self, activity: &mut Activity) -> Result<()> {
        if let Some(Upload { frames, stored }) = self.upload {
            drop(frames);
            activity.wait_for(stored)?.context("send a replica")?;
        }
        let mut blocks = activity.worker.lock_blocks();
        blocks.insert(self.block, self.file.finish()?);
        Ok(())
    }
}
