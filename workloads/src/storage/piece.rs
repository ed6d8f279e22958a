//! The unit in which data moves between tasks, disks and connections.

use std::ops::{Deref, DerefMut, Range};

use testbed_units::Bytes;

use crate::job::Data;

/// Direct I/O needs addresses, offsets and lengths in whole blocks.
pub(super) const BLOCK: usize = 4096;
/// The size of one request: whole blocks, and whole records too.
pub const REQUEST_BYTES: usize = 250 * BLOCK;

/// What sized data consists of on the wire.
static FILLER: std::sync::LazyLock<bytes::Bytes> =
    std::sync::LazyLock::new(|| vec![0; REQUEST_BYTES].into());

pub enum Piece {
    Records(Buffer),
    Sized(usize),
}

impl Piece {
    pub fn zeroed(data: Data, length: usize) -> Self {
        match data {
            Data::Real => Self::Records(Buffer::zeroed(length)),
            Data::Sized => Self::Sized(length),
        }
    }

    pub fn size(&self) -> Bytes {
        Bytes(match self {
            Self::Records(buffer) => buffer.len(),
            Self::Sized(length) => *length,
        } as u64)
    }

    /// Empty for sized data.
    pub fn content(&self) -> &[u8] {
        match self {
            Self::Records(buffer) => buffer,
            Self::Sized(_) => &[],
        }
    }

    /// Records in parts of at most `most`.
    pub(crate) fn cut(self, most: Bytes) -> Vec<Self> {
        let copy = |part: &[u8]| {
            let mut buffer = Buffer::zeroed(part.len());
            buffer.copy_from_slice(part);
            Self::Records(buffer)
        };
        if self.size() <= most {
            vec![self]
        } else {
            self.content().chunks(most.0 as usize).map(copy).collect()
        }
    }

    /// A sized piece must be no longer than a request.
    pub(crate) fn into_wire(self) -> bytes::Bytes {
        match self {
            Self::Records(buffer) => bytes::Bytes::from_owner(buffer),
            Self::Sized(length) => FILLER.slice(..length),
        }
    }

    pub(crate) fn copy_for_wire(&self) -> bytes::Bytes {
        match self {
            Self::Records(buffer) => bytes::Bytes::copy_from_slice(buffer),
            Self::Sized(length) => FILLER.slice(..*length),
        }
    }
}

/// Gathers the frames of a connection into pieces of one request each.
pub(crate) struct Gatherer {
    data: Data,
    /// Bytes that are in no finished piece yet.
    left: usize,
    piece: Option<Piece>,
    filled: usize,
}

impl Gatherer {
    pub fn new(data: Data, length: Bytes) -> Self {
        Self {
            data,
            left: length.0 as usize,
            piece: None,
            filled: 0,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.left == 0
    }

    /// Takes from the front of `frame`, until that is empty or a piece is full.
    pub fn take(&mut self, frame: &mut bytes::Bytes) -> Option<Piece> {
        let length = self.left.min(REQUEST_BYTES);
        let piece = self
            .piece
            .get_or_insert_with(|| Piece::zeroed(self.data, length));
        let taken = frame.split_to(frame.len().min(length - self.filled));
        if let Piece::Records(buffer) = piece {
            buffer[self.filled..][..taken.len()].copy_from_slice(&taken);
        }
        self.filled += taken.len();
        let full = self.piece.take_if(|_| self.filled == length)?;
        (self.left, self.filled) = (self.left - length, 0);
        Some(full)
    }
}

/// Memory that direct I/O accepts.
pub struct Buffer {
    memory: Vec<u8>,
    content: Range<usize>,
}

impl Buffer {
    pub fn zeroed(length: usize) -> Self {
        let memory = vec![0; length.next_multiple_of(BLOCK) + BLOCK];
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK;
        Self {
            memory,
            content: start..start + length,
        }
    }

    /// The content and the rest of its last block.
    pub(super) fn blocks(&mut self) -> &mut [u8] {
        let length = self.content.len().next_multiple_of(BLOCK);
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
