//! Files on a host's disk. Every byte must meet the disk's limit, so reads and writes bypass the
//! page cache; where the kernel cannot throttle, they pace themselves instead.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Moment, Rate};

/// Direct I/O needs addresses, offsets and lengths in whole blocks.
const BLOCK: usize = 4096;
/// The size of one request: whole blocks, and whole records too.
pub const REQUEST_BYTES: usize = 250 * BLOCK;
/// Unused time that a paced disk may make up for, so that late wake-ups do not lower its rate.
const PACING_SLACK: Duration = Duration::from_millis(10);

/// Memory that direct I/O accepts.
pub struct Buffer {
    memory: Vec<u8>,
    content: Range<usize>,
}

impl Buffer {
    pub fn zeroed(length: usize) -> Self {
        let memory = vec![0; length.next_multiple_of(BLOCK) + BLOCK];
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK;
        Self { memory, content: start..start + length }
    }

    pub fn truncate(&mut self, length: usize) {
        self.content.end = self.content.end.min(self.content.start + length);
    }

    /// The content and the rest of its last block.
    fn blocks(&self) -> Range<usize> {
        self.content.start..self.content.start + self.content.len().next_multiple_of(BLOCK)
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Limit {
    /// A host without a disk keeps its files in memory.
    None,
    /// The process's cgroup limits the device.
    Kernel,
    /// The workload slows itself down.
    Paced(Ledger),
}

#[derive(Clone, Copy)]
enum Direction {
    Read,
    Write,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    pub folder: PathBuf,
    pub limit: Limit,
}

impl Storage {
    fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let flags = if matches!(self.limit, Limit::Kernel) { libc::O_DIRECT } else { 0 };
        options.custom_flags(flags).open(self.folder.join(name))
    }

    pub fn length(&self, name: &str) -> io::Result<usize> {
        Ok(self.folder.join(name).metadata()?.len() as usize)
    }

    pub fn read(&self, name: &str, range: Range<usize>) -> io::Result<Buffer> {
        let file = self.open(name, File::options().read(true))?;
        let lead = range.start % BLOCK;
        let mut buffer = Buffer::zeroed(lead + range.len());
        let (blocks, mut offset) = (buffer.blocks(), range.start - lead);
        for request in buffer.memory[blocks].chunks_mut(REQUEST_BYTES) {
            self.pace(Direction::Read, request.len())?;
            if file.read_at(request, offset as u64)? < request.len().min(range.end - offset) {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            offset += request.len();
        }
        buffer.content.start += lead;
        Ok(buffer)
    }

    /// Creates a file from `pieces`, all but the last of which must be whole blocks.
    pub fn write(&self, name: &str, pieces: impl IntoIterator<Item = Buffer>) -> io::Result<()> {
        let file = self.open(name, File::options().write(true).create(true).truncate(true))?;
        let mut length = 0;
        for piece in pieces {
            for (index, request) in piece.memory[piece.blocks()].chunks(REQUEST_BYTES).enumerate() {
                self.pace(Direction::Write, request.len())?;
                file.write_all_at(request, (length + index * REQUEST_BYTES) as u64)?;
            }
            length += piece.len();
        }
        file.set_len(length as u64)
    }

    fn pace(&self, direction: Direction, length: usize) -> io::Result<()> {
        if let Limit::Paced(ledger) = &self.limit {
            std::thread::sleep(ledger.book(direction, Bytes(length as u64))?);
        }
        Ok(())
    }
}

/// A file through which the processes that share a disk share its two budgets. For each direction it
/// has the rate, and the time up to which the disk is booked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger(pub PathBuf);

impl Ledger {
    fn edit<T>(&self, change: impl FnOnce(&mut [[u64; 2]; 2]) -> T) -> io::Result<T> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&self.0)?;
        file.lock()?;
        let mut bytes = [[[0; 8]; 2]; 2];
        // A new ledger is empty, which reads as an idle disk without limits.
        let _length = file.read_at(bytes.as_flattened_mut().as_flattened_mut(), 0)?;
        let mut budgets = bytes.map(|budget| budget.map(u64::from_ne_bytes));
        let result = change(&mut budgets);
        let bytes = budgets.map(|budget| budget.map(u64::to_ne_bytes));
        file.write_all_at(bytes.as_flattened().as_flattened(), 0).map(|()| result)
    }

    pub fn set_rates(&self, read: Option<Rate>, write: Option<Rate>) -> io::Result<()> {
        self.edit(|[reads, writes]| {
            [reads[0], writes[0]] = [read, write].map(|rate| rate.map_or(0, Rate::bits_per_second));
        })
    }

    /// Books the next free stretch of the disk's time, and returns how long until it is over.
    fn book(&self, direction: Direction, amount: Bytes) -> io::Result<Duration> {
        self.edit(|budgets| {
            let [rate @ (1..), booked] = &mut budgets[direction as usize] else {
                return Duration::ZERO;
            };
            let now = Moment::now().since(Moment::ORIGIN);
            let start = Duration::from_nanos(*booked).max(now.saturating_sub(PACING_SLACK));
            let end = start + Rate::from_bits_per_second(*rate).time_for(amount);
            *booked = end.as_nanos() as u64;
            end.saturating_sub(now)
        })
    }
}
