//! The emulated disk: what a request costs, and a file through which the processes that share the disk
//! take turns. The kernel's throttle alone would let short reads through, and knows nothing of streams.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Moment, Rate, Share};

/// Beyond this many streams, a disk slows down no further.
pub(crate) const MOST_STREAMS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Performance {
    pub read: Option<Rate>,
    pub write: Option<Rate>,
    /// Whether reads and writes share the disk's time, rather than having a budget each.
    pub contended: bool,
    /// The disk's time that each new stream of reads takes before its first byte.
    pub startup: Duration,
    /// How much longer every request takes for each further stream.
    pub slowdown: Share,
}

impl Performance {
    pub fn rate(&self, direction: Direction) -> Option<Rate> {
        match direction {
            Direction::Read => self.read,
            Direction::Write => self.write,
        }
    }

    /// The share of its rates that the disk keeps with this many streams.
    pub fn efficiency(&self, streams: usize) -> f64 {
        1.0 / (1.0 + self.slowdown.0 * (streams.clamp(1, MOST_STREAMS) - 1) as f64)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Bookings {
    performance: Performance,
    /// When each budget is free again.
    free: [Moment; 2],
    /// When each unfinished request ends. A stream has one at a time.
    under_way: Vec<Moment>,
    /// Read and written so far.
    moved: [Bytes; 2],
}

impl Bookings {
    fn book(
        &mut self,
        direction: Direction,
        amount: Bytes,
        is_first: bool,
        asked: Moment,
    ) -> [Moment; 2] {
        let disk = self.performance;
        let startup = if is_first && direction == Direction::Read {
            disk.startup
        } else {
            Duration::ZERO
        };
        self.moved[direction as usize] += amount;
        self.under_way.retain(|&end| end > asked);
        let rate = disk
            .rate(direction)
            .map(|rate| rate.scaled(disk.efficiency(self.under_way.len() + 1)));
        let free = &mut self.free[if disk.contended {
            0
        } else {
            direction as usize
        }];
        let start = asked.max(*free);
        *free = start + startup + crate::engine::time_at(rate, amount);
        if disk.slowdown.0 > 0.0 && self.under_way.len() < MOST_STREAMS {
            self.under_way.push(*free);
        }
        [start, *free]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger(PathBuf);

impl Ledger {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        std::fs::write(&path, serde_json::to_vec(&Bookings::default())?).map(|()| Self(path))
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Bookings) -> T) -> io::Result<T> {
        let file = File::options().read(true).write(true).open(&self.0)?;
        file.lock()?;
        // The end of a longer entry may follow this one.
        let mut entry = serde_json::Deserializer::from_reader(io::BufReader::new(&file));
        let mut bookings = Bookings::deserialize(&mut entry)?;
        let result = change(&mut bookings);
        file.write_all_at(&serde_json::to_vec(&bookings)?, 0)
            .map(|()| result)
    }

    pub fn set(&self, performance: Performance) -> io::Result<()> {
        self.edit(|bookings| bookings.performance = performance)
    }

    /// The bytes read, and those written.
    pub fn moved(&self) -> io::Result<[Bytes; 2]> {
        self.edit(|bookings| bookings.moved)
    }

    /// Books the next free stretch of the disk's time, and returns its start and end.
    pub fn book(
        &self,
        direction: Direction,
        amount: Bytes,
        is_first: bool,
        asked: Moment,
    ) -> io::Result<[Moment; 2]> {
        self.edit(|bookings| bookings.book(direction, amount, is_first, asked))
    }
}
