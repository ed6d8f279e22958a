//! One shortest path for all traffic, as a spanning tree or a plain routing protocol would give.

use testbed_openflow::PortNo;
use testbed_units::SwitchId;

use super::{PathInModel, Policy, Routing};

pub const ROUTING: Routing = Routing {
    name: "default",
    agents: None,
    poll_period: None,
    in_model: PathInModel::Standing,
    order: None,
    build: |_| Box::new(FirstListed),
};

pub(super) struct FirstListed;

impl Policy for FirstListed {
    fn standing_ports(&self, shortest: &[(PortNo, SwitchId)]) -> Vec<PortNo> {
        let (first_port, _) = shortest[0];
        vec![first_port]
    }
}
