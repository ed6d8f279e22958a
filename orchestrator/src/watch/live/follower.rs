//! Finds a lab that is up, and adds a frame to the history for each snapshot that it takes of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed_labfile::names;
use testbed_runtime::client::Client;
use testbed_runtime::protocol::Description;
use testbed_runtime::registry::{LabFolder, Registry};

use super::frame;
use super::history::{RunningLab, SharedHistory};
use crate::experiment::intervals;
use crate::watch::scene::Scene;

/// A run may be over in well under a second.
const SEARCH_PERIOD: Duration = Duration::from_millis(50);
const SHORTEST_PERIOD: Duration = Duration::from_millis(250);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);
/// A large lab is looked at less often, so that looking takes one part in this many of the time.
const SAMPLE_COST_RATIO: u32 = 20;
/// The verdict on fidelity is based on this many of the latest intervals.
const JUDGED_INTERVALS: usize = 20;

/// Follows the lab of that name, or whichever is up, and then the next. It returns once nobody else
/// has the history.
pub(super) fn follow(history: &Arc<SharedHistory>, wanted: Option<&str>) {
    while Arc::strong_count(history) > 1 {
        if let Some(folder) = choose(labs_that_are_up(), wanted)
            // This ends with an error when the lab goes down, and then the next is looked for.
            && follow_lab(history, &Client { folder }).is_ok()
        {
            continue;
        }
        history.lock().mark_down();
        note_labs(history);
        std::thread::sleep(SEARCH_PERIOD);
    }
}

fn labs_that_are_up() -> Vec<LabFolder> {
    let labs = Registry::open().and_then(|registry| registry.labs());
    labs.unwrap_or_default()
}

fn note_labs(history: &SharedHistory) {
    let names = labs_that_are_up().into_iter().map(|lab| lab.name).collect();
    history.lock().labs_up = names;
}

/// The lab of that name, or else a run of the same experiment. Without a name, the first.
fn choose(mut labs: Vec<LabFolder>, wanted: Option<&str>) -> Option<LabFolder> {
    if let Some(wanted) = wanted {
        let experiment = names::split_run(wanted).map_or(wanted, |(stem, _)| stem);
        labs.retain(|lab| lab.name == wanted || is_run_of(&lab.name, experiment));
        labs.sort_by_key(|lab| lab.name != wanted);
    }
    labs.into_iter().next()
}

fn is_run_of(name: &str, experiment: &str) -> bool {
    names::split_run(name).is_some_and(|(_, pid)| names::of_run(experiment, pid) == name)
}

fn title(description: &Description) -> String {
    let Description { lab, options, .. } = description;
    let name = match names::split_run(&lab.name) {
        Some((stem, _)) => stem,
        None => &lab.name,
    };
    let routing = match options.controller {
        Some(address) => format!("controller at {address}"),
        None => lab.routing.clone(),
    };
    let seed = format!("seed {}", options.seed);
    let mut parts = vec![name, &options.sweep_point, &routing, &seed];
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

/// Returns once the lab has been edited, or nobody else has the history.
fn follow_lab(history: &Arc<SharedHistory>, client: &Client) -> Result<()> {
    let description = client.describe()?;
    let title = title(&description);
    let mut real_lab = description.lab;
    let mut lab = real_lab.in_emulated_time();
    let mut links_in_scene = Vec::new();
    let mut previous = client.snapshot(None)?;
    let mut latest_intervals = Vec::new();
    let mut cost = Duration::ZERO;
    loop {
        std::thread::sleep((cost * SAMPLE_COST_RATIO).clamp(SHORTEST_PERIOD, LONGEST_PERIOD));
        let start = Instant::now();
        let mut snapshot = client.snapshot(Some(&previous))?;
        cost = start.elapsed();
        if latest_intervals.is_empty() {
            // The first snapshot has no frame of its own.
            snapshot
                .placements
                .splice(..0, previous.placements.drain(..));
        }
        // Another lab may have taken the name between two snapshots.
        ensure!(snapshot.lab_started == previous.lab_started);
        if [previous.revision, snapshot.revision] != [description.revision; 2] {
            return Ok(());
        }

        if Arc::strong_count(history) == 1 {
            return Ok(());
        }
        note_labs(history);

        // A job's clock starts at zero, and what went before is no part of its verdict.
        let starts_over =
            latest_intervals.is_empty() || snapshot.job_started != previous.job_started;
        if starts_over || snapshot.links != previous.links {
            real_lab.links.clone_from(&snapshot.links);
            lab = real_lab.in_emulated_time();
        }
        if starts_over {
            latest_intervals.clear();
            links_in_scene.clone_from(&lab.links);
            let scene = Scene::of(&lab, title.clone());
            let running_lab = RunningLab {
                client: client.clone(),
                lab: lab.clone(),
                clock_started: snapshot.job_started.unwrap_or(snapshot.lab_started),
            };
            history.lock().start_over(running_lab, scene);
        }

        if latest_intervals.len() == JUDGED_INTERVALS {
            latest_intervals.remove(0);
        }
        latest_intervals.push(intervals::between(&previous.sample, &snapshot.sample));
        let frame = frame::of_snapshot(&lab, &links_in_scene, &snapshot, &latest_intervals)
            .context("no interval")?;
        history.lock().push(frame, lab.links.len());
        previous = snapshot;
    }
}
