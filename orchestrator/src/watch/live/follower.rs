//! Finds a lab that is up, and adds a frame to the history for each snapshot that it takes of it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed_labfile::names;
use testbed_runtime::client::Client;
use testbed_runtime::protocol::Description;
use testbed_runtime::registry::Registry;

use super::frame;
use super::history::{RunningLab, SharedHistory};
use crate::experiment::intervals;
use crate::watch::scene::Scene;

const SHORTEST_PERIOD: Duration = Duration::from_millis(250);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);
/// A large lab is looked at less often, so that looking takes one part in this many of the time.
const SAMPLE_COST_RATIO: u32 = 20;
/// The verdict on fidelity is based on this many of the latest intervals.
const JUDGED_INTERVALS: usize = 20;

/// Follows one lab after another.
pub(super) fn follow(history: &SharedHistory, wanted: Option<&str>) -> ! {
    loop {
        if let Some(client) = find_lab(wanted) {
            // This ends with an error when the lab goes down, and then the next is looked for.
            while follow_lab(history, &client).is_ok() {}
        }
        history.lock().mark_down();
        std::thread::sleep(SHORTEST_PERIOD);
    }
}

/// The lab of that name or the current run of its experiment. Without a name, the first that is up.
fn find_lab(wanted: Option<&str>) -> Option<Client> {
    let labs = Registry::open().ok()?.labs().ok()?;
    let folder = labs.into_iter().find(|lab| match wanted {
        Some(wanted) => lab.name == wanted || is_run_of(&lab.name, wanted),
        None => true,
    })?;
    Some(Client { folder })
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
    format!("{name}, {routing}, seed {}", options.seed)
}

/// Returns once the lab has been edited.
fn follow_lab(history: &SharedHistory, client: &Client) -> Result<()> {
    let description = client.describe()?;
    let title = title(&description);
    let mut real_lab = description.lab;
    let mut lab = real_lab.in_emulated_time();
    let mut previous = client.snapshot()?;
    let mut latest_intervals = Vec::new();
    let mut cost = Duration::ZERO;
    loop {
        std::thread::sleep((cost * SAMPLE_COST_RATIO).clamp(SHORTEST_PERIOD, LONGEST_PERIOD));
        let start = Instant::now();
        let snapshot = client.snapshot()?;
        cost = start.elapsed();
        // Another lab may have taken the name between two snapshots.
        ensure!(snapshot.lab_started == previous.lab_started);
        if [previous.revision, snapshot.revision] != [description.revision; 2] {
            return Ok(());
        }

        let mut history = history.lock();
        // A job's clock starts at zero, and what went before is no part of its verdict.
        let starts_over =
            latest_intervals.is_empty() || snapshot.job_started != previous.job_started;
        if starts_over {
            history.start_over();
            latest_intervals.clear();
        }
        if starts_over || snapshot.links != previous.links {
            real_lab.links.clone_from(&snapshot.links);
            lab = real_lab.in_emulated_time();
            let running_lab = RunningLab {
                client: client.clone(),
                lab: lab.clone(),
            };
            history.set_lab(running_lab, Scene::of(&lab, title.clone()));
        }

        if latest_intervals.len() == JUDGED_INTERVALS {
            latest_intervals.remove(0);
        }
        latest_intervals.push(intervals::between(&previous.sample, &snapshot.sample));
        let frame =
            frame::of_snapshot(&lab, &snapshot, &latest_intervals).context("no interval")?;
        history.push(frame, lab.links.len());
        previous = snapshot;
    }
}
