//! The file in which a host lists the blocks of output that it stores. It outlasts a crash, as the
//! blocks do.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::job::Attempt;
use crate::storage::FileRange;

/// One block of an attempt's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WrittenBlock {
    pub attempt: Attempt,
    pub index: usize,
}

/// The path of the list, which has a line of JSON for each block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockList(PathBuf);

impl BlockList {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        File::create(&path)?;
        Ok(Self(path))
    }

    /// Each line goes out in one write, so that the lines of different threads do not mix.
    pub(crate) fn add(&self, block: WrittenBlock, file: &FileRange) -> io::Result<()> {
        let line = serde_json::to_string(&(block, file))? + "\n";
        let mut list = File::options().append(true).open(&self.0)?;
        list.write_all(line.as_bytes())
    }

    /// A block that has been sent here twice counts once.
    pub(crate) fn read(&self) -> io::Result<BTreeMap<WrittenBlock, FileRange>> {
        let mut blocks = BTreeMap::new();
        for line in fs::read_to_string(&self.0)?.lines() {
            let (block, file) = serde_json::from_str(line)?;
            blocks.insert(block, file);
        }
        Ok(blocks)
    }
}
