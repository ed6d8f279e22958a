//! One shortest path for all traffic, as a spanning tree or a plain routing protocol would give.

use testbed_openflow::PortNo;

use super::{Policy, Routing};
use crate::SwitchId;

pub const ROUTING: Routing =
    Routing { name: "default", uses_agents: false, build: || Box::new(FirstListed) };

struct FirstListed;

impl Policy for FirstListed {
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        let first = shortest.iter().min_by_key(|&&(port, switch)| (switch, port));
        first.map(|&(port, _)| port).into_iter().collect()
    }
}
