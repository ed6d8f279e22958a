//! `add` and `remove`: changes to what a running lab is made of.

use anyhow::{Context, Result, bail};
use serde::Serialize;
use testbed_labfile::edit::{Edit, End, NewEnd, NewHost};
use testbed_labfile::{BadInput, Control, LinkChange, RealLab};

use super::arguments::live::{Add, Part, Remove};
use super::changes::parse_shapes;
use super::exit::Exit;
use super::output::Format;

#[derive(Serialize)]
struct AddJson {
    /// The names of the node and of the link.
    added: Vec<String>,
}

#[derive(Serialize)]
struct RemoveJson {
    removed: Vec<String>,
}

pub(super) fn add(command: &Add, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let last = client.edit(additions(command)?)?;

    let name = &command.name;
    let mut added = Vec::new();
    let mut text = String::new();
    match command.part {
        Part::Host => {
            let address = last.host_address.context("the lab has no host")?;
            text += &format!("added the host {name} at {address}\n");
        }
        Part::Switch => text += &format!("added the switch {name}\n"),
        Part::Link => {}
    }
    if command.part != Part::Link {
        added.push(name.clone());
    }
    if let Some(link) = last.link.filter(|_| command.other.is_some()) {
        let [near, far] = link.devices;
        text += &format!("added the link {near}<->{far}: {}\n", link.summary);
        added.push(link.name);
    }
    format.print(&AddJson { added }, &text)?;
    Ok(Exit::DONE)
}

fn additions(command: &Add) -> Result<Vec<Edit>, BadInput> {
    let shapes = parse_shapes(&command.shape)?;
    let is_linked = command.other.is_some();
    let misfits = [
        (
            command.ip.is_some() && command.part != Part::Host,
            "--ip is for a new host",
        ),
        (
            command.mac.is_some() && (command.part != Part::Host || !is_linked),
            "--mac is for a new host with a link",
        ),
        (
            command.dpid.is_some() && command.part != Part::Switch,
            "--dpid is for a new switch",
        ),
        (
            !is_linked && (command.part == Part::Link || shapes != LinkChange::default()),
            "name the other end of the link too",
        ),
    ];
    if let Some((_, why)) = misfits.iter().find(|(applies, _)| *applies) {
        return Err(BadInput((*why).into()));
    }

    let name = command.name.clone();
    let mut edits = Vec::new();
    match command.part {
        Part::Host => edits.push(Edit::AddHost(NewHost {
            name,
            ip: command.ip.clone(),
            ..NewHost::default()
        })),
        Part::Switch => edits.push(Edit::AddSwitch {
            name,
            dpid: command.dpid,
            control: Control::Routing,
        }),
        Part::Link => {}
    }
    if let Some(other) = &command.other {
        let near = NewEnd {
            node: command.name.clone(),
            mac: command.mac.clone(),
            ..NewEnd::default()
        };
        let far = NewEnd {
            node: other.clone(),
            ..NewEnd::default()
        };
        edits.push(Edit::AddLink {
            ends: [near, far],
            shapes: Box::new(shapes),
        });
    }
    Ok(edits)
}

pub(super) fn remove(command: &Remove, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let lab = client.describe()?.lab;
    let (edits, removed) = removals(&lab, command)?.into_iter().unzip();
    client.edit(edits)?;
    let data = RemoveJson { removed };
    format.print(&data, &format!("removed {}", data.removed.join(", ")))?;
    Ok(Exit::DONE)
}

/// Each with the name of what it removes.
fn removals(lab: &RealLab, command: &Remove) -> Result<Vec<(Edit, String)>> {
    let node = lab.node(&command.name)?;
    let name = lab.name_of(node);
    let Some(other) = &command.other else {
        return Ok(vec![(Edit::RemoveNode(name.into()), name.into())]);
    };
    let far_node = lab.node(other)?;
    let mut edits = Vec::new();
    for (id, end) in lab.links_of(node) {
        let link = &lab.links[id.0];
        if link.ends[1 - end] == far_node {
            let near_end = End {
                node: name.into(),
                port: link.ports[end],
            };
            edits.push((Edit::RemoveLink(near_end), lab.link_name(id)));
        }
    }
    if edits.is_empty() {
        bail!(BadInput(format!("{name} and {other} have no link")));
    }
    Ok(edits)
}
