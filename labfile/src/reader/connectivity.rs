//! The check that a lab's links connect every pair of hosts.
//!
//! A host is reached by name through its first link or directly, and only a router forwards. So two
//! hosts need either a link between them, or first links that switches and routers connect.

use std::collections::HashSet;

use testbed_units::HostId;

use crate::{Lab, Node, limits};

/// What is wrong with the links, and the node that is to blame.
pub(super) struct Fault {
    pub node: Node,
    pub why: String,
}

pub(super) fn check(lab: &Lab) -> Result<(), Fault> {
    check_links_between_switches(lab)?;
    let paths = Paths::of(lab);
    for later in lab.host_ids() {
        for earlier in (0..later.0).map(HostId) {
            if !paths.connect(earlier, later) {
                return Err(paths.explain_gap(lab, earlier, later));
            }
        }
    }
    Ok(())
}

/// The ends of every link, once from each side.
fn both_ways(lab: &Lab) -> impl Iterator<Item = [Node; 2]> {
    let ends = lab.links.iter().map(|link| link.ends);
    ends.flat_map(|[a, b]| [[a, b], [b, a]])
}

fn check_links_between_switches(lab: &Lab) -> Result<(), Fault> {
    let mut counts = vec![0; lab.switches.len()];
    for ends in both_ways(lab) {
        let [node @ Node::Switch(switch), Node::Switch(_)] = ends else {
            continue;
        };
        counts[switch.0] += 1;
        if counts[switch.0] > limits::PARALLEL_PATHS {
            let why = format!(
                "{} is over the limit of {} links to other switches",
                lab.name_of(node),
                limits::PARALLEL_PATHS
            );
            return Err(Fault { node, why });
        }
    }
    Ok(())
}

/// Where the links of each host lead.
struct Paths {
    /// For each host, the far end of its first link.
    first_peers: Vec<Option<Node>>,
    /// For each host, the group of links that its first link is connected to.
    groups: Vec<Option<usize>>,
    /// The pairs of hosts that have a link between them, in both orders.
    direct: HashSet<[HostId; 2]>,
}

impl Paths {
    fn of(lab: &Lab) -> Self {
        let link_groups = lab.group_links(|node| match node {
            Node::Host(host) => lab.hosts[host.0].is_router,
            Node::Switch(_) => true,
        });
        let mut first_peers = vec![None; lab.hosts.len()];
        let mut groups = vec![None; lab.hosts.len()];
        let mut direct = HashSet::new();
        for (wire, [near, far]) in both_ways(lab).enumerate() {
            let Node::Host(host) = near else {
                continue;
            };
            first_peers[host.0].get_or_insert(far);
            groups[host.0].get_or_insert(link_groups[wire / 2]);
            if let Node::Host(other) = far {
                direct.insert([host, other]);
            }
        }
        Self {
            first_peers,
            groups,
            direct,
        }
    }

    fn connect(&self, a: HostId, b: HostId) -> bool {
        let share_a_group = self.groups[a.0].is_some() && self.groups[a.0] == self.groups[b.0];
        share_a_group || self.direct.contains(&[a, b])
    }

    /// Blames `b`, unless `a` has no link at all.
    fn explain_gap(&self, lab: &Lab, a: HostId, b: HostId) -> Fault {
        let name_a = &lab.hosts[a.0].name;
        let name_b = &lab.hosts[b.0].name;
        let peer_a = self.first_peers[a.0];
        let peer_b = self.first_peers[b.0];
        let hint = match (peer_a, peer_b) {
            (None, _) => format!("{name_a} has no link"),
            (_, None) => format!("{name_b} has no link"),
            (Some(Node::Switch(switch_a)), Some(Node::Switch(switch_b))) => format!(
                "link {} to {}, directly or through other switches or a host with `router: true`",
                lab.switches[switch_a.0].name, lab.switches[switch_b.0].name
            ),
            _ => "hosts do not forward, so let the first link of each lead to a switch, \
                  or to a host with `router: true`"
                .into(),
        };
        let blamed = if peer_a.is_none() { a } else { b };
        Fault {
            node: Node::Host(blamed),
            why: format!("there is no path between {name_a} and {name_b}; {hint}"),
        }
    }
}
