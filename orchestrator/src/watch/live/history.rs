//! The latest frames of a running lab, and which of them a page has yet to see.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use testbed_labfile::Lab;
use testbed_runtime::client::Client;
use testbed_units::Moment;

use crate::watch::scene::{Frame, Scene};

/// The oldest frame is dropped once all frames together hold more wires than this.
const MOST_WIRES: usize = 500_000;
/// No more frames than this are kept, however small the lab is.
const MOST_FRAMES: usize = 2400;

#[derive(Clone)]
pub(super) struct RunningLab {
    pub client: Client,
    /// The lab in emulated terms.
    pub lab: Lab,
    /// An edit keeps this, and another lab or job does not.
    pub clock_started: Moment,
}

/// What a page has already. It sends back these two fields of the last `News` that it got.
#[derive(Clone, Copy, Deserialize)]
pub(in crate::watch) struct Seen {
    #[serde(rename = "lab")]
    lab_number: u64,
    #[serde(rename = "seen")]
    frames_ever: usize,
}

/// What a page lacks.
#[derive(Serialize)]
pub(in crate::watch) struct News {
    #[serde(rename = "lab")]
    lab_number: u64,
    /// The names of all labs that are up, and that of the one in the frames unless it is down.
    labs: Vec<String>,
    shown: Option<String>,
    /// This is `None` if the page has it already.
    scene: Option<Scene>,
    /// Whether the page's frames are of this lab before an edit, and so may stay.
    is_edited: bool,
    #[serde(rename = "seen")]
    frames_ever: usize,
    #[serde(rename = "kept")]
    frames_kept: usize,
    frames: Vec<Frame>,
}

#[derive(Default)]
pub(super) struct FrameHistory {
    pub labs_up: Vec<String>,
    /// This is `None` while no lab is up.
    running_lab: Option<RunningLab>,
    scene: Option<Scene>,
    /// This goes up with each lab, and with each job that a lab starts.
    lab_number: u64,
    /// The number that this lab had before it was ever edited.
    unedited_number: u64,

    frames: VecDeque<Frame>,
    most_frames: usize,
    /// How many frames there have been under this lab number, including those that were dropped.
    frames_ever: usize,
}

impl FrameHistory {
    pub fn running_lab(&self) -> Option<&RunningLab> {
        self.running_lab.as_ref()
    }

    /// Forgets all frames, and moves on to the next lab number.
    pub fn start_over(&mut self, running_lab: RunningLab, scene: Scene) {
        self.lab_number += 1;
        if self.running_lab().map(|it| it.clock_started) != Some(running_lab.clock_started) {
            self.unedited_number = self.lab_number;
        }
        self.running_lab = Some(running_lab);
        self.scene = Some(scene);
        self.frames.clear();
        self.frames_ever = 0;
    }

    /// Notes that the lab has gone down. Its scene and frames stay.
    pub fn mark_down(&mut self) {
        self.running_lab = None;
    }

    /// Adds a frame of a lab with so many links.
    pub fn push(&mut self, frame: Frame, link_count: usize) {
        self.frames.push_back(frame);
        self.frames_ever += 1;
        self.most_frames = MOST_FRAMES.min(MOST_WIRES / (2 * link_count + 1));
        if self.frames.len() > self.most_frames {
            self.frames.pop_front();
        }
    }

    pub fn news(&self, seen: Seen) -> News {
        let unseen = if seen.lab_number == self.lab_number {
            self.frames_ever.saturating_sub(seen.frames_ever)
        } else {
            self.frames_ever
        };
        let first_unseen = self.frames.len().saturating_sub(unseen);
        let scene = if seen.lab_number == self.lab_number {
            None
        } else {
            self.scene.clone()
        };
        News {
            lab_number: self.lab_number,
            labs: self.labs_up.clone(),
            shown: self.running_lab().map(|it| it.client.folder.name.clone()),
            scene,
            is_edited: seen.lab_number >= self.unedited_number,
            frames_ever: self.frames_ever,
            frames_kept: self.most_frames,
            frames: self.frames.range(first_unseen..).cloned().collect(),
        }
    }
}

/// The history, which the follower writes and the server reads.
#[derive(Default)]
pub(super) struct SharedHistory(Mutex<FrameHistory>);

impl SharedHistory {
    pub fn lock(&self) -> MutexGuard<'_, FrameHistory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
