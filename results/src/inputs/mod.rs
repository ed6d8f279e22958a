//! The files that an experiment's commands read, such as a routing's script. Runs that were made
//! with different versions of one must not end up in one mean.
//!
//! `commands` lists a lab's command lines, and `words` finds the paths in them. `digests` is what a
//! folder of results records of those files, `snapshot` reads them, and `restore` gets them back
//! for a rerun. A trace needs none of this, since its jobs are written into the saved lab.

mod commands;
mod digests;
mod restore;
mod snapshot;
mod words;

pub use commands::{Command, commands};
pub use digests::{Digest, Digests};
pub use restore::{Restored, restore};
pub use snapshot::Snapshot;
