//! One function for each generator. The order in which it adds links decides the port numbers.

use super::graph::Graph;

/// One switch with all the hosts.
pub(super) fn single(hosts: usize) -> Result<Graph, String> {
    let mut graph = Graph::default();
    let switch = graph.add_switch("s1".into())?;
    graph.attach_hosts(&switch, hosts)?;
    Ok(graph)
}

/// Like [`single`], but the first host is on the last port.
pub(super) fn reversed(hosts: usize) -> Result<Graph, String> {
    let mut graph = single(hosts)?;
    graph.links.reverse();
    Ok(graph)
}

/// A chain of switches.
pub(super) fn linear(length: usize, hosts_per_switch: usize) -> Result<Graph, String> {
    let mut graph = Graph::default();
    let switches = graph.add_switches("s", length)?;
    for (index, switch) in switches.iter().enumerate() {
        for number in 1..=hosts_per_switch {
            let host = if hosts_per_switch == 1 {
                graph.add_next_host()?
            } else {
                graph.add_host(format!("h{number}{switch}"))?
            };
            graph.link(&host, switch)?;
        }
        if index > 0 {
            graph.link(switch, &switches[index - 1])?;
        }
    }
    Ok(graph)
}

/// A tree with `depth` levels of switches, whose leaves are hosts.
pub(super) fn tree(depth: usize, fanout: usize) -> Result<Graph, String> {
    let mut graph = Graph::default();
    add_subtree(&mut graph, depth, fanout)?;
    Ok(graph)
}

/// Returns the name of the subtree's root.
fn add_subtree(graph: &mut Graph, depth: usize, fanout: usize) -> Result<String, String> {
    if depth == 0 {
        return graph.add_next_host();
    }
    let root = graph.add_switch(format!("s{}", graph.switches.len() + 1))?;
    for _ in 0..fanout {
        let child = add_subtree(graph, depth - 1, fanout)?;
        graph.link(&root, &child)?;
    }
    Ok(root)
}

/// A grid of switches whose rows and columns wrap round.
pub(super) fn torus(rows: usize, columns: usize, hosts_per_switch: usize) -> Result<Graph, String> {
    if rows < 3 || columns < 3 {
        return Err("a torus is at least 3 by 3".into());
    }
    let mut graph = Graph::default();
    for row in 1..=rows {
        for column in 1..=columns {
            let switch = graph.add_switch(format!("s{row}x{column}"))?;
            for number in 1..=hosts_per_switch {
                let host = if hosts_per_switch == 1 {
                    graph.add_host(format!("h{row}x{column}"))?
                } else {
                    graph.add_host(format!("h{row}x{column}x{number}"))?
                };
                graph.link(&host, &switch)?;
            }
        }
    }
    for row in 1..=rows {
        for column in 1..=columns {
            let next_row = row % rows + 1;
            let next_column = column % columns + 1;
            let switch = format!("s{row}x{column}");
            graph.link(&switch, &format!("s{row}x{next_column}"))?;
            graph.link(&switch, &format!("s{next_row}x{column}"))?;
        }
    }
    Ok(graph)
}

/// The fat-tree of Al-Fares et al., SIGCOMM 2008. It has `k` pods, each of `k/2` edge switches and
/// `k/2` aggregation switches.
pub(super) fn fat_tree(k: usize) -> Result<Graph, String> {
    if k % 2 == 1 {
        return Err(format!("a fat-tree's k is even; try fattree,{}", k + 1));
    }
    let half = k / 2;
    let mut graph = Graph::default();
    let cores = graph.add_switches("c", half * half)?;
    let aggregations = graph.add_switches("a", k * half)?;
    let edges = graph.add_switches("e", k * half)?;
    for edge in &edges {
        graph.attach_hosts(edge, half)?;
    }
    for (pod_edges, pod_aggregations) in edges.chunks(half).zip(aggregations.chunks(half)) {
        graph.link_all(pod_edges, pod_aggregations)?;
        // The n-th aggregation switch of every pod leads to the n-th group of cores.
        for (aggregation, core_group) in pod_aggregations.iter().zip(cores.chunks(half)) {
            for core in core_group {
                graph.link(aggregation, core)?;
            }
        }
    }
    Ok(graph)
}

/// Leaves have the hosts, and each leaf is linked to every spine.
pub(super) fn leaf_spine(
    leaf_count: usize,
    spine_count: usize,
    hosts_per_leaf: usize,
) -> Result<Graph, String> {
    let mut graph = Graph::default();
    let spines = graph.add_switches("spine", spine_count)?;
    let leaves = graph.add_switches("leaf", leaf_count)?;
    for leaf in &leaves {
        graph.attach_hosts(leaf, hosts_per_leaf)?;
    }
    graph.link_all(&leaves, &spines)?;
    Ok(graph)
}

/// Two switches with hosts, and one link between them.
pub(super) fn dumbbell(hosts_per_side: usize) -> Result<Graph, String> {
    let mut graph = Graph::default();
    let left = graph.add_switch("s1".into())?;
    let right = graph.add_switch("s2".into())?;
    graph.attach_hosts(&left, hosts_per_side)?;
    graph.attach_hosts(&right, hosts_per_side)?;
    graph.link(&left, &right)?;
    Ok(graph)
}
