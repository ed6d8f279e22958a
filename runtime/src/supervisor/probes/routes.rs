//! Where the switches' rules would take a packet. Nothing is sent or counted.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use etherparse::PacketBuilder;
use testbed_controller::{Hop, Path};
use testbed_labfile::RealLab;
use testbed_openflow::{Action, FlowStats};
use testbed_switch::frame::Frame;
use testbed_switch::pipeline::Switch;
use testbed_units::{HostId, Moment, PortNo};
use testbed_workloads::work_log::{Purpose, Transfer};

use crate::plan::{Cable, Home, Plan};
use crate::protocol::requests::Explain;
use crate::protocol::{Departure, Lookup, MatchedRule, Treatment};
use crate::supervisor::network::Network;

const TIME_TO_LIVE: u8 = 64;

/// A frame as it comes in at a port.
pub struct Arrival {
    pub at: Hop,
    pub frame: Vec<u8>,
}

#[derive(Clone)]
pub struct Route {
    pub path: Path,
    pub receiver: HostId,
    /// When the newest of the rules on the way was added.
    newest_rule: Moment,
    /// When a switch on the way last had anything added, changed or removed.
    last_change: Moment,
}

/// Whether rules that have been removed again are accounted for elsewhere.
#[derive(Clone, Copy)]
pub enum Removals {
    /// The built-in controller has them in its history.
    AreRecorded,
    AreUnknown,
}

/// What one switch would do with a frame.
pub fn explain(network: &Network, request: &Explain) -> Result<Treatment> {
    let datapath = network
        .switches
        .built_in_or_refer_to("ovs-appctl ofproto/trace")?;
    let Explain { switch, port, .. } = *request;
    let frame = request.frame.clone();
    let treatment = datapath
        .with_switches(move |switches| Some(treatment(switches.get(switch.0)?, port, frame)))?;
    treatment.context("no such switch")
}

fn treatment(switch: &Switch, port: PortNo, frame: Vec<u8>) -> Treatment {
    let frame = Frame::from_bytes(frame);
    let forwarding = switch.trace(port, &frame.bytes);
    let mut lookups = Vec::new();
    for &(table, rule) in &forwarding.lookups {
        let rule = rule.and_then(|id| switch.rule(table, id));
        lookups.push(Lookup {
            table,
            rule: rule.map(in_words),
        });
    }
    let mut departures = Vec::new();
    for departure in &forwarding.departures {
        let edited = departure.edited(frame.borrowed());
        departures.push(Departure {
            port: departure.port(),
            queue: departure.queue,
            frame: edited.bytes.into_owned(),
        });
    }
    Treatment {
        lookups,
        departures,
    }
}

fn in_words(rule: &FlowStats) -> MatchedRule {
    MatchedRule {
        priority: rule.priority,
        matching: rule.matching.to_string(),
        actions: rule.describe(Action::to_string),
    }
}

/// The route of each arrival, where it has one. Under Open vSwitch none is known.
pub fn follow_all(network: &Network, arrivals: Vec<Option<Arrival>>) -> Result<Vec<Option<Route>>> {
    let Some(datapath) = network.switches.built_in() else {
        return Ok(vec![None; arrivals.len()]);
    };
    let far_ends = far_ends(&network.plan);
    datapath.with_switches(move |switches| {
        arrivals
            .into_iter()
            .map(|arrival| follow(switches, &far_ends, arrival?))
            .collect()
    })
}

/// For each port, what is at the other end of its link.
fn far_ends(plan: &Plan) -> BTreeMap<Hop, Home> {
    let mut far_ends = BTreeMap::new();
    for [first, second] in plan.cables.iter().flat_map(Cable::veths) {
        for (near, far) in [(first, second), (second, first)] {
            if let Home::Port(port) = near.home {
                far_ends.insert(port, far.home);
            }
        }
    }
    far_ends
}

/// Follows the first copy at each switch. `None` if that is lost, loops, or goes to the controller.
fn follow(switches: &[&Switch], far_ends: &BTreeMap<Hop, Home>, arrival: Arrival) -> Option<Route> {
    let mut at = arrival.at;
    let mut frame = Frame::from_bytes(arrival.frame);
    let mut crossed = Vec::new();
    let mut newest_rule = Moment::ORIGIN;
    let mut last_change = Moment::ORIGIN;
    while crossed.len() <= switches.len() {
        let switch = switches.get(at.switch.0)?;
        let forwarding = switch.trace(at.port, &frame.bytes);
        last_change = last_change.max(switch.last_change());
        for &(table, rule) in &forwarding.lookups {
            if let Some(added) = rule.and_then(|id| switch.rule_added(table, id)) {
                newest_rule = newest_rule.max(added);
            }
        }
        let departure = forwarding.departures.into_iter().next()?;
        frame = departure.edited(frame);
        let way_out = Hop {
            switch: at.switch,
            port: departure.port(),
        };
        crossed.push(way_out);
        match *far_ends.get(&way_out)? {
            Home::Port(next) => at = next,
            Home::Host(receiver, _) => {
                return Some(Route {
                    path: crossed,
                    receiver,
                    newest_rule,
                    last_change,
                });
            }
        }
    }
    None
}

/// The paths that the rules now in the switches give to the transfers of a job. A transfer that
/// may have met other rules has none.
pub fn paths_of(
    network: &Network,
    lab: &RealLab,
    transfers: &[Transfer],
    removals: Removals,
) -> Result<Vec<Option<Path>>> {
    let arrivals = transfers
        .iter()
        .map(|transfer| first_arrival(&network.plan, lab, transfer));
    let routes = follow_all(network, arrivals.collect())?;
    let mut paths = Vec::new();
    for (transfer, route) in transfers.iter().zip(routes) {
        let was_in_force = |route: &Route| match removals {
            Removals::AreRecorded => route.newest_rule <= transfer.started,
            Removals::AreUnknown => route.last_change <= transfer.started,
        };
        // A route that ends elsewhere ends at a router, or is one copy of a flood.
        let whole_route = route.filter(|route| route.receiver == transfer.destination);
        paths.push(whole_route.filter(was_in_force).map(|route| route.path));
    }
    Ok(paths)
}

/// A packet of the transfer, as it reaches its first switch. `None` if it meets no switch.
fn first_arrival(plan: &Plan, lab: &RealLab, transfer: &Transfer) -> Option<Arrival> {
    let Transfer {
        source,
        destination,
        ..
    } = *transfer;
    if source == destination || transfer.purpose == Purpose::Udp {
        return None;
    }
    let (link, end) = *plan.interfaces[source.0].first()?;
    let sender = plan.device((link, end));
    let receiver = plan.device(*plan.interfaces[destination.0].first()?);
    let source_ip = lab.hosts[source.0].ip().octets();
    let destination_ip = lab.hosts[destination.0].ip().octets();

    let mut frame = Vec::new();
    PacketBuilder::ethernet2(sender.mac.0, receiver.mac.0)
        .ipv4(source_ip, destination_ip, TIME_TO_LIVE)
        .tcp(transfer.source_port, transfer.destination_port, 0, 0)
        .write(&mut frame, &[])
        .ok()?;
    let at = plan.device((link, 1 - end)).home.port()?;
    Some(Arrival { at, frame })
}
