//! `link`, `switch` and `disk`: changes to a lab that is up.

use anyhow::Result;
use serde_json::json;
use testbed_labfile::{BadInput, DiskChange, LinkChange, LinkId, Node, values};
use testbed_runtime::client::Client;
use testbed_units::Rate;

use super::Exit;
use super::arguments::live::{DiskCommand, LinkCommand, LinkVerb, SwitchVerb};
use super::output::Format;

fn change_from(command: &LinkCommand) -> Result<LinkChange, BadInput> {
    let LinkCommand {
        rate,
        delay,
        jitter,
        loss,
        queue,
        ..
    } = command;
    let mut change = LinkChange::default();
    for (key, text) in values::SHAPE_KEYS
        .into_iter()
        .zip([rate, delay, jitter, loss, queue])
    {
        let Some(text) = text else { continue };
        // A bare number before the comma is a decimal comma, and is refused as one.
        let both = text
            .split_once(',')
            .filter(|(first, _)| *first == "0" || first.parse::<f64>().is_err());
        let (there, back) = both.unwrap_or((text, text));
        for (shape, text) in change.shapes.iter_mut().zip([there, back]) {
            values::set_shape(shape, key, text.trim())
                .map_err(|why| BadInput(format!("--{key}: {why}")))?;
        }
    }
    match command.verb {
        LinkVerb::Set if change == LinkChange::default() => Err(BadInput(
            "say what to set: --rate, --delay, --jitter, --loss or --queue".into(),
        )),
        LinkVerb::Set => Ok(change),
        verb => Ok(LinkChange {
            up: Some(verb == LinkVerb::Up),
            ..change
        }),
    }
}

pub(super) fn link(client: &Client, command: &LinkCommand, format: Format) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let changes = lab.changes_between(
        lab.node(&command.a)?,
        lab.node(&command.b)?,
        change_from(command)?,
    )?;
    change_links(client, changes, format)
}

/// A stopped switch keeps its rules, but all of its links are down.
pub(super) fn switch(
    client: &Client,
    name: &str,
    verb: SwitchVerb,
    format: Format,
) -> Result<Exit> {
    let lab = client.describe()?.lab;
    let change = |(id, end): (LinkId, usize)| {
        let mut change = LinkChange::default();
        change.stopped[end] = Some(verb == SwitchVerb::Stop);
        (id, change)
    };
    change_links(
        client,
        lab.links_of(Node::Switch(lab.switch(name)?))
            .map(change)
            .collect(),
        format,
    )
}

fn change_links(
    client: &Client,
    changes: Vec<(LinkId, LinkChange)>,
    format: Format,
) -> Result<Exit> {
    client.change_links(changes.clone())?;
    let lab = client.describe()?.lab;
    let names: Vec<_> = changes.iter().map(|&(id, _)| lab.link_name(id)).collect();
    format.print(&json!({"changed": names}), || {
        let line = |(name, &(id, _)): (&String, &(LinkId, _))| {
            let link = &lab.links[id.0];
            format!(
                "{name} is {}: {}\n",
                if link.is_up() { "up" } else { "down" },
                link.summary()
            )
        };
        names.iter().zip(&changes).map(line).collect()
    })
}

pub(super) fn disk(client: &Client, command: &DiskCommand, format: Format) -> Result<Exit> {
    let id = client.describe()?.lab.disk(&command.disk)?;
    client.change_disk(
        id,
        DiskChange {
            read: command.read,
            write: command.write,
        },
    )?;
    let disk = client.describe()?.lab.disks.swap_remove(id.0);
    format.print(&json!({"changed": [&disk.name]}), || {
        let [read, write] = [disk.performance.read, disk.performance.write]
            .map(|rate| rate.map_or("without limit".into(), Rate::in_bytes));
        format!("the disk {} reads {read} and writes {write}", disk.name)
    })
}
