//! Looks for the cause of a run that has failed, where the error itself shows only the symptom.

use anyhow::{Error, Result, anyhow, bail};
use testbed_labfile::{BadInput, LinkId, Node, RealLab};
use testbed_workloads::Workload;
use testbed_workloads::work_log::WorkLog;

use crate::plan::reach::{self, carries_packets};
use crate::supervisor::emulation::Emulation;

const MOST_NAMED: usize = 4;

pub fn explain_failure(emulation: &Emulation, why: Error) -> Error {
    // A command often fails only because a service has.
    let why = emulation.services.failure().unwrap_or(why);
    let why = emulation.hosts.blame_memory(why);
    let why = match cut_off_hosts(emulation) {
        Some(cause) if !why.is::<BadInput>() => anyhow!("{cause}, and then {why:#}"),
        _ => why,
    };
    match mtu_mismatch(&emulation.lab_now()) {
        Some(mismatch) => anyhow!("{why:#}; {mismatch}"),
        None => why,
    }
}

/// The host that gives up first may be on either side of a broken link.
fn cut_off_hosts(emulation: &Emulation) -> Option<String> {
    let (_, wires) = emulation.network.sample_wires().ok()?;
    let mut now = emulation.lab_now();
    for (link, both_ways) in now.links.iter_mut().zip(wires.chunks(2)) {
        link.enabled &= !both_ways[0].is_cut;
    }
    // A crash speaks for itself.
    if !emulation.hosts.crashed().is_empty() {
        return None;
    }
    describe_split(&emulation.lab, &now)
}

/// Names the hosts that the lab has lost since it was built, and the links that are to blame.
fn describe_split(built: &RealLab, now: &RealLab) -> Option<String> {
    let lost = reach::cut_off_hosts(built, &now.links);
    let is_broken =
        |id: &LinkId| carries_packets(&built.links[id.0]) && !carries_packets(&now.links[id.0]);
    let links = now.link_ids().filter(is_broken).map(|id| now.link_name(id));
    let hosts = lost.iter().map(|host| now.hosts[host.0].name.clone());
    Some(format!(
        "{} lost the rest of the lab when {} went down",
        some_of(hosts.collect())?,
        some_of(links.collect())?
    ))
}

fn some_of(names: Vec<String>) -> Option<String> {
    match names.len() {
        0 => None,
        1..=MOST_NAMED => Some(names.join(", ")),
        all => Some(format!(
            "{} and {} more",
            names[..MOST_NAMED].join(", "),
            all - MOST_NAMED
        )),
    }
}

/// A flow that lasts for a fixed time ends without an error even if all its packets were too large.
pub fn check_flows_moved(emulation: &Emulation, work_log: &WorkLog) -> Result<()> {
    let lab = emulation.lab_now();
    let is_cut_off = lab.workload.as_ref().is_some_and(Workload::is_cut_off);
    let stalled = work_log.spans.iter().find(|flow| flow.bytes.0 == 0);
    if is_cut_off
        && let Some(flow) = stalled
        && let Some(mismatch) = mtu_mismatch(&lab)
    {
        let receiver = &lab.hosts[flow.host.0].name;
        bail!("a flow to {receiver} delivered nothing; {mismatch}");
    }
    Ok(())
}

/// TCP fits its packets to the links of its two hosts. It learns nothing of a narrower link between
/// them, so its connections open and then stall.
fn mtu_mismatch(lab: &RealLab) -> Option<String> {
    let mut host_mtus = Vec::new();
    for host in lab.host_ids() {
        let links = lab.links_of(Node::Host(host));
        host_mtus.extend(
            links
                .map(|(link, end)| lab.links[link.0].shapes[end].mtu)
                .max(),
        );
    }
    host_mtus.sort_unstable();
    let &largest_packet = host_mtus.iter().nth_back(1)?;

    let mut narrowest: Option<(u32, usize)> = None;
    for (index, link) in lab.links.iter().enumerate() {
        for (end, shape) in link.shapes.iter().enumerate() {
            let is_from_switch = matches!(link.ends[end], Node::Switch(_));
            // A host tells its peers of its own link's MTU.
            let is_announced = matches!(link.ends[1 - end], Node::Host(_))
                && link.shapes[1 - end].mtu <= shape.mtu;
            let limit = narrowest.map_or(largest_packet, |(mtu, _)| mtu);
            if is_from_switch && !is_announced && shape.mtu < limit {
                narrowest = Some((shape.mtu, 2 * index + end));
            }
        }
    }
    let (mtu, wire) = narrowest?;
    Some(format!(
        "the likely cause is that hosts send packets of {largest_packet} bytes, and the link {} \
         drops those over its MTU of {mtu}; give the hosts' links the same mtu",
        lab.wire_name(wire)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mismatch_in(links: &str) -> Option<String> {
        let settings = [format!("links={links}")];
        let lab = testbed_labfile::load("linear,2", &settings).unwrap();
        mtu_mismatch(&lab.ignoring_speed())
    }

    #[test]
    fn only_a_narrow_link_between_hosts_is_blamed() {
        assert_eq!(mismatch_in("[]"), None);
        assert_eq!(mismatch_in("[{ends: [h1, s1], mtu: 1000}]"), None);
        assert_eq!(mismatch_in("[{ends: [s1, s2], mtu: 9000}]"), None);
        let text = mismatch_in("[{ends: [s1, s2], mtu: 1000}]").unwrap();
        assert!(
            text.contains("1500 bytes") && text.contains("MTU of 1000"),
            "{text}"
        );
    }
}
