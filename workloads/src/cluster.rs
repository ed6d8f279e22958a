//! What a workload knows of the hosts that it runs on.

use serde::{Deserialize, Serialize};
use testbed_units::{HostId, Rate};

/// How fast data can leave a host, its rack and its pod, over all their links together. `None` is
/// no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExitRates {
    pub host: Option<Rate>,
    pub rack: Option<Rate>,
    pub pod: Option<Rate>,
}

/// How a host stands to the job tracker, which is with the largest part of the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Reachable,
    /// Links that are down cut it off. Heartbeats use no link, so only its peers can notice.
    WithoutLink,
    /// A partition or a failed switch cuts it off, and its heartbeats too.
    Separated,
    Crashed,
}

/// Which hosts are near each other. Each rack lies within one pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    /// For each host, a number that it shares with the hosts on its switch.
    pub racks: Vec<usize>,
    /// For each host, a number that it shares with those that it reaches through the next tier of
    /// switches.
    pub pods: Vec<usize>,
    /// There is one for each host, or none if the rates are not known.
    pub exit_rates: Vec<ExitRates>,
}

impl Cluster {
    pub fn size(&self) -> usize {
        self.racks.len()
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> + Clone + use<> {
        (0..self.size()).map(HostId)
    }

    pub(crate) fn share_rack(&self, a: HostId, b: HostId) -> bool {
        self.racks[a.0] == self.racks[b.0]
    }

    pub(crate) fn share_pod(&self, a: HostId, b: HostId) -> bool {
        self.pods[a.0] == self.pods[b.0]
    }
}
