//! Sequential reading and writing of one file. Each request books its turn in the disk's ledger,
//! and returns only when that turn has ended.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Rate};

use super::buffer::{Buffer, DISK_BLOCK_BYTES};
use super::ledger::Ledger;
use super::performance::Direction;
use super::piece::{Piece, REQUEST_BYTES};
use crate::job::Data;
use crate::pace::{Pace, sleep_until};

/// A request is really made this long before its turn: early enough to be done in time, and late
/// enough for the kernel's throttle to have the budget.
const HEAD_START: Duration = Duration::from_millis(20);

/// A file, or a part of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileRange {
    pub name: String,
    pub data: Data,
    pub range: Range<u64>,
}

impl FileRange {
    /// Sized data has no file of its own, so any amount can be read without being written first.
    pub(crate) fn filler(size: Bytes) -> Self {
        Self {
            name: String::new(),
            data: Data::Sized,
            range: 0..size.0,
        }
    }

    pub fn size(&self) -> Bytes {
        Bytes(self.range.end - self.range.start)
    }
}

/// What a [`Reader`] and a [`Writer`] have in common.
pub(super) struct Stream {
    /// Sized data on a host without a disk needs no file.
    file: Option<File>,
    ledger: Option<Ledger>,
    direction: Direction,
    has_made_request: bool,
    /// The buffer that one request for sized data leaves for the next.
    recycled: Option<Buffer>,
}

impl Stream {
    pub fn new(file: Option<File>, ledger: Option<Ledger>, direction: Direction) -> Self {
        Self {
            file,
            ledger,
            direction,
            has_made_request: false,
            recycled: None,
        }
    }

    /// Calls `real_io`, and takes as long as the emulated disk needs for `length` bytes.
    fn request(
        &mut self,
        length: usize,
        pace: &mut Pace,
        real_io: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let Some(ledger) = &self.ledger else {
            return real_io(file);
        };
        let is_first = !self.has_made_request;
        self.has_made_request = true;
        let turn = ledger.book(self.direction, Bytes(length as u64), is_first, pace.ideal())?;
        sleep_until(turn.start - HEAD_START);
        pace.disk_request(turn.end, || real_io(file))
    }

    /// Moves `length` bytes of sized data, always at the start of the file.
    fn request_sized(&mut self, length: usize, pace: &mut Pace) -> io::Result<()> {
        if self.file.is_none() {
            return Ok(());
        }
        let large_enough = self.recycled.take().filter(|buffer| buffer.len() >= length);
        let mut buffer = large_enough.unwrap_or_else(|| Buffer::zeroed(length));
        let blocks = &mut buffer.whole_blocks()[..length.next_multiple_of(DISK_BLOCK_BYTES)];
        let direction = self.direction;
        self.request(length, pace, |file| match direction {
            Direction::Read => file.read_exact_at(blocks, 0),
            Direction::Write => file.write_all_at(blocks, 0),
        })?;
        self.recycled = Some(buffer);
        Ok(())
    }
}

pub struct Reader {
    stream: Stream,
    unread: FileRange,
}

impl Reader {
    pub(super) fn new(stream: Stream, unread: FileRange) -> Self {
        Self { stream, unread }
    }

    /// Reads the next piece, of at most `most` bytes and at most one request.
    pub fn next(&mut self, most: usize, pace: &mut Pace) -> io::Result<Option<Piece>> {
        let left = self.unread.size().0 as usize;
        let length = left.min(most).min(REQUEST_BYTES);
        if length == 0 {
            return Ok(None);
        }
        let offset = self.unread.range.start;
        self.unread.range.start += length as u64;
        let piece = match self.unread.data {
            Data::Real => Piece::Records(self.read_at(offset, length, pace)?),
            Data::Sized => {
                self.stream.request_sized(length, pace)?;
                Piece::Sized(length)
            }
        };
        Ok(Some(piece))
    }

    fn read_at(&mut self, offset: u64, length: usize, pace: &mut Pace) -> io::Result<Buffer> {
        // Direct I/O must start at a block's boundary, so some unwanted bytes may come first.
        let unwanted = offset as usize % DISK_BLOCK_BYTES;
        let mut buffer = Buffer::zeroed(unwanted + length);
        self.stream.request(length, pace, |file| {
            let read = file.read_at(buffer.whole_blocks(), offset - unwanted as u64)?;
            if read < unwanted + length {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            Ok(())
        })?;
        buffer.skip(unwanted);
        Ok(buffer)
    }
}

pub struct Writer {
    stream: Stream,
    written: FileRange,
    /// The size of the spare file that is being overwritten, or zero if there is none.
    spare_size: u64,
}

impl Writer {
    pub(super) fn new(stream: Stream, name: String, data: Data, spare_size: u64) -> Self {
        Self {
            stream,
            written: FileRange {
                name,
                data,
                range: 0..0,
            },
            spare_size,
        }
    }

    /// Writes `piece`, while the ideal machine also computes on it at the rate `compute`. All
    /// pieces of records but a file's last must be whole requests.
    pub fn append(
        &mut self,
        piece: &mut Piece,
        compute: Option<Rate>,
        pace: &mut Pace,
    ) -> io::Result<()> {
        let size = piece.size().0 as usize;
        for start in (0..size).step_by(REQUEST_BYTES) {
            let length = REQUEST_BYTES.min(size - start);
            pace.overlap(compute, Bytes(length as u64), |pace| {
                self.write_part(piece, start, length, pace)
            })?;
            self.written.range.end += length as u64;
        }
        Ok(())
    }

    /// Writes `length` bytes of `piece`, from `start` on, in one request.
    fn write_part(
        &mut self,
        piece: &mut Piece,
        start: usize,
        length: usize,
        pace: &mut Pace,
    ) -> io::Result<()> {
        let Piece::Records(buffer) = piece else {
            return self.stream.request_sized(length, pace);
        };
        let padded_length = length.next_multiple_of(DISK_BLOCK_BYTES);
        let blocks = &buffer.whole_blocks()[start..][..padded_length];
        let offset = self.written.range.end;
        self.stream
            .request(length, pace, |file| file.write_all_at(blocks, offset))
    }

    /// Returns what was written. The file may keep some padding, which the result leaves out.
    pub fn finish(self) -> io::Result<FileRange> {
        let length = self.written.range.end;
        // A spare file is cut short only if more than a tenth of it is unused.
        let wastes_space = length < self.spare_size / 10 * 9;
        if wastes_space && let Some(file) = &self.stream.file {
            file.set_len(length)?;
        }
        Ok(self.written)
    }
}
