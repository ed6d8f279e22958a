//! Follows whichever lab is up, and keeps its latest frames.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed_labfile::{BadInput, Lab, LinkChange, LinkId, ShapeChange, names, values};
use testbed_results::fidelity::intervals::Interval;
use testbed_results::fidelity::{self, CpuUse};
use testbed_runtime::client::Client;
use testbed_runtime::openflow;
use testbed_runtime::protocol::Description;
use testbed_runtime::recording::Snapshot;
use testbed_runtime::registry::Registry;
use testbed_units::{Rate, SwitchId};
use testbed_workloads::journal::Journal;

use super::scene::{self, DiskLoad, Frame, MOST_LISTED, Passage, Scene, WireLoad};

const SHORTEST_PERIOD: Duration = Duration::from_millis(250);
/// A large lab is looked at less often, so that looking takes one part in this many of the time.
const SAMPLE_COST_RATIO: u32 = 20;
/// Frames are kept up to this many wires in all, and for at most this many periods.
const MOST_WIRES: usize = 500_000;
const MOST_FRAMES: usize = 2400;
/// The verdict is on this many of the latest.
const JUDGED: usize = 20;

#[derive(Default)]
struct FrameHistory {
    /// The lab, in emulated terms, while it is up.
    source: Option<(Client, Lab)>,
    scene: Option<Scene>,
    /// Goes up with each lab, and `revision` with each change of the scene.
    lab_number: u64,
    revision: u64,
    frames: VecDeque<Frame>,
    frames_ever: usize,
}

#[derive(Default)]
pub(super) struct Live(Mutex<FrameHistory>);

/// The lab of that name or the current run of its experiment, or else the first that is up.
fn find(wanted: Option<&str>) -> Option<Client> {
    let is_wanted = |name: &str| {
        wanted.is_none_or(|wanted| {
            name == wanted
                || names::split_run(name).is_some_and(|(_, pid)| names::of_run(wanted, pid) == name)
        })
    };
    Registry::open()
        .ok()?
        .labs()
        .ok()?
        .into_iter()
        .find(|lab| is_wanted(&lab.name))
        .map(|folder| Client { folder })
}

fn frame_of(lab: &Lab, snapshot: &Snapshot, intervals: &[Interval]) -> Option<Frame> {
    let last = intervals.last()?;
    let (length, now) = (
        lab.speed.emulated_time(last.length).as_secs_f64(),
        snapshot.sample.at,
    );
    let journal = Journal {
        started: intervals[0].from,
        ended: now,
        ..Journal::default()
    };
    let verdict = fidelity::judge(lab, &journal, &CpuUse::default(), intervals);
    let is_idle = snapshot.phases.is_empty()
        && last.wires.iter().all(|wire| wire.sent.0 == 0)
        && last.uses().all(|used| used == 0.0);
    let named = |switches: &[SwitchId]| {
        switches
            .iter()
            .map(|switch| lab.switches[switch.0].clone())
            .collect()
    };
    let host_at = |ip| {
        lab.hosts
            .iter()
            .find(|host| host.addresses.iter().any(|own| own.ip == ip))
            .map_or(format!("{ip}"), |host| host.name.clone())
    };
    let transfers = snapshot.flows.iter().take(MOST_LISTED).map(|flow| Passage {
        from: lab.hosts[flow.from.0].name.clone(),
        to: lab.hosts[flow.to.0].name.clone(),
        switches: named(&flow.switches),
        remark: Rate::from_bits_per_second((flow.bytes.0 as f64 * 8.0 / length) as u64).to_string(),
    });
    let decisions = snapshot
        .placements
        .iter()
        .filter(|placement| scene::is_worth_showing(&placement.reason))
        .map(|placement| Passage {
            from: host_at(placement.flow.source),
            to: host_at(placement.flow.destination),
            switches: named(&placement.switches),
            remark: placement.reason.clone(),
        });
    Some(Frame {
        seconds: lab
            .speed
            .emulated_time(now.since(snapshot.job_started.unwrap_or(snapshot.lab_started)))
            .as_secs_f64(),
        wires: last
            .wires
            .iter()
            .map(|wire| WireLoad::new(wire.used, wire.sent, length, wire.queued, wire.drops))
            .collect(),
        links_down: scene::links_down(&lab.links),
        disks: last
            .disks
            .iter()
            .map(|disk| DiskLoad::new(disk.used, disk.moved, length))
            .collect(),
        phases: scene::count_phases(
            snapshot
                .phases
                .iter()
                .map(|&(task, phase)| (task.kind, phase)),
        ),
        transfers: transfers.collect(),
        transfer_count: snapshot.flows.len(),
        decisions: decisions.take(MOST_LISTED).collect(),
        is_trusted: is_idle || verdict.is_trusted(),
        fidelity: if is_idle {
            "idle".into()
        } else {
            scene::verdict_in_words(&verdict, ["keeping up", "falling behind"])
        },
    })
}

impl Live {
    fn history(&self) -> MutexGuard<'_, FrameHistory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn follow(&self, wanted: Option<&str>) -> ! {
        loop {
            // It ends when the lab goes down, and then the next is looked for.
            let _ = find(wanted).map(|client| self.follow_one(&client));
            self.history().source = None;
            std::thread::sleep(SHORTEST_PERIOD);
        }
    }

    fn follow_one(&self, client: &Client) -> Result<()> {
        let Description {
            lab: mut real,
            options,
            ..
        } = client.describe()?;
        let mut lab = real.in_emulated_time();
        let routing = options.controller.map_or(lab.routing.clone(), |address| {
            format!("controller at {address}")
        });
        let name = names::split_run(&lab.name).map_or(&*lab.name, |(stem, _)| stem);
        let title = format!("{name}, {routing}, seed {}", options.seed);
        let (mut before, mut intervals): (Snapshot, Vec<_>) = (client.snapshot()?, Vec::new());
        let mut cost = Duration::ZERO;
        loop {
            std::thread::sleep(
                SHORTEST_PERIOD
                    .max(cost * SAMPLE_COST_RATIO)
                    .min(8 * SHORTEST_PERIOD),
            );
            let (start, snapshot) = (Instant::now(), client.snapshot()?);
            cost = start.elapsed();
            // Another lab may have taken the name between two snapshots.
            anyhow::ensure!(snapshot.lab_started == before.lab_started);
            let mut history = self.history();
            // A job's clock starts at zero, and what went before is no part of its verdict.
            if history.source.is_none() || snapshot.job_started != before.job_started {
                *history = FrameHistory {
                    lab_number: history.lab_number + 1,
                    revision: history.revision,
                    ..FrameHistory::default()
                };
                intervals.clear();
            }
            if history.source.is_none() || snapshot.links != before.links {
                real.links.clone_from(&snapshot.links);
                lab = real.in_emulated_time();
                (history.scene, history.revision) =
                    (Some(Scene::of(&lab, title.clone())), history.revision + 1);
                history.source = Some((client.clone(), lab.clone()));
            }
            intervals.drain(..intervals.len().saturating_sub(JUDGED - 1));
            intervals.push(crate::experiment::intervals::between(&[
                before.sample,
                snapshot.sample.clone(),
            ]));
            history
                .frames
                .push_back(frame_of(&lab, &snapshot, &intervals).context("no interval")?);
            history.frames_ever += 1;
            if history.frames.len() > MOST_FRAMES.min(MOST_WIRES / (2 * lab.links.len() + 1)) {
                history.frames.pop_front();
            }
            before = snapshot;
        }
    }

    /// What a page lacks that has seen so much.
    pub fn news(&self, lab_number: u64, revision: u64, frames_seen: usize) -> Value {
        let history = self.history();
        let unseen = history
            .frames_ever
            .saturating_sub(if lab_number == history.lab_number {
                frames_seen
            } else {
                0
            });
        json!({
            "is_up": history.source.is_some(),
            "lab": history.lab_number,
            "revision": history.revision,
            "scene": history.scene.as_ref().filter(|_| revision != history.revision),
            "seen": history.frames_ever,
            "kept": history.frames.len(),
            "frames": Vec::from_iter(history.frames.iter().skip(history.frames.len().saturating_sub(unseen))),
        })
    }

    fn source(&self) -> Result<(Client, Lab), BadInput> {
        self.history()
            .source
            .clone()
            .ok_or(BadInput("the lab has gone down".into()))
    }

    pub fn rules(&self, switch: &str) -> Result<Value> {
        let (client, lab) = self.source()?;
        let (rules, _) =
            openflow::rules_and_groups(&client.folder.switch_socket(lab.switch(switch)?))?;
        Ok(
            json!({"count": rules.len(), "rules": Vec::from_iter(rules.iter().take(500).map(openflow::RuleJson::of))}),
        )
    }

    pub fn change_link(&self, link: usize, up: Option<bool>, rate: Option<&str>) -> Result<Value> {
        let (client, lab) = self.source()?;
        anyhow::ensure!(
            link < lab.links.len(),
            BadInput("the lab has no such link".into())
        );
        let mut shape = ShapeChange::default();
        rate.iter()
            .try_for_each(|rate| values::set_shape(&mut shape, "rate", rate.trim()))
            .map_err(BadInput)?;
        shape.rate = shape.rate.map(|rate| lab.speed.real_rate(rate));
        let change = LinkChange {
            shapes: [shape; 2],
            up,
            ..LinkChange::default()
        };
        client
            .change_links(vec![(LinkId(link), change)])
            .map(|()| json!({}))
    }
}
