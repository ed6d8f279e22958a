//! Pieces, the unit in which data moves between tasks, disks and connections.
//!
//! On a connection, data travels as the frames of an HTTP body. Those arrive in any size, so a
//! [`Gatherer`] makes pieces of them again.

use std::sync::LazyLock;

use testbed_units::Bytes;

use super::buffer::{Buffer, DISK_BLOCK_BYTES};
use crate::job::Data;
use crate::records::Record;

/// The size of one disk request. It is a whole number of disk blocks, and of records too.
pub const REQUEST_BYTES: usize = 250 * DISK_BLOCK_BYTES;

/// A stretch of an HTTP body.
pub(crate) type Frame = bytes::Bytes;

/// What sized data consists of on the wire.
static FILLER: LazyLock<Frame> = LazyLock::new(|| vec![0; REQUEST_BYTES].into());

pub enum Piece {
    Records(Buffer),
    /// This many bytes, whose content does not matter.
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
        let length = match self {
            Self::Records(buffer) => buffer.len(),
            Self::Sized(length) => *length,
        };
        Bytes(length as u64)
    }

    /// The piece's bytes. Sized data has none.
    pub fn content(&self) -> &[u8] {
        match self {
            Self::Records(buffer) => buffer,
            Self::Sized(_) => &[],
        }
    }

    /// The whole records in the piece. Sized data has none.
    pub fn records(&self) -> &[Record] {
        let (records, _) = self.content().as_chunks();
        records
    }

    /// Cuts a piece of real records into parts of at most `most`.
    pub(crate) fn cut(self, most: Bytes) -> Vec<Self> {
        if self.size() <= most {
            return vec![self];
        }
        self.content()
            .chunks(most.0 as usize)
            .map(|part| Self::Records(Buffer::copy_of(part)))
            .collect()
    }

    /// A sized piece must be no longer than a request.
    pub(crate) fn into_frame(self) -> Frame {
        match self {
            Self::Records(buffer) => Frame::from_owner(buffer),
            Self::Sized(length) => FILLER.slice(..length),
        }
    }

    /// This is like [`Self::into_frame`], but copies real records.
    pub(crate) fn to_frame(&self) -> Frame {
        match self {
            Self::Records(buffer) => Frame::copy_from_slice(buffer),
            Self::Sized(length) => FILLER.slice(..*length),
        }
    }
}

/// Gathers the frames of a connection into pieces of one request each.
pub(crate) struct Gatherer {
    data: Data,
    /// The bytes that are in no finished piece yet.
    left: usize,
    /// The piece that is being filled.
    piece: Option<Piece>,
    /// How many bytes of `piece` have arrived.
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

    /// Takes bytes from the front of `frame`, until that is empty or a piece is full. Returns the
    /// piece if it is full.
    pub fn take(&mut self, frame: &mut Frame) -> Option<Piece> {
        let length = self.left.min(REQUEST_BYTES);
        let piece = self
            .piece
            .get_or_insert_with(|| Piece::zeroed(self.data, length));
        let missing = length - self.filled;
        let taken = frame.split_to(frame.len().min(missing));
        if let Piece::Records(buffer) = piece {
            buffer[self.filled..][..taken.len()].copy_from_slice(&taken);
        }
        self.filled += taken.len();
        if self.filled < length {
            return None;
        }
        self.left -= length;
        self.filled = 0;
        self.piece.take()
    }
}
