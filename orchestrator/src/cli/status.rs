//! `ls` and `status`.

use anyhow::Result;
use serde_json::{Value, json};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{DiskId, LinkId, RealLab, SwitchKind};
use testbed_runtime::client::Client;
use testbed_runtime::protocol::{Counters, Description};
use testbed_runtime::registry::Registry;
use testbed_units::{Rate, SwitchId};

use super::Exit;
use super::lifecycle::inventory;
use super::output::{Format, cell, counted, note, table};

pub(super) fn routing(description: &Description) -> String {
    match description.options.controller {
        Some(address) => format!("controller at {address}"),
        None if description.lab.routing == "none" => "no controller".into(),
        None => format!("{} routing", description.lab.routing),
    }
}

fn overview(description: &Description, pid: i32) -> Value {
    let Description { lab, options, .. } = description;
    json!({
        "name": lab.name,
        "pid": pid,
        "routing": options.controller.is_none().then_some(&lab.routing),
        "controller": options.controller,
        "seed": options.seed,
        "up_seconds": description.age.as_secs_f64(),
        "mechanisms": description.mechanisms,
        "notes": description.notes,
    })
}

pub(super) fn list(format: Format) -> Result<Exit> {
    let ask = |client: Client| match client.describe() {
        Ok(description) => Some((description, client.pid().ok()?)),
        // A lab may go down while it is being listed.
        Err(_) if !client.folder.is_alive().unwrap_or(false) => None,
        Err(why) => {
            note(&format!("{why:#}"));
            None
        }
    };
    let labs: Vec<_> = Registry::open()?
        .labs()?
        .into_iter()
        .filter_map(|folder| ask(Client { folder }))
        .collect();
    let overviews: Vec<_> = labs
        .iter()
        .map(|(description, pid)| overview(description, *pid))
        .collect();
    format.print(&json!({"labs": overviews}), || {
        let row = |(description, pid): &(Description, i32)| {
            let Description { lab, age, .. } = description;
            vec![
                lab.name.clone(),
                pid.to_string(),
                format!("{} s", age.as_secs()),
                routing(description),
                inventory(lab),
            ]
        };
        if labs.is_empty() {
            "no lab is up".into()
        } else {
            table(
                &["lab", ">pid", ">up", "control", "size"],
                labs.iter().map(row),
            )
        }
    })
}

fn directions(lab: &RealLab) -> impl Iterator<Item = (LinkId, usize)> {
    lab.link_ids().flat_map(|id| [(id, 0), (id, 1)])
}

fn users_of(lab: &RealLab, disk: usize) -> Vec<&str> {
    lab.hosts
        .iter()
        .filter(|host| host.disk == Some(DiskId(disk)))
        .map(|host| &*host.name)
        .collect()
}

pub(super) fn show(client: &Client, format: Format) -> Result<Exit> {
    let (description, pid) = (client.describe()?, client.pid()?);
    let (lab, counters): (_, Counters) = (&description.lab, client.counters()?);
    let link = |(id, end): (LinkId, usize)| {
        let (link, counted) = (&lab.links[id.0], counters.links[id.0][end]);
        let shape = link.shapes[end];
        json!({
            "from": lab.name_of(link.ends[end]),
            "to": lab.name_of(link.ends[1 - end]),
            "up": link.is_up(),
            "bits_per_second": shape.rate,
            "delay_seconds": shape.delay.as_secs_f64(),
            "jitter_seconds": shape.jitter.as_secs_f64(),
            "loss": shape.loss,
            "mtu": shape.mtu,
            "queue_bytes": link.queue(end),
            "queued_bytes": counted.queued,
            "sent_bytes": counted.sent,
            "drops": counted.drops,
        })
    };
    let disk = |(index, disk): (usize, &testbed_labfile::Disk)| {
        let [read, write] = [disk.performance.read, disk.performance.write]
            .map(|rate| rate.map(Rate::bytes_per_second));
        json!({"name": disk.name, "read_bytes_per_second": read, "write_bytes_per_second": write, "hosts": users_of(lab, index)})
    };
    let switch = |(index, name)| json!({"name": name, "socket": client.folder.switch_socket(SwitchId(index))});
    let mut data = overview(&description, pid);
    data["hosts"] = lab
        .hosts
        .iter()
        .map(|host| json!({"name": host.name, "ip": host.ip()}))
        .collect();
    data["switches"] = lab.switches.iter().enumerate().map(switch).collect();
    data["links"] = directions(lab).map(link).collect();
    data["disks"] = lab.disks.iter().enumerate().map(disk).collect();
    data["datapath"] = json!({
        "rules": counters.rules,
        "cached_flows": counters.cached_flows,
        "frames_in_userspace": counters.frames_in_userspace,
        "frames_lost": counters.frames_lost,
    });
    format.print(&data, || in_words(&description, pid, &counters))
}

fn in_words(description: &Description, pid: i32, counters: &Counters) -> String {
    let Description {
        lab,
        mechanisms,
        age,
        ..
    } = description;
    let mut text = format!(
        "{}: {}; {}; up {} s; supervisor {pid}\n",
        lab.name,
        inventory(lab),
        routing(description),
        age.as_secs()
    );
    let cache = match (mechanisms.switch, mechanisms.datapath) {
        (_, DatapathKind::Ebpf) => {
            counted(counters.cached_flows.unwrap_or(0), "flow") + " in the eBPF cache"
        }
        (_, DatapathKind::Kernel) => "Open vSwitch in the kernel".into(),
        (SwitchKind::Ovs, _) => "Open vSwitch in userspace".into(),
        (SwitchKind::Builtin, _) => "forwarding in userspace".into(),
    };
    text += &format!(
        "switches: {}, {cache}, {} lost by the emulation\n",
        counted(counters.rules, "rule"),
        counted(counters.frames_lost as usize, "frame")
    );
    text.extend(
        mechanisms
            .delay
            .iter()
            .map(|by| format!("delay and loss: {by}\n")),
    );
    text.extend(
        description
            .notes
            .iter()
            .map(|note| format!("note: {note}\n")),
    );

    let link = |(id, end): (LinkId, usize)| {
        let (link, counted) = (&lab.links[id.0], counters.links[id.0][end]);
        let [from, to] = [end, 1 - end].map(|end| lab.name_of(link.ends[end]).to_owned());
        let state = if link.is_up() { "up" } else { "DOWN" }.into();
        vec![
            from,
            to,
            state,
            link.shapes[end].to_string(),
            cell(link.queue(end)),
            cell(counted.queued),
            counted.sent.to_string(),
            cell(counted.drops),
        ]
    };
    text += "\n";
    text += &table(
        &[
            "from", "to", "state", "shape", ">queue", ">queued", ">sent", ">drops",
        ],
        directions(lab).map(link),
    );
    if let Some(mechanism) = &mechanisms.disks {
        let disk = |(index, disk): (usize, &testbed_labfile::Disk)| {
            let [read, write] = [disk.performance.read, disk.performance.write]
                .map(|rate| cell(rate.map(Rate::in_bytes)));
            vec![
                disk.name.clone(),
                read,
                write,
                disk.size.to_string(),
                mechanism.clone(),
                users_of(lab, index).join(" "),
            ]
        };
        text += "\n";
        text += &table(
            &["disk", ">read", ">write", ">size", "limit", "hosts"],
            lab.disks.iter().enumerate().map(disk),
        );
    }
    text
}
