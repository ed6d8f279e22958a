//! Ordinary Ethernet switches, which flood over a spanning tree and learn where addresses are. They
//! have no standing rules; `../learning.rs` makes the ones that they do have.

use super::{PathInModel, Policy, Routing};

pub const ROUTING: Routing = Routing {
    name: "learning",
    agents: None,
    poll_period: None,
    in_model: PathInModel::SpanningTree,
    order: None,
    build: |_| Box::new(LearningSwitches),
};

struct LearningSwitches;

impl Policy for LearningSwitches {
    fn learns_addresses(&self) -> bool {
        true
    }
}
