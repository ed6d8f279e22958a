//! The flows that are crossing the network just now, for the live view.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use etherparse::{Ethernet2Header, Ipv4HeaderSlice};
use testbed_controller::Hop;
use testbed_switch::DeviceIndex;
use testbed_units::{Bytes, HostId};

use super::routes::{self, Arrival};
use crate::plan::{Cable, Home, Plan};
use crate::recording::{Leg, SeenFlow};
use crate::supervisor::network::Network;

const MOST_FLOWS: usize = 256;
/// Flows of smaller packets are acknowledgements, pings and the like.
const LEAST_PACKET_BYTES: u64 = 200;

/// A switch's port that leads to a host.
struct EdgePort {
    port: Hop,
    host: HostId,
}

fn edge_ports(plan: &Plan) -> HashMap<DeviceIndex, EdgePort> {
    let mut ports = HashMap::new();
    for [first, second] in plan.cables.iter().flat_map(Cable::veths) {
        for (near, far) in [(first, second), (second, first)] {
            if let (Home::Port(port), Home::Host(host, _)) = (near.home, far.home) {
                ports.insert(near.index, EdgePort { port, host });
            }
        }
    }
    ports
}

/// The flows that have sent the most since the last call, each counted where it enters the network.
/// Open vSwitch shows none.
pub fn busiest(network: &Network) -> Result<Vec<SeenFlow>> {
    let Some(datapath) = network.switches.built_in() else {
        return Ok(Vec::new());
    };
    let edge_ports = edge_ports(&network.plan);
    let mut seen = datapath.take_flow_samples()?;
    seen.retain(|flow| edge_ports.contains_key(&flow.device));
    seen.retain(|flow| flow.traffic.bytes >= flow.traffic.packets * LEAST_PACKET_BYTES);
    seen.sort_by_key(|flow| Reverse(flow.traffic.bytes));
    seen.truncate(MOST_FLOWS);

    let mut arrivals = Vec::new();
    for flow in &seen {
        arrivals.push(Some(Arrival {
            at: edge_ports[&flow.device].port,
            frame: flow.headers.clone(),
        }));
    }
    let mut by_connection: BTreeMap<_, Vec<(Leg, Bytes)>> = BTreeMap::new();
    for (flow, route) in seen.iter().zip(routes::follow_all(network, arrivals)?) {
        let Some(route) = route else { continue };
        let leg = Leg {
            from: edge_ports[&flow.device].host,
            to: route.receiver,
            path: route.path,
        };
        let legs = by_connection
            .entry(connection_of(&flow.headers))
            .or_default();
        legs.push((leg, Bytes(flow.traffic.bytes)));
    }
    Ok(by_connection
        .values()
        .flat_map(|legs| joined(legs))
        .collect())
}

/// What no router changes in a frame's headers: its addresses, and the bytes that have its ports.
fn connection_of(headers: &[u8]) -> Option<Vec<u8>> {
    let packet = headers.get(Ethernet2Header::LEN..)?;
    let ip = Ipv4HeaderSlice::from_slice(packet).ok()?;
    let ports = packet[ip.slice().len()..].get(..4).unwrap_or_default();
    Some([&ip.source(), &ip.destination(), ports].concat())
}

/// Puts the legs of one connection end to end, from each that no other leads to.
fn joined(all: &[(Leg, Bytes)]) -> Vec<SeenFlow> {
    let mut flows = Vec::new();
    for (first, bytes) in all {
        if all.iter().any(|(other, _)| other.to == first.from) {
            continue;
        }
        let after = |leg: &&Leg| all.iter().map(|(it, _)| it).find(|it| it.from == leg.to);
        // Routers may form a loop.
        let legs = std::iter::successors(Some(first), after).take(all.len());
        flows.push(SeenFlow {
            legs: legs.cloned().collect(),
            bytes: *bytes,
        });
    }
    flows
}
