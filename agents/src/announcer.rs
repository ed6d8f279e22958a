//! An agent's connection to the controller.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result};
use testbed_units::{AnnounceMode, Announcement, Bytes, Flow, JobId};

pub struct Announcer {
    controller: UnixStream,
    mode: AnnounceMode,
    /// The latest announcement of each volume that still has bytes to send.
    unfinished: BTreeMap<(Flow, Option<JobId>), Announcement>,
}

impl Announcer {
    pub(crate) fn connect(controller: &Path, mode: AnnounceMode) -> Result<Self> {
        Ok(Self {
            controller: UnixStream::connect(controller).context("connect to the controller")?,
            mode,
            unfinished: BTreeMap::new(),
        })
    }

    /// Sends those of `announcements` that the routing may hear.
    pub fn announce(&mut self, mut announcements: Vec<Announcement>) -> Result<()> {
        announcements.retain(|&announcement| self.mode.allows(announcement));
        for &announcement in &announcements {
            let volume = (announcement.flow(), announcement.job());
            if announcement.outstanding() > Some(Bytes(0)) {
                self.unfinished.insert(volume, announcement);
            } else {
                self.unfinished.remove(&volume);
            }
        }
        self.send(&announcements)
    }

    /// Sends the announcements that still hold once more.
    pub(crate) fn repeat(&mut self) -> Result<()> {
        let unfinished: Vec<_> = self.unfinished.values().copied().collect();
        self.send(&unfinished)
    }

    /// Each announcement is one line of JSON.
    fn send(&mut self, announcements: &[Announcement]) -> Result<()> {
        let mut lines = String::new();
        for announcement in announcements {
            lines += &serde_json::to_string(announcement)?;
            lines.push('\n');
        }
        self.controller
            .write_all(lines.as_bytes())
            .context("report to the controller")
    }
}
