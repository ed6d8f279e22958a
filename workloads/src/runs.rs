//! Sorted runs of records, in memory or on disk, and how several are merged into one.
//!
//! Runs of sized data go through the same reads and writes as real records. They only skip the
//! comparing.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::io::{self, ErrorKind};

use testbed_units::Bytes;

use crate::job::Data;
use crate::pace::Pace;
use crate::records::{RECORD_BYTES, Record, index_of, tagged};
use crate::storage::{Buffer, FileRange, Piece, REQUEST_BYTES, Reader, Storage};

/// Records in the order of their keys.
pub enum Run {
    Memory(Vec<Piece>),
    Disk(FileRange),
}

impl Run {
    pub fn size(&self) -> Bytes {
        match self {
            Self::Memory(pieces) => pieces.iter().map(Piece::size).sum(),
            Self::Disk(stored) => stored.size(),
        }
    }
}

/// Takes out the runs for one more merge pass, if more than `factor` are left. It takes the
/// smallest, and just so many that every later pass merges a full `factor` of them.
pub fn next_pass(runs: &mut Vec<Run>, factor: usize) -> Option<Vec<Run>> {
    if runs.len() <= factor {
        return None;
    }
    // A pass turns its runs into one, so a full pass leaves `factor - 1` fewer. This pass gets rid
    // of the part of the excess that full passes would leave over.
    let excess = runs.len() - factor;
    let fewer = (excess - 1) % (factor - 1) + 1;
    runs.sort_by_cached_key(Run::size);
    Some(runs.drain(..fewer + 1).collect())
}

/// The part of a run that has not been read yet.
enum Unread {
    Memory(VecDeque<Piece>),
    Disk(Reader),
}

/// A position in a run that is being read.
struct Cursor {
    unread: Unread,
    piece: Piece,
    /// The index of the next record in `piece`.
    position: usize,
}

impl Cursor {
    fn new(unread: Unread) -> Self {
        Self {
            unread,
            piece: Piece::Sized(0),
            position: 0,
        }
    }

    fn next_piece(&mut self, pace: &mut Pace) -> io::Result<Option<Piece>> {
        match &mut self.unread {
            Unread::Memory(pieces) => Ok(pieces.pop_front()),
            Unread::Disk(reader) => reader.next(REQUEST_BYTES, pace),
        }
    }

    /// The next record, unless the current piece is used up.
    fn head(&self) -> Option<&Record> {
        self.piece.records().get(self.position)
    }

    /// Reads on if the current piece is used up. Returns the next record, unless the run has ended.
    fn refill(&mut self, pace: &mut Pace) -> io::Result<Option<&Record>> {
        while self.head().is_none()
            && let Some(piece) = self.next_piece(pace)?
        {
            self.piece = piece;
            self.position = 0;
        }
        Ok(self.head())
    }
}

/// Hands out the records of several runs in the order of their keys.
pub struct Merge {
    data: Data,
    cursors: VecDeque<Cursor>,
    /// For real records, the next key of each run, tagged with the index of the run's cursor.
    heads: BinaryHeap<Reverse<u128>>,
    /// For sized data, the bytes that have been read and not yet handed out.
    read_ahead: usize,
    left: Bytes,
    /// The files of the runs that are on disk.
    files: Vec<FileRange>,
}

impl Merge {
    pub fn of(runs: Vec<Run>, data: Data, storage: &Storage, pace: &mut Pace) -> io::Result<Self> {
        let mut merge = Self {
            data,
            cursors: VecDeque::new(),
            heads: BinaryHeap::new(),
            read_ahead: 0,
            left: runs.iter().map(Run::size).sum(),
            files: Vec::new(),
        };
        for (index, run) in runs.into_iter().enumerate() {
            let unread = match run {
                Run::Memory(pieces) => Unread::Memory(pieces.into()),
                Run::Disk(stored) => {
                    let reader = storage.open(&stored)?;
                    merge.files.push(stored);
                    Unread::Disk(reader)
                }
            };
            let mut cursor = Cursor::new(unread);
            if data == Data::Real
                && let Some(first) = cursor.refill(pace)?
            {
                merge.heads.push(Reverse(tagged(first, index)));
            }
            merge.cursors.push_back(cursor);
        }
        Ok(merge)
    }

    /// How much has not been handed out yet.
    pub fn left(&self) -> Bytes {
        self.left
    }

    /// Hands out the next `amount`, which must be whole records and no more than is left.
    pub fn take(&mut self, amount: Bytes, pace: &mut Pace) -> io::Result<Piece> {
        let length = amount.0 as usize;
        self.left = self.left.saturating_sub(amount);
        match self.data {
            Data::Real => self.take_records(length, pace),
            Data::Sized => self.take_sized(length, pace),
        }
    }

    fn take_records(&mut self, length: usize, pace: &mut Pace) -> io::Result<Piece> {
        let mut buffer = Buffer::zeroed(length);
        let (slots, _) = buffer.as_chunks_mut::<RECORD_BYTES>();
        let cursors = self.cursors.make_contiguous();
        for slot in slots {
            let mut smallest = self.heads.peek_mut().ok_or(ErrorKind::UnexpectedEof)?;
            let index = index_of(smallest.0);
            let cursor = &mut cursors[index];
            *slot = *cursor.head().ok_or(ErrorKind::UnexpectedEof)?;
            cursor.position += 1;
            if let Some(next) = cursor.refill(pace)? {
                *smallest = Reverse(tagged(next, index));
            } else {
                PeekMut::pop(smallest);
            }
        }
        Ok(Piece::Records(buffer))
    }

    /// Sized data has no keys to go by, so the runs are read in turn, a piece at a time.
    fn take_sized(&mut self, length: usize, pace: &mut Pace) -> io::Result<Piece> {
        while self.read_ahead < length {
            let mut cursor = self.cursors.pop_front().ok_or(ErrorKind::UnexpectedEof)?;
            if let Some(piece) = cursor.next_piece(pace)? {
                self.read_ahead += piece.size().0 as usize;
                self.cursors.push_back(cursor);
            }
        }
        self.read_ahead -= length;
        Ok(Piece::Sized(length))
    }

    /// Removes the runs' files.
    pub fn finish(self, storage: &Storage) -> io::Result<()> {
        for file in &self.files {
            storage.remove(file)?;
        }
        Ok(())
    }
}
