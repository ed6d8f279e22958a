//! Files on a host's disk. Every byte passes through the device, at the pace of the emulated disk.
//! Sized data reads and overwrites one small file again and again, and so takes no room.

mod ledger;
mod piece;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Moment, Rate};

use crate::job::Data;
use crate::pace::{Pace, sleep_until};
pub(crate) use ledger::MOST_STREAMS;
pub use ledger::{Direction, Ledger, Performance};
use piece::BLOCK;
pub(crate) use piece::Gatherer;
pub use piece::{Buffer, Piece, REQUEST_BYTES};

const RECYCLED: &str = "recycled";
/// Those that are left. A process works for one host.
static SPARES: AtomicU64 = AtomicU64::new(0);
/// A request is really made this long before its turn: early enough to be done in time, and late
/// enough for the kernel's throttle to have the budget.
const HEAD_START: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    pub folder: PathBuf,
    /// Whether the folder is on a block device, where I/O can bypass the page cache.
    pub is_direct: bool,
    /// A host without a disk has none, and keeps its files in memory.
    pub ledger: Option<Ledger>,
}

/// A file, or a part of one.
#[derive(Clone, Debug)]
pub struct Stored {
    pub name: String,
    pub data: Data,
    pub range: Range<u64>,
}

impl Stored {
    pub fn size(&self) -> Bytes {
        Bytes(self.range.end - self.range.start)
    }
}

fn spare(number: u64) -> String {
    format!("spare-{number}")
}

/// What reading and writing have in common.
struct Stream {
    /// Sized data without a disk needs none.
    file: Option<File>,
    ledger: Option<Ledger>,
    direction: Direction,
    is_new: bool,
    recycled: Option<Buffer>,
}

impl Stream {
    fn request(
        &mut self,
        length: usize,
        pace: &mut Pace,
        request: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let Some(ledger) = &self.ledger else {
            return request(file);
        };
        let is_first = std::mem::take(&mut self.is_new);
        let [start, end] =
            ledger.book(self.direction, Bytes(length as u64), is_first, pace.ideal())?;
        sleep_until(start - HEAD_START);
        pace.request(end, || request(file))
    }

    fn request_sized(&mut self, length: usize, pace: &mut Pace) -> io::Result<()> {
        if self.file.is_none() {
            return Ok(());
        }
        let large_enough = self.recycled.take().filter(|buffer| buffer.len() >= length);
        let (mut buffer, direction) = (
            large_enough.unwrap_or_else(|| Buffer::zeroed(length)),
            self.direction,
        );
        let blocks = &mut buffer.blocks()[..length.next_multiple_of(BLOCK)];
        self.request(length, pace, |file| match direction {
            Direction::Read => file.read_exact_at(blocks, 0),
            Direction::Write => file.write_all_at(blocks, 0),
        })?;
        self.recycled = Some(buffer);
        Ok(())
    }
}

impl Storage {
    /// The same files at the machine's own speed, for use outside the timed job.
    pub fn unpaced(&self) -> Self {
        Self {
            ledger: None,
            ..self.clone()
        }
    }

    /// Must come before any use of sized data. Also sets `count` files of `size` aside, which new ones
    /// then overwrite: the memory behind a disk costs far more to get than to fill.
    pub fn prepare(&self, count: u64, size: Bytes) -> io::Result<()> {
        let (mut zeros, mut pace) = (
            Piece::zeroed(Data::Real, REQUEST_BYTES),
            Pace::from(Moment::now()),
        );
        let files = (0..count)
            .map(|number| (spare(number), size))
            .chain([(RECYCLED.into(), zeros.size())]);
        for (name, size) in files {
            let stream = self.unpaced().stream(
                &name,
                Data::Real,
                Direction::Write,
                File::options().write(true).create_new(true),
            )?;
            let mut writer = Writer {
                stream,
                written: Stored {
                    name,
                    data: Data::Real,
                    range: 0..0,
                },
                room: 0,
            };
            (0..size.0 / REQUEST_BYTES as u64)
                .try_for_each(|_| writer.append(&mut zeros, None, &mut pace))?;
            writer.append(
                &mut Piece::zeroed(Data::Real, size.0 as usize % REQUEST_BYTES),
                None,
                &mut pace,
            )?;
        }
        SPARES.store(count, Ordering::Relaxed);
        Ok(())
    }

    fn stream(
        &self,
        name: &str,
        data: Data,
        direction: Direction,
        options: &mut OpenOptions,
    ) -> io::Result<Stream> {
        let path = self
            .folder
            .join(if data == Data::Real { name } else { RECYCLED });
        options.custom_flags(if self.is_direct { libc::O_DIRECT } else { 0 });
        let file = (data == Data::Real || self.ledger.is_some())
            .then(|| options.open(path))
            .transpose()?;
        Ok(Stream {
            file,
            ledger: self.ledger.clone(),
            direction,
            is_new: true,
            recycled: None,
        })
    }

    pub fn open(&self, stored: &Stored) -> io::Result<Reader> {
        let stream = self.stream(
            &stored.name,
            stored.data,
            Direction::Read,
            File::options().read(true),
        )?;
        Ok(Reader {
            stream,
            left: stored.clone(),
        })
    }

    pub fn create(&self, name: String, data: Data) -> io::Result<Writer> {
        let take_spare = || {
            SPARES
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                    left.checked_sub(1)
                })
                .ok()
        };
        let mut room = 0;
        if let Some(left) = (data == Data::Real).then(take_spare).flatten() {
            fs::rename(self.folder.join(spare(left - 1)), self.folder.join(&name))?;
            room = self.folder.join(&name).metadata()?.len();
        }
        let stream = self.stream(
            &name,
            data,
            Direction::Write,
            File::options().write(true).create(true),
        )?;
        Ok(Writer {
            stream,
            written: Stored {
                name,
                data,
                range: 0..0,
            },
            room,
        })
    }

    pub fn remove(&self, stored: &Stored) -> io::Result<()> {
        if stored.data == Data::Real {
            fs::remove_file(self.folder.join(&stored.name))
        } else {
            Ok(())
        }
    }
}

pub struct Reader {
    stream: Stream,
    left: Stored,
}

impl Reader {
    /// The next piece, of at most `most` bytes and at most one request.
    pub fn next(&mut self, most: usize, pace: &mut Pace) -> io::Result<Option<Piece>> {
        let (start, length) = (
            self.left.range.start,
            (self.left.size().0 as usize).min(most).min(REQUEST_BYTES),
        );
        self.left.range.start += length as u64;
        if length == 0 {
            return Ok(None);
        }
        if self.left.data == Data::Sized {
            return self
                .stream
                .request_sized(length, pace)
                .map(|()| Some(Piece::Sized(length)));
        }
        let lead = start as usize % BLOCK;
        let mut buffer = Buffer::zeroed(lead + length);
        self.stream.request(length, pace, |file| {
            let is_whole = file.read_at(buffer.blocks(), start - lead as u64)? >= lead + length;
            if is_whole {
                Ok(())
            } else {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
        })?;
        buffer.skip(lead);
        Ok(Some(Piece::Records(buffer)))
    }
}

pub struct Writer {
    stream: Stream,
    written: Stored,
    /// The size of the spare file that it overwrites, if any.
    room: u64,
}

impl Writer {
    /// Computes at `cost` meanwhile. All pieces of records but the last must be whole requests.
    pub fn append(
        &mut self,
        piece: &mut Piece,
        cost: Option<Rate>,
        pace: &mut Pace,
    ) -> io::Result<()> {
        let size = piece.size().0 as usize;
        for start in (0..size).step_by(REQUEST_BYTES) {
            let (length, offset) = (REQUEST_BYTES.min(size - start), self.written.range.end);
            pace.overlap(cost, Bytes(length as u64), |pace| match piece {
                Piece::Sized(_) => self.stream.request_sized(length, pace),
                Piece::Records(buffer) => {
                    let blocks = &buffer.blocks()[start..][..length.next_multiple_of(BLOCK)];
                    self.stream
                        .request(length, pace, |file| file.write_all_at(blocks, offset))
                }
            })?;
            self.written.range.end += length as u64;
        }
        Ok(())
    }

    /// The file may keep some padding, which the result leaves out.
    pub fn finish(self) -> io::Result<Stored> {
        let length = self.written.range.end;
        if let Some(file) = self.stream.file.filter(|_| length < self.room / 10 * 9) {
            file.set_len(length)?;
        }
        Ok(self.written)
    }
}
