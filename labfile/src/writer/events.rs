//! The entries of `events:`.

use serde::Serialize;

use super::links::ShapeSettings;
use super::values::{self, List, Text};
use crate::{DiskChange, Event, EventAction, Failure, Lab, LinkChange, LinkId};

#[derive(Serialize)]
pub(super) struct EventEntry<'a> {
    at: String,
    #[serde(flatten)]
    action: Action<'a>,
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
enum Action<'a> {
    Link {
        link: List<Text<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<&'static str>,
        #[serde(flatten)]
        settings: Box<ShapeSettings>,
    },
    Disk {
        disk: Text<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        read: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        write: Option<String>,
    },
    Traffic {
        traffic: List<Text<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rate: Option<String>,
        #[serde(rename = "for")]
        lasting: String,
    },
    Command {
        host: Text<'a>,
        command: Text<'a>,
    },
    Service {
        service: Text<'a>,
        host: List<Text<'a>>,
        state: &'static str,
    },
    Hosts {
        host: List<Text<'a>>,
        state: &'static str,
    },
    Switch {
        switch: Text<'a>,
        state: &'static str,
    },
    Partition {
        partition: Vec<List<Text<'a>>>,
    },
    Healing {
        partition: &'static str,
    },
}

impl<'a> EventEntry<'a> {
    /// An event that changes the links of several pairs of nodes takes one entry for each pair.
    pub fn all_of(lab: &'a Lab, event: &'a Event) -> Vec<Self> {
        let Event { at, action } = event;
        let mut actions = actions_of(lab, action);
        // One entry covers all parallel links.
        actions.dedup();
        actions
            .into_iter()
            .map(|action| Self {
                at: values::time(*at),
                action,
            })
            .collect()
    }
}

fn actions_of<'a>(lab: &'a Lab, action: &'a EventAction) -> Vec<Action<'a>> {
    match action {
        EventAction::Link(changes) => changes
            .iter()
            .map(|&(link, change)| link_action(lab, link, change))
            .collect(),
        EventAction::Disk(disk, DiskChange { read, write }) => vec![Action::Disk {
            disk: values::text(&lab.disks[disk.0].name),
            read: read.map(values::byte_rate),
            write: write.map(values::byte_rate),
        }],
        EventAction::Traffic {
            from,
            to,
            rate,
            lasting,
        } => vec![Action::Traffic {
            traffic: values::host_names(lab, &[*from, *to]),
            rate: rate.map(values::bit_rate),
            lasting: values::time(*lasting),
        }],
        EventAction::Command(host, command) => vec![Action::Command {
            host: values::host_name(lab, *host),
            command: values::text(command),
        }],
        EventAction::Failure(failure) => vec![failure_action(lab, failure)],
    }
}

fn state_name(is_up: bool) -> &'static str {
    if is_up { "up" } else { "down" }
}

fn failure_action<'a>(lab: &'a Lab, failure: &'a Failure) -> Action<'a> {
    match failure {
        Failure::Service { name, hosts, mode } => Action::Service {
            service: values::text(name),
            host: values::host_names(lab, hosts),
            state: mode.name(),
        },
        Failure::Hosts { hosts, is_up } => Action::Hosts {
            host: values::host_names(lab, hosts),
            state: state_name(*is_up),
        },
        Failure::Switch { switch, is_up } => Action::Switch {
            switch: values::text(&lab.switches[switch.0].name),
            state: state_name(*is_up),
        },
        Failure::Partition(groups) if groups.is_empty() => Action::Healing { partition: "none" },
        Failure::Partition(groups) => Action::Partition {
            partition: Vec::from_iter(groups.iter().map(|it| values::host_names(lab, it))),
        },
    }
}

fn link_action(lab: &Lab, link: LinkId, change: LinkChange) -> Action<'_> {
    // Only the failure of a node stops the end of a link.
    let LinkChange {
        shapes,
        up,
        stopped: _,
    } = change;
    Action::Link {
        link: values::node_names(lab, lab.links[link.0].ends),
        state: up.map(state_name),
        settings: Box::new(ShapeSettings::of_changes(shapes)),
    }
}
