//! The orders for workloads that only move bytes. They need no schedule, and all go out at once.

use testbed_units::{HostId, Seed};

use crate::Cluster;
use crate::job::{Task, TaskKind};
use crate::patterns::{Streams, Traffic};
use crate::protocol::Order;

/// Returns an order for each flow, with the host that gets it: the flow's receiver.
pub(super) fn traffic_orders(
    traffic: &Traffic,
    cluster: &Cluster,
    seed: Seed,
) -> Vec<(HostId, Order)> {
    let mut orders = Vec::new();
    for flow in traffic.flows(cluster, seed) {
        let task = Task {
            job: 0,
            kind: TaskKind::Flow,
            index: orders.len(),
        };
        orders.push((flow.to, Order::Receive { task, flow }));
    }
    orders
}

/// Returns an order for each disk stream, with the host that gets it.
pub(super) fn stream_orders(streams: &Streams) -> Vec<(HostId, Order)> {
    let mut orders = Vec::new();
    for &host in &streams.hosts {
        for _ in 0..streams.count {
            let task = Task {
                job: 0,
                kind: TaskKind::Stream,
                index: orders.len(),
            };
            let order = Order::Stream {
                task,
                direction: streams.direction,
                size: streams.size,
            };
            orders.push((host, order));
        }
    }
    orders
}
