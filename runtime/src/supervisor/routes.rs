//! Where the switches' rules would take a packet. Nothing is sent or counted.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use etherparse::PacketBuilder;
use testbed_controller::Hop;
use testbed_labfile::RealLab;
use testbed_openflow::{Action, FlowStats, PortNo};
use testbed_switch::frame::Frame;
use testbed_switch::pipeline::Switch;
use testbed_units::{HostId, SwitchId};
use testbed_workloads::journal::Transfer;

use super::Supervisor;
use super::switches::Switches;
use crate::plan::Home;
use crate::protocol::Treatment;

/// The switches that a frame crosses, and the host that gets it.
pub(super) type Route = (Vec<SwitchId>, HostId);

/// Follows the first copy at each switch. `None` if that is lost, loops, or goes to the controller.
fn follow(
    switches: &[Switch],
    far_ends: &BTreeMap<Hop, Home>,
    mut at: Hop,
    frame: Vec<u8>,
) -> Option<Route> {
    let (mut crossed, mut frame) = (Vec::new(), Frame::finished(frame));
    while crossed.len() <= switches.len() {
        crossed.push(at.switch);
        let departure = switches[at.switch.0]
            .decide(at.port, &frame.bytes)
            .departures
            .into_iter()
            .next()?;
        frame = departure.edited(frame);
        match *far_ends.get(&Hop {
            port: departure.port(),
            ..at
        })? {
            Home::Port(next) => at = next,
            Home::Host(host, _) => return Some((crossed, host)),
        }
    }
    None
}

impl Supervisor {
    pub(super) fn explain(&self, switch: SwitchId, port: u32, frame: Vec<u8>) -> Result<Treatment> {
        let in_words = |rule: &FlowStats| {
            (
                rule.priority,
                rule.matching.to_string(),
                rule.phrases(Action::to_string),
            )
        };
        let look = move |switches: &[Switch]| {
            let (switch, frame) = (switches.get(switch.0)?, Frame::finished(frame));
            let decision = switch.decide(PortNo(port), &frame.bytes);
            let lookups = decision.lookups.iter().map(|&(table, id)| {
                (
                    table,
                    id.and_then(|id| switch.rule(table, id)).map(in_words),
                )
            });
            let copies = decision
                .departures
                .iter()
                .map(|it| (it.port().0, it.edited(frame.borrowed()).bytes.into_owned()));
            Some(Treatment {
                lookups: lookups.collect(),
                copies: copies.collect(),
            })
        };
        self.network
            .switches
            .built_in("ovs-appctl ofproto/trace")?
            .inspect(look)?
            .context("no such switch")
    }

    /// One for each frame, which comes in at its port. Of Open vSwitch's, none is known.
    pub(super) fn routes(&self, frames: Vec<Option<(Hop, Vec<u8>)>>) -> Result<Vec<Option<Route>>> {
        let Switches::Builtin(datapath, _) = &self.network.switches else {
            return Ok(vec![None; frames.len()]);
        };
        let ends = self.network.plan.cables.iter().flat_map(|cable| {
            let [a, b] = cable.ends.each_ref().map(|device| device.home);
            [(a, b), (b, a)]
        });
        let far_ends: BTreeMap<_, _> = ends
            .filter_map(|(near, far)| Some((near.port()?, far)))
            .collect();
        datapath.inspect(move |switches| {
            frames
                .into_iter()
                .map(|frame| frame.and_then(|(at, frame)| follow(switches, &far_ends, at, frame)))
                .collect()
        })
    }

    /// The paths that the rules now in the switches give to the transfers of a job.
    pub(super) fn paths_of(
        &self,
        lab: &RealLab,
        transfers: &[Transfer],
    ) -> Result<Vec<Option<Vec<SwitchId>>>> {
        let plan = &self.network.plan;
        let first_frame =
            |transfer: &Transfer| {
                let hosts = [transfer.source, transfer.destination];
                let [from, to] = [
                    *plan.interfaces[hosts[0].0].first()?,
                    *plan.interfaces[hosts[1].0].first()?,
                ];
                let ([source, destination], mut frame) = (
                    hosts.map(|host| lab.hosts[host.0].ip().octets()),
                    Vec::new(),
                );
                let ip = PacketBuilder::ethernet2(plan.device(from).mac.0, plan.device(to).mac.0)
                    .ipv4(source, destination, 64);
                ip.tcp(transfer.source_port, transfer.destination_port, 0, 0)
                    .write(&mut frame, &[])
                    .ok()?;
                Some((plan.device((from.0, 1 - from.1)).home.port()?, frame)).filter(|_| from != to)
            };
        let routes = self.routes(transfers.iter().map(first_frame).collect())?;
        Ok(routes.into_iter().map(|route| Some(route?.0)).collect())
    }
}
