//! The entries of `events:`.

use serde::Serialize;

use super::links::ShapeSettings;
use super::values::{self, List, Text};
use crate::{DiskChange, Event, EventAction, Lab, LinkChange, LinkId};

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
    }
}

fn link_action(lab: &Lab, link: LinkId, change: LinkChange) -> Action<'_> {
    // No event stops a switch. Only the command `switch` does.
    let LinkChange {
        shapes,
        up,
        stopped: _,
    } = change;
    Action::Link {
        link: values::node_names(lab, lab.links[link.0].ends),
        state: up.map(|up| if up { "up" } else { "down" }),
        settings: Box::new(ShapeSettings::of_changes(shapes)),
    }
}
