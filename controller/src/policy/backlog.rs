//! How long the links that no path avoids would take to send some flows' bytes.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use testbed_units::{Bytes, Flow, SwitchId};

use crate::{Hop, NetworkMap};

/// Links that a flow cannot avoid, whatever its path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bottleneck {
    FromHost(Ipv4Addr),
    ToHost(Ipv4Addr),
    /// All links from a switch to other switches together.
    FromSwitch(SwitchId),
    ToSwitch(SwitchId),
}

impl Bottleneck {
    fn all_of(flow: Flow, map: &NetworkMap) -> Vec<Self> {
        let mut all = vec![Self::FromHost(flow.source), Self::ToHost(flow.destination)];
        let switch_of = |host| Some(map.hosts().get(&host)?.at.switch);
        if let Some(first) = switch_of(flow.source)
            && let Some(last) = switch_of(flow.destination)
            && first != last
        {
            all.extend([Self::FromSwitch(first), Self::ToSwitch(last)]);
        }
        all
    }

    /// A link is taken to be as quick in both directions.
    fn bytes_per_second(self, map: &NetworkMap) -> u64 {
        match self {
            Self::FromHost(host) | Self::ToHost(host) => map.host_rate(host).bytes_per_second(),
            Self::FromSwitch(switch) | Self::ToSwitch(switch) => {
                let ports = map.neighbours(switch).iter();
                let rates = ports.map(|&(port, _)| map.rate(Hop { switch, port }));
                rates.map(|rate| rate.bytes_per_second()).sum()
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    seconds: BTreeMap<Bottleneck, f64>,
}

impl Backlog {
    pub fn of(unsent: &BTreeMap<Flow, Bytes>, map: &NetworkMap) -> Self {
        let mut loads = BTreeMap::<Bottleneck, f64>::new();
        for (&flow, bytes) in unsent {
            for bottleneck in Bottleneck::all_of(flow, map) {
                *loads.entry(bottleneck).or_default() += bytes.0 as f64;
            }
        }
        let mut seconds = BTreeMap::new();
        for (bottleneck, bytes) in loads {
            let rate = bottleneck.bytes_per_second(map).max(1);
            seconds.insert(bottleneck, bytes / rate as f64);
        }
        Self { seconds }
    }

    /// How long the flows would take if they had the network to themselves.
    pub fn longest_seconds(&self) -> f64 {
        self.seconds.values().copied().fold(0.0, f64::max)
    }

    /// The backlogs of all bottlenecks that a flow has to cross, added up.
    pub fn seconds_along(&self, flow: Flow, map: &NetworkMap) -> f64 {
        let bottlenecks = Bottleneck::all_of(flow, map);
        bottlenecks
            .iter()
            .filter_map(|bottleneck| self.seconds.get(bottleneck))
            .sum()
    }
}
