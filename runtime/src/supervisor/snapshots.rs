//! What the lab is doing just now, for the live view.
//!
//! The switches and the controller hand out each piece of news once. It is kept here for a while,
//! so that each of several watchers gets all of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testbed_controller::Placement;
use testbed_labfile::Link;
use testbed_labfile::incident::Incident;
use testbed_units::{Bytes, Moment};

use super::emulation::Emulation;
use super::probes::flows;
use super::run::{CurrentRun, Sampler};
use crate::recording::{Sample, SeenFlow, Snapshot};

/// A watcher asks more often than this, however large the lab is.
const LONGEST_WATCHING_PERIOD: Duration = Duration::from_secs(3);
const KEPT_FOR: Duration = Duration::from_secs(5);

/// What happened between two snapshots, whoever asked for them.
struct News {
    until: Moment,
    /// The numbers of hosts and switches hold only for this revision of the lab.
    revision: u64,
    flows: Vec<SeenFlow>,
    placements: Vec<Placement>,
    /// Whether the watcher that got this has come back for more.
    is_followed: bool,
}

#[derive(Default)]
pub struct Snapshots {
    recent: VecDeque<News>,
}

impl Snapshots {
    pub fn take(
        &mut self,
        emulation: &Arc<Emulation>,
        run: &CurrentRun,
        since: Option<Moment>,
    ) -> Result<Snapshot> {
        let job_started = run.started();
        let phases = run.phases();
        // Workers go when their job is done.
        let sampler =
            Sampler::new(emulation, &run.workers()).or_else(|_| Sampler::new(emulation, &[]))?;
        let mut placements = emulation.control_plane.take_recent_placements()?;
        let sample = sampler.sample()?;
        // The controller has kept its first decisions, however long nobody has watched.
        placements.retain(|placement| sample.at.since(placement.decided) < KEPT_FOR);
        for news in &mut self.recent {
            news.is_followed |= Some(news.until) == since;
        }
        self.add(News {
            until: sample.at,
            revision: emulation.revision,
            flows: flows::busiest(&emulation.network)?,
            placements,
            is_followed: false,
        });

        let since = since.unwrap_or(Moment::ORIGIN);
        let unseen: Vec<&News> = self.recent.iter().filter(|it| it.until > since).collect();
        let placements = unseen.iter().flat_map(|news| &news.placements);
        let mut failures_by_hand = Vec::new();
        for entry in emulation.journal.entries() {
            let is_new = since < entry.from && entry.from <= sample.at;
            if is_new && matches!(entry.incident, Incident::FailedByHand(_)) {
                failures_by_hand.push(entry.incident.in_words(&emulation.lab));
            }
        }
        Ok(Snapshot {
            partition: emulation.network.partition(),
            failures_by_hand,
            revision: emulation.revision,
            links: links_in_kernel(emulation, &sample),
            sample,
            lab_started: emulation.started,
            job_started,
            phases,
            flows: summed_flows(&unseen),
            placements: placements.cloned().collect(),
        })
    }

    /// Whether somebody is watching who has yet to hear of the time up to `moment`.
    pub fn is_awaited(&self, moment: Moment) -> bool {
        let is_recent = |news: &News| Moment::now().since(news.until) < LONGEST_WATCHING_PERIOD;
        let mut all = self.recent.iter();
        all.any(|news| !news.is_followed && news.until < moment && is_recent(news))
    }

    fn add(&mut self, news: News) {
        self.recent.retain(|older| {
            older.revision == news.revision && news.until.since(older.until) < KEPT_FOR
        });
        self.recent.push_back(news);
    }
}

/// One entry for each pair of hosts and path, the busiest first.
fn summed_flows(news: &[&News]) -> Vec<SeenFlow> {
    let mut sums: BTreeMap<_, Bytes> = BTreeMap::new();
    for flow in news.iter().flat_map(|news| &news.flows) {
        *sums.entry(&flow.legs).or_default() += flow.bytes;
    }
    let mut flows = Vec::new();
    for (legs, bytes) in sums {
        let legs = legs.clone();
        flows.push(SeenFlow { legs, bytes });
    }
    flows.sort_by_key(|flow| Reverse(flow.bytes));
    flows
}

/// The view shows the links as the kernel has them, since a program may have changed them.
fn links_in_kernel(emulation: &Emulation, sample: &Sample) -> Vec<Link> {
    let mut links = emulation.network.links();
    for (link, wires) in links.iter_mut().zip(sample.wires.chunks(2)) {
        if link.is_up() {
            link.shapes[0].rate = wires[0].rate;
            link.shapes[1].rate = wires[1].rate;
            link.enabled = !wires[0].is_cut;
        }
    }
    links
}
