//! Sorted runs of records, in memory or on disk, and their merging. Sized runs go through the same
//! reads and writes, and only skip the comparing.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::io;

use testbed_units::Bytes;

use crate::job::Data;
use crate::pace::Pace;
use crate::records::{RECORD_BYTES, Record, index_of, tagged};
use crate::storage::{Buffer, Piece, REQUEST_BYTES, Reader, Storage, Stored};

pub enum Run {
    Memory(Vec<Piece>),
    Disk(Stored),
}

impl Run {
    pub fn size(&self) -> Bytes {
        match self {
            Self::Memory(pieces) => pieces.iter().map(Piece::size).sum(),
            Self::Disk(stored) => stored.size(),
        }
    }
}

/// Takes out the runs for one more pass, if more than `factor` are left: the smallest, and no more
/// than it takes for every later pass to be full.
pub fn next_pass(runs: &mut Vec<Run>, factor: usize) -> Option<Vec<Run>> {
    let excess = runs.len().checked_sub(factor + 1)?;
    runs.sort_by_cached_key(Run::size);
    Some(runs.drain(..excess % (factor - 1) + 2).collect())
}

/// A run that is being read.
struct Cursor {
    in_memory: VecDeque<Piece>,
    on_disk: Option<Reader>,
    piece: Piece,
    /// In `piece`, in records.
    at: usize,
}

impl Cursor {
    fn next_piece(&mut self, pace: &mut Pace) -> io::Result<Option<Piece>> {
        match &mut self.on_disk {
            Some(reader) => reader.next(REQUEST_BYTES, pace),
            None => Ok(self.in_memory.pop_front()),
        }
    }

    fn head(&self) -> Option<&Record> {
        self.piece.content().as_chunks().0.get(self.at)
    }

    fn refill(&mut self, pace: &mut Pace) -> io::Result<Option<&Record>> {
        while self.head().is_none()
            && let Some(piece) = self.next_piece(pace)?
        {
            (self.piece, self.at) = (piece, 0);
        }
        Ok(self.head())
    }
}

/// The records of several runs, in order.
pub struct Merge {
    data: Data,
    cursors: VecDeque<Cursor>,
    heads: BinaryHeap<Reverse<u128>>,
    /// Sized bytes that have been read and not yet handed on.
    ahead: usize,
    left: Bytes,
    files: Vec<Stored>,
}

impl Merge {
    pub fn of(runs: Vec<Run>, data: Data, storage: &Storage, pace: &mut Pace) -> io::Result<Self> {
        let left = runs.iter().map(Run::size).sum();
        let (cursors, heads, files) = Default::default();
        let mut merge = Self {
            data,
            cursors,
            heads,
            ahead: 0,
            left,
            files,
        };
        for (index, run) in runs.into_iter().enumerate() {
            let mut cursor = Cursor {
                in_memory: VecDeque::new(),
                on_disk: None,
                piece: Piece::Sized(0),
                at: 0,
            };
            match run {
                Run::Memory(pieces) => cursor.in_memory = pieces.into(),
                Run::Disk(stored) => {
                    cursor.on_disk = Some(storage.open(&stored)?);
                    merge.files.push(stored);
                }
            }
            if data == Data::Real {
                merge.heads.extend(
                    cursor
                        .refill(pace)?
                        .map(|first| Reverse(tagged(first, index))),
                );
            }
            merge.cursors.push_back(cursor);
        }
        Ok(merge)
    }

    pub fn left(&self) -> Bytes {
        self.left
    }

    /// The next `amount`, which must be whole records and no more than is left.
    pub fn take(&mut self, amount: Bytes, pace: &mut Pace) -> io::Result<Piece> {
        let length = amount.0 as usize;
        self.left = self.left.saturating_sub(amount);
        if self.data == Data::Sized {
            while self.ahead < length {
                let mut cursor = self
                    .cursors
                    .pop_front()
                    .ok_or(io::ErrorKind::UnexpectedEof)?;
                if let Some(piece) = cursor.next_piece(pace)? {
                    self.ahead += piece.size().0 as usize;
                    self.cursors.push_back(cursor);
                }
            }
            self.ahead -= length;
            return Ok(Piece::Sized(length));
        }
        let (mut buffer, cursors) = (Buffer::zeroed(length), self.cursors.make_contiguous());
        for place in buffer.as_chunks_mut::<RECORD_BYTES>().0 {
            let mut head = self.heads.peek_mut().ok_or(io::ErrorKind::UnexpectedEof)?;
            let run = index_of(head.0);
            let cursor = &mut cursors[run];
            *place = *cursor.head().ok_or(io::ErrorKind::UnexpectedEof)?;
            cursor.at += 1;
            match cursor.refill(pace)? {
                Some(next) => head.0 = tagged(next, run),
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(Piece::Records(buffer))
    }

    /// Removes the runs' files.
    pub fn finish(self, storage: &Storage) -> io::Result<()> {
        self.files
            .iter()
            .try_for_each(|stored| storage.remove(stored))
    }
}
