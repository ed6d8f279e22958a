//! What the page draws. Times and rates are emulated.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use testbed_labfile::{Lab, Link, Node, tiers};
use testbed_results::drawing::{self, LOAD_COLOURS};
use testbed_results::fidelity::Fidelity;
use testbed_units::{Bytes, QueueId};
use testbed_workloads::job::TaskKind;
use testbed_workloads::work_log::Phase;

/// A frame lists at most this many transfers, and at most this many decisions.
pub(super) const MOST_LISTED: usize = 40;

/// The network, as it stays from one frame to the next.
#[derive(Clone, Serialize)]
pub(super) struct Scene {
    title: String,
    nodes: Vec<SceneNode>,
    links: Vec<SceneLink>,
    disks: Vec<String>,
    colours: [(&'static str, &'static str); 6],
}

#[derive(Clone, Serialize)]
struct SceneNode {
    name: String,
    is_host: bool,
    x: f64,
    tier: usize,
}

#[derive(Clone, Serialize)]
struct SceneLink {
    /// The positions of the link's two ends in the scene's list of nodes.
    ends: [usize; 2],
    summary: String,
    queues: [Option<Bytes>; 2],
}

impl Scene {
    pub fn of(lab: &Lab, title: String) -> Self {
        let tiers = tiers::arrange(lab);
        let x_positions = drawing::spread(lab, &tiers);
        let heights = tiers::heights(&tiers);
        let numbers: HashMap<_, _> = lab.nodes().zip(0..).collect();
        let node = |node| SceneNode {
            name: lab.name_of(node).into(),
            is_host: matches!(node, Node::Host(_)),
            x: x_positions[&node],
            tier: heights[&node],
        };
        let link = |link: &Link| SceneLink {
            ends: link.ends.map(|end| numbers[&end]),
            summary: link.summary(),
            queues: [0, 1].map(|end| link.queue(end)),
        };
        Self {
            title,
            nodes: lab.nodes().map(node).collect(),
            links: lab.links.iter().map(link).collect(),
            disks: lab.disks.iter().map(|disk| disk.name.clone()).collect(),
            colours: LOAD_COLOURS,
        }
    }
}

/// The per cent of a wire's rate that is used, its bits a second, its queued bytes and its drops.
/// There are many of these, so the page gets each as an array, without keys.
#[derive(Clone, Serialize)]
pub(super) struct WireLoad(Option<u8>, u64, u64, u64);

impl WireLoad {
    pub fn new(
        used: Option<f64>,
        sent: Bytes,
        seconds: f64,
        queued: Option<Bytes>,
        drops: Option<u64>,
    ) -> Self {
        Self(
            used.map(percent),
            bits_per_second(sent, seconds),
            queued.unwrap_or_default().0,
            drops.unwrap_or(0),
        )
    }
}

/// One priority queue that is not idle.
#[derive(Clone, Serialize)]
pub(super) struct QueueLoad {
    /// The position of its wire in [`Frame::wires`].
    pub wire: usize,
    pub queue: QueueId,
    pub bits_per_second: u64,
    pub queued: Bytes,
    pub drops: u64,
}

/// The per cent of a disk's time that is used, then the bytes a second that it read and wrote.
#[derive(Clone, Serialize)]
pub(super) struct DiskLoad(Option<u8>, [u64; 2]);

impl DiskLoad {
    pub fn new(used: Option<f64>, moved: [Bytes; 2], seconds: f64) -> Self {
        Self(
            used.map(percent),
            moved.map(|bytes| (bytes.0 as f64 / seconds) as u64),
        )
    }
}

pub(super) fn bits_per_second(bytes: Bytes, seconds: f64) -> u64 {
    (bytes.0 as f64 * 8.0 / seconds) as u64
}

fn percent(share: f64) -> u8 {
    (share * 100.0).round().min(100.0) as u8
}

/// A transfer, or the controller's decision about one.
#[derive(Clone, Serialize)]
pub(super) struct ListedFlow {
    pub from: String,
    pub to: String,
    /// The path. It is empty where it is not known.
    pub switches: Vec<String>,
    pub remark: String,
}

/// What the lab is doing at one moment.
#[derive(Clone, Default, Serialize)]
pub(super) struct Frame {
    pub seconds: f64,
    /// Each link has two wires.
    pub wires: Vec<WireLoad>,
    pub queues: Vec<QueueLoad>,
    pub links_down: Vec<usize>,
    pub disks: Vec<DiskLoad>,
    pub phases: Vec<(String, usize)>,
    pub transfers: Vec<ListedFlow>,
    pub transfer_count: usize,
    pub decisions: Vec<ListedFlow>,
    pub is_trusted: bool,
    pub fidelity: String,
}

/// What a decision is listed with.
pub(super) fn remark_on_decision(reason: &str, queue: Option<QueueId>) -> String {
    match queue {
        Some(QueueId(number)) => format!("{reason}; queue {number}"),
        None => reason.into(),
    }
}

/// Half of all decisions are about the way back of a connection, which carries next to nothing.
pub(super) fn is_worth_showing(reason: &str) -> bool {
    reason != testbed_controller::policy::ACKNOWLEDGEMENTS
}

pub(super) fn links_down(links: &[Link]) -> Vec<usize> {
    (0..links.len())
        .filter(|&index| !links[index].is_up())
        .collect()
}

/// How many tasks are in each phase, in the order in which a job goes through them.
pub(super) fn count_phases(
    tasks: impl IntoIterator<Item = (TaskKind, Phase)>,
) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    for kind_and_phase in tasks {
        *counts.entry(kind_and_phase).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .map(|((kind, phase), count)| (format!("{kind:?}: {phase:?}").to_lowercase(), count))
        .collect()
}

/// Returns `if_trusted`, or else `if_untrusted` with the first piece of evidence.
pub(super) fn verdict_in_words(
    fidelity: &Fidelity,
    if_trusted: &str,
    if_untrusted: &str,
) -> String {
    if fidelity.is_trusted() {
        return if_trusted.into();
    }
    match fidelity.evidence.first() {
        Some(evidence) => format!("{if_untrusted}: {}", evidence.text),
        None => if_untrusted.into(),
    }
}
