//! `link`, `switch` and `disk`: changes to a lab that is up. Rates and times are real ones.

use anyhow::Result;
use serde::Serialize;
use testbed_labfile::{BadInput, DiskChange, Failure, LinkChange, LinkId, values};
use testbed_runtime::client::Client;
use testbed_units::Rate;

use super::arguments::live::{
    DiskCommand, LinkCommand, LinkVerb, ShapeFlags, SwitchCommand, SwitchVerb,
};
use super::exit::Exit;
use super::output::Format;

#[derive(Serialize)]
pub(super) struct ChangeJson {
    /// The names of the links, of the disk or of the hosts.
    pub changed: Vec<String>,
}

pub(super) fn link(command: &LinkCommand, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let lab = client.describe()?.lab;
    let a = lab.node(&command.a)?;
    let b = lab.node(&command.b)?;
    let changes = lab.changes_between(a, b, parse_change(command)?)?;
    client.change_links(changes.clone())?;
    print_links(&client, &changes, format)
}

pub(super) fn parse_shapes(flags: &ShapeFlags) -> Result<LinkChange, BadInput> {
    let flags = [
        ("rate", &flags.rate),
        ("delay", &flags.delay),
        ("jitter", &flags.jitter),
        ("loss", &flags.loss),
        ("queue", &flags.queue),
        ("aqm", &flags.aqm),
        ("ecn", &flags.ecn),
    ];
    let mut change = LinkChange::default();
    for (key, text) in flags {
        let Some(text) = text else { continue };
        for (shape, value) in change.shapes.iter_mut().zip(there_and_back(text)) {
            values::set_shape(shape, key, value.trim())
                .map_err(|why| BadInput(format!("--{key}: {why}")))?;
        }
    }
    Ok(change)
}

fn parse_change(command: &LinkCommand) -> Result<LinkChange, BadInput> {
    let mut change = parse_shapes(&command.shape)?;
    match command.verb {
        LinkVerb::Up => change.up = Some(true),
        LinkVerb::Down => change.up = Some(false),
        LinkVerb::Set if change == LinkChange::default() => {
            return Err(BadInput(
                "say what to set: --rate, --delay, --jitter, --loss, --queue, --aqm or --ecn"
                    .into(),
            ));
        }
        LinkVerb::Set => {}
    }
    Ok(change)
}

/// `20Mbit,5Mbit` has a value for each direction, and `20Mbit` one for both.
fn there_and_back(text: &str) -> [&str; 2] {
    match text.split_once(',') {
        // A bare number before the comma is a decimal comma, and is later refused as one.
        Some((there, back)) if there == "0" || there.parse::<f64>().is_err() => [there, back],
        _ => [text, text],
    }
}

/// A stopped switch keeps its rules, but all of its links are down.
pub(super) fn switch(command: &SwitchCommand, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let lab = client.describe()?.lab;
    let failure = Failure::Switch {
        switch: lab.switch(&command.switch)?,
        is_up: command.verb == SwitchVerb::Start,
    };
    let changes = failure.link_changes(&lab);
    client.fail(failure)?;
    print_links(&client, &changes, format)
}

fn print_links(client: &Client, changes: &[(LinkId, LinkChange)], format: Format) -> Result<Exit> {
    let (description, counters) = client.describe_with_counters()?;
    let lab = description.lab;
    let mut changed = Vec::new();
    let mut text = String::new();
    for &(id, _) in changes {
        let name = lab.link_name(id);
        let link = &lab.links[id.0];
        let state = match (link.is_up(), counters.links[id.0][0].is_cut) {
            (true, false) => "up",
            (true, true) => "down, since a program has taken one of its ends down",
            (false, _) => "down",
        };
        text += &format!("{name} is {state}: {}\n", link.summary());
        changed.push(name);
    }
    format.print(&ChangeJson { changed }, &text)?;
    Ok(Exit::DONE)
}

pub(super) fn disk(command: &DiskCommand, format: Format) -> Result<Exit> {
    let client = command.target.find()?;
    let id = client.describe()?.lab.disk(&command.disk)?;
    let change = DiskChange {
        read: command.read,
        write: command.write,
    };
    client.change_disk(id, change)?;

    let disk = client.describe()?.lab.disks.swap_remove(id.0);
    let limit = |rate: Option<Rate>| rate.map_or("without limit".into(), Rate::format_as_bytes);
    let text = format!(
        "the disk {} reads {} and writes {}",
        disk.name,
        limit(disk.performance.read),
        limit(disk.performance.write)
    );
    let changed = vec![disk.name];
    format.print(&ChangeJson { changed }, &text)?;
    Ok(Exit::DONE)
}
