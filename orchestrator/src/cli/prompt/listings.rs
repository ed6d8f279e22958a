//! `nodes`, `net`, `links` and `dump`, close to how Mininet prints them.

use testbed_labfile::{LinkId, Node, RealLab};
use testbed_runtime::plan::Plan;

use crate::cli::output::{cell, table};

pub(super) fn nodes(lab: &RealLab) -> String {
    lab.nodes()
        .map(|node| lab.name_of(node))
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) fn net(lab: &RealLab) -> String {
    let plan = Plan::for_lab(lab, false);
    let joint = |(link, end): (LinkId, usize)| {
        format!(
            " {}:{}",
            plan.device((link, end)).name,
            plan.device((link, 1 - end)).name
        )
    };
    lab.nodes()
        .map(|node| {
            format!(
                "{}{}\n",
                lab.name_of(node),
                lab.links_of(node).map(joint).collect::<String>()
            )
        })
        .collect()
}

pub(super) fn links(lab: &RealLab) -> String {
    let plan = Plan::for_lab(lab, false);
    let line = |id: LinkId| {
        let (link, [a, b]) = (&lab.links[id.0], &plan.cables[id.0].ends);
        format!(
            "{}<->{} ({}) {}\n",
            a.name,
            b.name,
            if link.is_up() { "up" } else { "DOWN" },
            link.summary()
        )
    };
    lab.link_ids().map(line).collect()
}

pub(super) fn dump(lab: &RealLab) -> String {
    let plan = Plan::for_lab(lab, false);
    let row = |node: Node| {
        let devices = lab.links_of(node).map(|at| plan.device(at));
        let (interfaces, details): (Vec<_>, _) = match node {
            Node::Switch(switch) => (
                devices.map(|device| device.name.clone()).collect(),
                format!("switch, datapath {}", switch.0 + 1),
            ),
            Node::Host(host) => {
                let host = &lab.hosts[host.0];
                let addressed = devices
                    .zip(&host.addresses)
                    .map(|(device, address)| format!("{} {address} {}", device.name, device.mac));
                let details = [
                    Some(format!("host, {}", host.congestion)),
                    host.disk
                        .map(|disk| format!("disk {}", lab.disks[disk.0].name)),
                    host.cpu.map(|share| format!("{share} CPU")),
                    host.memory.map(|bytes| format!("{bytes} memory")),
                ];
                (
                    addressed.collect(),
                    details.into_iter().flatten().collect::<Vec<_>>().join(", "),
                )
            }
        };
        vec![
            lab.name_of(node).into(),
            details,
            cell(Some(interfaces.join(", ")).filter(|text| !text.is_empty())),
        ]
    };
    table(&["node", "kind", "interfaces"], lab.nodes().map(row))
}
