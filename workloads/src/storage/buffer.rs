//! Memory that is aligned for direct I/O, which bypasses the page cache.

use std::ops::{Deref, DerefMut, Range};

/// Direct I/O needs addresses, offsets and lengths in whole blocks of this size.
pub(super) const DISK_BLOCK_BYTES: usize = 4096;

/// Bytes that start at the boundary of a disk block, and are padded up to the next one.
pub struct Buffer {
    memory: Vec<u8>,
    /// The part of `memory` that is in use.
    content: Range<usize>,
}

impl Buffer {
    pub fn zeroed(length: usize) -> Self {
        // A `Vec` may lie at any address, so one more block leaves room to start at a boundary.
        let memory = vec![0; length.next_multiple_of(DISK_BLOCK_BYTES) + DISK_BLOCK_BYTES];
        let address = memory.as_ptr().addr();
        let start = address.next_multiple_of(DISK_BLOCK_BYTES) - address;
        Self {
            memory,
            content: start..start + length,
        }
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Self {
        let mut buffer = Self::zeroed(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }

    /// The content and the rest of its last block.
    pub(super) fn whole_blocks(&mut self) -> &mut [u8] {
        let length = self.content.len().next_multiple_of(DISK_BLOCK_BYTES);
        &mut self.memory[self.content.start..][..length]
    }

    /// Drops the first bytes, after which the buffer is no longer fit for direct I/O.
    pub(super) fn skip(&mut self, count: usize) {
        self.content.start += count;
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.content.clone()]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.content.clone()]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
