//! What a workload knows of the hosts that it runs on.

use serde::{Deserialize, Serialize};
use testbed_units::HostId;

/// For each host, a number that it shares with those on its switch, and one for those that it reaches
/// through the next tier of switches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    pub racks: Vec<usize>,
    pub pods: Vec<usize>,
}

impl Cluster {
    pub fn size(&self) -> usize {
        self.racks.len()
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> + Clone + use<> {
        (0..self.size()).map(HostId)
    }
}
