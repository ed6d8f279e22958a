//! `nodes`, `net`, `links` and `dump`, close to how Mininet prints them.

use testbed_labfile::{Host, Node, RealLab};
use testbed_runtime::plan::Plan;

use crate::cli::output::table;

pub(super) fn nodes(lab: &RealLab) -> String {
    let names: Vec<&str> = lab.nodes().map(|node| lab.name_of(node)).collect();
    names.join(" ")
}

/// A line for each node, with each of its interfaces and the one at the other end of the link.
pub(super) fn net(lab: &RealLab) -> String {
    let plan = Plan::for_lab(lab, false);
    let mut text = String::new();
    for node in lab.nodes() {
        text += lab.name_of(node);
        for (link, end) in lab.links_of(node) {
            let near = plan.device((link, end));
            let far = plan.device((link, 1 - end));
            text += &format!(" {}:{}", near.name, far.name);
        }
        text += "\n";
    }
    text
}

pub(super) fn links(lab: &RealLab) -> String {
    let plan = Plan::for_lab(lab, false);
    let mut text = String::new();
    for (link, cable) in lab.links.iter().zip(&plan.cables) {
        let [a, b] = &cable.ends;
        let state = if link.is_up() { "up" } else { "DOWN" };
        text += &format!("{}<->{} ({state}) {}\n", a.name, b.name, link.summary());
    }
    text
}

pub(super) fn dump(lab: &RealLab) -> String {
    let plan = Plan::for_lab(lab, false);
    let mut rows = Vec::new();
    for node in lab.nodes() {
        let kind = match node {
            Node::Switch(switch) => format!("switch, datapath {}", switch.0 + 1),
            Node::Host(host) => describe_host(lab, &lab.hosts[host.0]),
        };
        let interfaces = describe_interfaces(lab, &plan, node);
        rows.push(vec![lab.name_of(node).into(), kind, interfaces]);
    }
    table(&["node", "kind", "interfaces"], rows)
}

fn describe_host(lab: &RealLab, host: &Host) -> String {
    let mut text = format!("host, {}", host.congestion);
    if let Some(disk) = host.disk {
        text += &format!(", disk {}", lab.disks[disk.0].name);
    }
    if let Some(share) = host.cpu {
        text += &format!(", {share} CPU");
    }
    if let Some(bytes) = host.memory {
        text += &format!(", {bytes} memory");
    }
    text
}

fn describe_interfaces(lab: &RealLab, plan: &Plan, node: Node) -> String {
    let devices = lab.links_of(node).map(|end| plan.device(end));
    let interfaces: Vec<String> = match node {
        Node::Switch(_) => devices.map(|device| device.name.clone()).collect(),
        Node::Host(host) => devices
            .zip(&lab.hosts[host.0].addresses)
            .map(|(device, address)| format!("{} {address} {}", device.name, device.mac))
            .collect(),
    };
    if interfaces.is_empty() {
        "-".into()
    } else {
        interfaces.join(", ")
    }
}
