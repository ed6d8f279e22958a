//! What the page draws. Times and rates are emulated.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Serialize, Serializer};
use testbed_labfile::{Lab, Link, Node};
use testbed_results::drawing::{self, LOAD_COLOURS, Layout, Rectangle, Room};
use testbed_results::fidelity::Fidelity;
use testbed_units::{Bytes, HostId, QueueId, Rate};
use testbed_workloads::job::TaskKind;
use testbed_workloads::work_log::Phase;

/// A frame lists at most this many transfers, and at most this many decisions.
pub(super) const MOST_LISTED: usize = 40;
pub(super) const MOST_DECISIONS: usize = 200;

/// The network as it was at the start. Frames say how its links have changed since.
#[derive(Clone, Serialize)]
pub(super) struct Scene {
    title: String,
    nodes: Vec<SceneNode>,
    /// See [`Layout::has_rows`].
    has_rows: bool,
    links: Vec<SceneLink>,
    disks: Vec<String>,
    colours: [(&'static str, &'static str); 6],
}

#[derive(Clone, Serialize)]
struct SceneNode {
    name: String,
    is_host: bool,
    is_router: bool,
    shows_name: bool,
    #[serde(flatten)]
    area: Rectangle,
}

#[derive(Clone, Serialize)]
struct SceneLink {
    /// The positions of the link's two ends in the scene's list of nodes.
    ends: [usize; 2],
    /// See [`Layout::bends`].
    bend: f64,
    settings: LinkSettings,
}

impl Scene {
    pub fn of(lab: &Lab, title: String) -> Self {
        let layout = Layout::of(lab, Room::ForNodes);
        let numbers: HashMap<_, _> = lab.nodes().zip(0..).collect();
        let node = |node| SceneNode {
            name: lab.name_of(node).into(),
            is_host: matches!(node, Node::Host(_)),
            is_router: matches!(node, Node::Host(host) if lab.hosts[host.0].is_router),
            shows_name: drawing::shows_name(lab, node),
            area: layout.boxes[&node],
        };
        let link = |(link, &bend): (&Link, &f64)| SceneLink {
            ends: link.ends.map(|end| numbers[&end]),
            bend,
            settings: LinkSettings::of(link),
        };
        Self {
            title,
            nodes: lab.nodes().map(node).collect(),
            has_rows: layout.has_rows,
            links: lab.links.iter().zip(&layout.bends).map(link).collect(),
            disks: lab.disks.iter().map(|disk| disk.name.clone()).collect(),
            colours: LOAD_COLOURS,
        }
    }
}

/// What a link is set to. The arrays have an entry for what each end sends.
#[derive(Clone, Serialize)]
pub(super) struct LinkSettings {
    is_up: bool,
    summary: String,
    bits_per_second: [Option<u64>; 2],
    queues: [Option<Bytes>; 2],
}

impl LinkSettings {
    fn of(link: &Link) -> Self {
        Self {
            is_up: link.is_up(),
            summary: link.summary(),
            bits_per_second: link
                .shapes
                .map(|shape| shape.rate.map(Rate::bits_per_second)),
            queues: [0, 1].map(|end| link.queue(end)),
        }
    }
}

/// The settings of those links that are no longer as they were in the scene, by their positions.
pub(super) fn changed_links(in_scene: &[Link], now: &[Link]) -> BTreeMap<usize, LinkSettings> {
    let mut changed = BTreeMap::new();
    for (index, (first, link)) in in_scene.iter().zip(now).enumerate() {
        if first != link {
            changed.insert(index, LinkSettings::of(link));
        }
    }
    changed
}

/// What has failed at the time of a frame. Nodes are given by their names.
#[derive(Clone, Default, Serialize)]
pub(super) struct Outages {
    down: BTreeSet<String>,
    /// The group of each host that is in a partition, counted from 1.
    groups: BTreeMap<String, usize>,
}

impl Outages {
    pub fn of(lab: &Lab, links: &[Link], partition: &[Vec<HostId>]) -> Self {
        let mut outages = Self::default();
        let name_of = |host: &HostId| lab.hosts[host.0].name.clone();
        for link in links {
            for (node, is_stopped) in link.ends.into_iter().zip(link.stopped) {
                if is_stopped {
                    outages.down.insert(lab.name_of(node).into());
                }
            }
        }
        for (number, group) in (1..).zip(partition) {
            let members = group.iter().map(|host| (name_of(host), number));
            outages.groups.extend(members);
        }
        outages
    }
}

/// One direction of a link during one frame.
#[derive(Clone, Copy)]
pub(super) struct WireLoad {
    /// The share of its rate, if it has one.
    pub used: Option<f64>,
    pub bits_per_second: u64,
    pub queued: Bytes,
    pub new_drops: u64,
    /// As `status` counts them. In a replay, they count from the start of the run.
    pub all_drops: u64,
}

/// There are many of these, so the page gets each as an array, without keys.
impl Serialize for WireLoad {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let array = (
            self.used.map(percent),
            self.bits_per_second,
            self.queued,
            self.new_drops,
            self.all_drops,
        );
        array.serialize(serializer)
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
    /// The switches and routers on the way. It is empty where that is not known.
    pub via: Vec<String>,
    /// The positions of the path's links in the scene. Runs of release 0.1 have none.
    pub links: Vec<usize>,
    pub remark: String,
}

/// What the lab is doing at one moment.
#[derive(Clone, Default, Serialize)]
pub(super) struct Frame {
    pub seconds: f64,
    /// Each link has two wires.
    pub wires: Vec<WireLoad>,
    pub queues: Vec<QueueLoad>,
    pub changed_links: BTreeMap<usize, LinkSettings>,
    pub disks: Vec<DiskLoad>,
    pub phases: Vec<(String, usize)>,
    pub transfers: Vec<ListedFlow>,
    pub transfer_count: usize,
    pub decisions: Vec<ListedFlow>,
    /// What disturbed a saved run at this moment, in words.
    pub disturbances: Vec<String>,
    /// The lab's events since the last frame, in words.
    pub events: Vec<String>,
    pub outages: Outages,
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
