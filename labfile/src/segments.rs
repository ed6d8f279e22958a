//! Which links hang together. A *segment* is all the links that a broadcast can reach: those of
//! switches that are connected, or a single link between two hosts.

use std::collections::HashMap;

use crate::{Lab, Node};

impl<Time> Lab<Time> {
    /// The number of each link's segment.
    pub fn segments(&self) -> Vec<usize> {
        self.group_links(|node| matches!(node, Node::Switch(_)))
    }

    /// A number for each link, which is the same for all links that nodes which `pass_on` packets
    /// join. The numbers count from 0.
    pub(crate) fn group_links(&self, passes_on: impl Fn(Node) -> bool) -> Vec<usize> {
        let mut unvisited: HashMap<Node, Vec<usize>> = HashMap::new();
        for (index, link) in self.links.iter().enumerate() {
            for node in link.ends.into_iter().filter(|&node| passes_on(node)) {
                unvisited.entry(node).or_default().push(index);
            }
        }
        let mut groups = vec![None; self.links.len()];
        let mut group_count = 0;
        for first in 0..self.links.len() {
            if groups[first].is_some() {
                continue;
            }
            let mut to_visit = vec![first];
            while let Some(index) = to_visit.pop() {
                groups[index] = Some(group_count);
                for node in self.links[index].ends {
                    to_visit.extend(unvisited.remove(&node).unwrap_or_default());
                }
            }
            group_count += 1;
        }
        groups.into_iter().flatten().collect()
    }
}
