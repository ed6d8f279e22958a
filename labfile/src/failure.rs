//! What can fail in a lab and be mended again: services, hosts, switches, and the reach between
//! hosts. An event and a command say it in the same way.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, SwitchId};

use crate::{BadInput, Lab, LinkChange, LinkId, Node, names};

const MOST_NAMED: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    Service {
        name: String,
        hosts: Vec<HostId>,
        mode: ServiceMode,
    },
    /// The hosts crash, or boot again.
    Hosts {
        hosts: Vec<HostId>,
        is_up: bool,
    },
    Switch {
        switch: SwitchId,
        is_up: bool,
    },
    /// No host hears from those of another group. This replaces any earlier partition, so one
    /// without groups heals it.
    Partition(Vec<Vec<HostId>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceMode {
    Running,
    Paused,
    Killed,
}

impl ServiceMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Killed => "killed",
        }
    }
}

impl Failure {
    /// Without `hosts`, this concerns the service wherever it runs.
    pub fn of_service<Time>(
        lab: &Lab<Time>,
        name: &str,
        hosts: Option<Vec<HostId>>,
        mode: ServiceMode,
    ) -> Result<Self, BadInput> {
        let mut services = lab.services.iter();
        let Some(service) = services.find(|it| it.name.eq_ignore_ascii_case(name)) else {
            if lab.services.is_empty() {
                return Err(BadInput("the lab has no services".into()));
            }
            let known = lab.services.iter().map(|it| it.name.as_str());
            return Err(BadInput(names::unknown("service", name, known)));
        };
        let hosts = hosts.unwrap_or_else(|| service.hosts.clone());
        if let Some(&other) = hosts.iter().find(|host| !service.hosts.contains(host)) {
            return Err(BadInput(format!(
                "the service {} runs on {}, and not on {}",
                service.name,
                some_names(lab, &service.hosts),
                lab.hosts[other.0].name
            )));
        }
        let name = service.name.clone();
        Ok(Self::Service { name, hosts, mode })
    }

    pub fn of_partition<Time>(lab: &Lab<Time>, groups: Vec<Vec<HostId>>) -> Result<Self, BadInput> {
        if groups.len() < 2 || groups.iter().any(Vec::is_empty) {
            let why = "a partition has two groups of hosts or more, and none of them is empty";
            return Err(BadInput(why.into()));
        }
        let mut seen = BTreeSet::new();
        if let Some(host) = groups.iter().flatten().find(|&host| !seen.insert(host)) {
            let name = &lab.hosts[host.0].name;
            return Err(BadInput(format!("{name} is in two groups")));
        }
        Ok(Self::Partition(groups))
    }

    /// Every host that it names.
    pub fn hosts(&self) -> Vec<HostId> {
        match self {
            Self::Service { hosts, .. } | Self::Hosts { hosts, .. } => hosts.clone(),
            Self::Switch { .. } => Vec::new(),
            Self::Partition(groups) => groups.concat(),
        }
    }

    /// A host or a switch takes its links with it.
    pub fn link_changes<Time>(&self, lab: &Lab<Time>) -> Vec<(LinkId, LinkChange)> {
        let (nodes, is_up) = match *self {
            Self::Hosts { ref hosts, is_up } => {
                (hosts.iter().copied().map(Node::Host).collect(), is_up)
            }
            Self::Switch { switch, is_up } => (vec![Node::Switch(switch)], is_up),
            Self::Service { .. } | Self::Partition(_) => return Vec::new(),
        };
        let mut changes = Vec::new();
        for (link, end) in nodes.into_iter().flat_map(|node| lab.links_of(node)) {
            let mut change = LinkChange::default();
            change.stopped[end] = Some(!is_up);
            changes.push((link, change));
        }
        changes
    }

    /// Such as `h4 crashes`.
    pub fn in_words<Time>(&self, lab: &Lab<Time>) -> String {
        match self {
            Self::Service { name, hosts, mode } => {
                let verb = match mode {
                    ServiceMode::Running => "runs again",
                    ServiceMode::Paused => "is paused",
                    ServiceMode::Killed => "is killed",
                };
                format!("{name} on {} {verb}", some_names(lab, hosts))
            }
            Self::Hosts { hosts, is_up } => {
                let verb = match (is_up, hosts.len()) {
                    (true, 1) => "boots",
                    (true, _) => "boot",
                    (false, 1) => "crashes",
                    (false, _) => "crash",
                };
                format!("{} {verb}", some_names(lab, hosts))
            }
            Self::Switch { switch, is_up } => {
                let verb = if *is_up { "is back" } else { "fails" };
                format!("{} {verb}", lab.switches[switch.0].name)
            }
            Self::Partition(groups) if groups.is_empty() => "the partition heals".into(),
            Self::Partition(groups) => {
                let groups = Vec::from_iter(groups.iter().map(|group| some_names(lab, group)));
                format!("a partition parts {}", groups.join(" from "))
            }
        }
    }
}

fn some_names<Time>(lab: &Lab<Time>, hosts: &[HostId]) -> String {
    let named = hosts.iter().take(MOST_NAMED);
    let names = Vec::from_iter(named.map(|host| lab.hosts[host.0].name.as_str())).join(", ");
    match hosts.len().saturating_sub(MOST_NAMED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
