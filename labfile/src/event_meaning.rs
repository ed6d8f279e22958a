//! What an event does to a lab's links, and how it is put into words.

use std::borrow::Cow;

use testbed_units::HostId;

use crate::{EventAction, Lab, LinkChange, LinkId};

impl EventAction {
    pub fn link_changes<Time>(&self, lab: &Lab<Time>) -> Cow<'_, [(LinkId, LinkChange)]> {
        match self {
            Self::Link(changes) => changes.into(),
            Self::Failure(failure) => failure.link_changes(lab).into(),
            Self::Disk(..) | Self::Traffic { .. } | Self::Command(..) => Cow::default(),
        }
    }

    /// A few words, for a plot's legend.
    pub fn in_words<Time>(&self, lab: &Lab<Time>) -> String {
        let name_of = |host: &HostId| &lab.hosts[host.0].name;
        match self {
            Self::Link(changes) => {
                let Some(&(link, change)) = changes.first() else {
                    return "no link changes".into();
                };
                let verb = match change.up {
                    Some(true) => "comes up",
                    Some(false) => "goes down",
                    None => "changes",
                };
                match changes.len() - 1 {
                    0 => format!("{} {verb}", lab.link_name(link)),
                    more => format!("{} {verb}, with {more} more", lab.link_name(link)),
                }
            }
            Self::Disk(disk, _) => format!("the disk {} changes", lab.disks[disk.0].name),
            Self::Traffic { from, to, .. } => {
                format!("traffic starts from {} to {}", name_of(from), name_of(to))
            }
            Self::Command(host, _) => format!("a command starts on {}", name_of(host)),
            Self::Failure(failure) => failure.in_words(lab),
        }
    }
}
