//! The emulated disk's timetable. It is kept in a file, through which all processes that share the
//! disk book their requests and so take turns.
//!
//! The kernel's throttle alone would let short reads through, and knows nothing of streams.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use testbed_units::{Bytes, Moment};

use super::performance::{Direction, DiskPerformance, MOST_STREAMS};
use crate::engine::time_at;

/// The stretch of the disk's time that one request gets.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub start: Moment,
    pub end: Moment,
}

/// What a ledger's file holds. The arrays are indexed by [`Direction`].
#[derive(Default, Serialize, Deserialize)]
struct Bookings {
    performance: DiskPerformance,
    /// When each direction's budget is free again.
    free: [Moment; 2],
    /// When each unfinished request ends. A stream has one at a time, so this counts the streams.
    under_way: Vec<Moment>,
    /// The bytes that have been read and written so far.
    moved: [Bytes; 2],
}

impl Bookings {
    fn book(&mut self, direction: Direction, amount: Bytes, is_first: bool, asked: Moment) -> Turn {
        let disk = self.performance;
        self.moved[direction as usize] += amount;
        self.under_way.retain(|&end| end > asked);

        let startup = if is_first && direction == Direction::Read {
            disk.startup
        } else {
            Duration::ZERO
        };
        let efficiency = disk.efficiency(self.under_way.len() + 1);
        let rate = disk.rate(direction).map(|rate| rate.scaled(efficiency));

        // On a contended disk, writes draw on the same budget as reads.
        let budget = if disk.contended {
            Direction::Read
        } else {
            direction
        };
        let start = asked.max(self.free[budget as usize]);
        let end = start + startup + time_at(rate, amount);
        self.free[budget as usize] = end;
        if disk.slowdown.0 > 0.0 && self.under_way.len() < MOST_STREAMS {
            self.under_way.push(end);
        }
        Turn { start, end }
    }

    /// Where reads and writes do not affect each other, this leaves out what is only booked.
    fn moved_by(&self, now: Moment) -> [Bytes; 2] {
        let disk = self.performance;
        if disk.contended || disk.slowdown.0 > 0.0 {
            return self.moved;
        }
        [Direction::Read, Direction::Write].map(|direction| {
            let backlog = self.free[direction as usize].since(now);
            let unserved = disk.rate(direction).map(|rate| rate.amount_in(backlog));
            self.moved[direction as usize].saturating_sub(unserved.unwrap_or_default())
        })
    }
}

/// The path of the file that holds one disk's timetable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger(PathBuf);

impl Ledger {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let empty = serde_json::to_vec(&Bookings::default())?;
        std::fs::write(&path, empty)?;
        Ok(Self(path))
    }

    pub fn set(&self, performance: DiskPerformance) -> io::Result<()> {
        self.edit(|bookings| bookings.performance = performance)
    }

    /// Returns the bytes read by now, and those written.
    pub fn moved(&self) -> io::Result<[Bytes; 2]> {
        self.edit(|bookings| bookings.moved_by(Moment::now()))
    }

    /// Books the disk's next free turn, from `asked` on. `is_first` says that the request is the
    /// first of its stream.
    pub fn book(
        &self,
        direction: Direction,
        amount: Bytes,
        is_first: bool,
        asked: Moment,
    ) -> io::Result<Turn> {
        self.edit(|bookings| bookings.book(direction, amount, is_first, asked))
    }

    /// Reads the file, applies `change` and writes it back, all under the file's lock.
    fn edit<T>(&self, change: impl FnOnce(&mut Bookings) -> T) -> io::Result<T> {
        let file = File::options().read(true).write(true).open(&self.0)?;
        file.lock()?;
        // The file is never cut short, so the end of a longer, earlier version may follow the JSON.
        // Unlike `serde_json::from_reader`, a bare deserializer does not look that far.
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(&file));
        let mut bookings = Bookings::deserialize(&mut json)?;
        let result = change(&mut bookings);
        file.write_all_at(&serde_json::to_vec(&bookings)?, 0)?;
        Ok(result)
    }
}
