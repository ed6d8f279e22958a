//! Finds the programs of a slow lab that keep real time, because the clock library cannot reach
//! them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use testbed_clock::page::LIBRARY_PATH;
use testbed_units::Speed;

use crate::linux::executables;

/// A small tool does no harm. One is taken to be no such thing once it has been seen asleep this
/// often, or has been there for this long in emulated time. All its starts count together.
const MOST_SLEEPS: u32 = 2;
const LONGEST_PRESENCE: Duration = Duration::from_millis(100);

/// A file's device and inode.
type FileId = (u64, u64);

#[derive(Default)]
struct Sightings {
    sleeps: u32,
    presence: Duration,
}

pub struct Reach {
    speed: Speed,
    /// Why the library cannot reach each file that has been run, if it cannot.
    obstacles: HashMap<FileId, Option<&'static str>>,
    /// Whether each process has loaded the library, with the file that it ran then.
    has_library: HashMap<(i32, FileId), bool>,
    sightings: HashMap<FileId, Sightings>,
    /// The workers and agents scale their time themselves.
    own_program: Option<FileId>,
}

fn program_of(process: &str) -> Option<FileId> {
    let file = fs::metadata(format!("/proc/{process}/exe")).ok()?;
    Some((file.dev(), file.ino()))
}

impl Reach {
    pub fn new(speed: Speed) -> Self {
        Self {
            speed,
            obstacles: HashMap::new(),
            has_library: HashMap::new(),
            sightings: HashMap::new(),
            own_program: program_of("self"),
        }
    }

    /// Looks at a process that has been there for `length`. Says why it keeps real time, if it does
    /// and that matters.
    pub fn look_at(&mut self, pid: i32, is_asleep: bool, length: Duration) -> Option<&'static str> {
        let program = program_of(&pid.to_string()).filter(|&it| Some(it) != self.own_program)?;
        let obstacle = self.obstacle(pid, program, is_asleep)?;
        let seen = self.sightings.entry(program).or_default();
        seen.sleeps += u32::from(is_asleep);
        seen.presence += self.speed.emulated_time(length);
        (seen.sleeps >= MOST_SLEEPS || seen.presence >= LONGEST_PRESENCE).then_some(obstacle)
    }

    fn obstacle(&mut self, pid: i32, program: FileId, is_asleep: bool) -> Option<&'static str> {
        // The process may go on to another program while it is looked at.
        let runs_it_still = || program_of(&pid.to_string()).filter(|&now| now == program);
        if let Entry::Vacant(unknown) = self.obstacles.entry(program) {
            let obstacle = executables::why_out_of_reach(pid);
            runs_it_still()?;
            unknown.insert(obstacle);
        }
        if let Some(obstacle) = self.obstacles[&program] {
            return Some(obstacle);
        }
        // Most processes are gone before they are seen asleep, which saves reading their maps.
        if is_asleep && let Entry::Vacant(unknown) = self.has_library.entry((pid, program)) {
            let has_library = executables::has_preloaded(pid, LIBRARY_PATH)?;
            runs_it_still()?;
            unknown.insert(has_library);
        }
        let has_library = *self.has_library.get(&(pid, program))?;
        (!has_library).then_some("has another libc or another /etc")
    }
}
