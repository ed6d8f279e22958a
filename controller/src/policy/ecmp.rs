//! Equal-cost multipath: each switch hashes a connection onto one of its shortest ways onward.

use testbed_openflow::PortNo;

use super::{Policy, Routing};
use crate::SwitchId;

pub const ROUTING: Routing = Routing { name: "ecmp", uses_agents: false, build: || Box::new(Ecmp) };

pub struct Ecmp;

impl Policy for Ecmp {
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        shortest.iter().map(|&(port, _)| port).collect()
    }
}
