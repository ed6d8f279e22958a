//! The controller's picture of the network, and shortest paths on it. Paths are never all listed:
//! there can be exponentially many.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use testbed_openflow::{MacAddress, PortNo};
use testbed_units::{Rate, SwitchId};

/// What a link without a rate is taken to carry.
const UNSHAPED: Rate = Rate::from_bits_per_second(100_000_000_000);
const UNREACHABLE: u16 = u16::MAX;
/// Bounds the time of a search in a dense mesh.
const MOST_DETOURS: usize = 16;

/// A way out of a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hop {
    pub switch: SwitchId,
    pub port: PortNo,
}

impl Hop {
    pub(crate) fn all_of(switch: SwitchId) -> RangeInclusive<Self> {
        Self {
            switch,
            port: PortNo(0),
        }..=Self {
            switch,
            port: PortNo::ANY,
        }
    }
}

/// The way out of each switch, from the sender's to the receiver's.
pub type Path = Vec<Hop>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostPort {
    pub mac: MacAddress,
    /// The port that faces the host.
    pub at: Hop,
}

#[derive(Clone, Debug)]
pub struct NetworkMap {
    /// For each switch, its ports that lead to other switches, and the port at the far end.
    links: Vec<Vec<(PortNo, Hop)>>,
    hosts: BTreeMap<Ipv4Addr, HostPort>,
    rates: BTreeMap<Hop, Rate>,
    down: BTreeSet<Hop>,
    /// `links` without the dead ones.
    neighbours: Vec<Vec<(PortNo, SwitchId)>>,
    /// For each switch that has a host, every switch's distance to it.
    distances: BTreeMap<SwitchId, Vec<u16>>,
}

impl NetworkMap {
    pub fn new(switches: usize, links: &[[Hop; 2]], hosts: BTreeMap<Ipv4Addr, HostPort>) -> Self {
        let mut by_switch = vec![Vec::new(); switches];
        for &[a, b] in links {
            by_switch[a.switch.0].push((a.port, b));
            by_switch[b.switch.0].push((b.port, a));
        }
        by_switch
            .iter_mut()
            .for_each(|ports| ports.sort_by_key(|&(port, far)| (far.switch, port)));
        let (rates, down, neighbours, distances) = Default::default();
        let mut map = Self {
            links: by_switch,
            hosts,
            rates,
            down,
            neighbours,
            distances,
        };
        map.survey();
        map
    }

    pub fn switches(&self) -> impl Iterator<Item = SwitchId> + use<> {
        (0..self.links.len()).map(SwitchId)
    }

    pub fn hosts(&self) -> &BTreeMap<Ipv4Addr, HostPort> {
        &self.hosts
    }

    pub fn rate(&self, hop: Hop) -> Rate {
        self.rates.get(&hop).copied().unwrap_or(UNSHAPED)
    }

    /// Of a host's own link.
    pub(crate) fn rate_of(&self, host: Ipv4Addr) -> Rate {
        self.hosts
            .get(&host)
            .map_or(UNSHAPED, |host| self.rate(host.at))
    }

    /// Takes over what is known of the rates and states of `ports`.
    pub(crate) fn with_ports_of(mut self, earlier: &Self, ports: &BTreeSet<Hop>) -> Self {
        self.rates = ports.iter().map(|&hop| (hop, earlier.rate(hop))).collect();
        self.down = &earlier.down & ports;
        self.survey();
        self
    }

    pub fn set_rate(&mut self, hop: Hop, rate: Option<Rate>) {
        self.rates.insert(hop, rate.unwrap_or(UNSHAPED));
    }

    /// The live links that leave a switch, each with the switch that it leads to.
    pub fn neighbours(&self, switch: SwitchId) -> &[(PortNo, SwitchId)] {
        &self.neighbours[switch.0]
    }

    /// True if that changed which links are usable.
    pub fn set_up(&mut self, hop: Hop, up: bool) -> bool {
        let changed = if up {
            self.down.remove(&hop)
        } else {
            self.down.insert(hop)
        };
        changed && self.survey()
    }

    fn survey(&mut self) -> bool {
        let live_links = |switch: SwitchId| {
            let is_live = |&&(port, far): &&(PortNo, Hop)| {
                !self.down.contains(&Hop { switch, port }) && !self.down.contains(&far)
            };
            self.links[switch.0]
                .iter()
                .filter(is_live)
                .map(|&(port, far)| (port, far.switch))
                .collect()
        };
        let neighbours: Vec<_> = self.switches().map(live_links).collect();
        if neighbours == self.neighbours {
            return false;
        }
        self.neighbours = neighbours;
        let edges: BTreeSet<_> = self.hosts.values().map(|host| host.at.switch).collect();
        self.distances = edges
            .into_iter()
            .map(|edge| (edge, self.distances_to(edge)))
            .collect();
        true
    }

    fn distances_to(&self, target: SwitchId) -> Vec<u16> {
        let mut distances = vec![UNREACHABLE; self.links.len()];
        distances[target.0] = 0;
        let mut queue = VecDeque::from([target]);
        while let Some(switch) = queue.pop_front() {
            for &(_, next) in &self.neighbours[switch.0] {
                if distances[next.0] == UNREACHABLE {
                    distances[next.0] = distances[switch.0] + 1;
                    queue.push_back(next);
                }
            }
        }
        distances
    }

    /// The ports of `from` that start a shortest path to `to`, each with the switch it leads to,
    /// in the order in which those are listed.
    pub fn shortest_steps(&self, from: SwitchId, to: SwitchId) -> Vec<(PortNo, SwitchId)> {
        let Some(distances) = self.distances.get(&to) else {
            return Vec::new();
        };
        let is_closer = |(_, next): &(PortNo, SwitchId)| distances[next.0] < distances[from.0];
        self.neighbours[from.0]
            .iter()
            .copied()
            .filter(is_closer)
            .collect()
    }

    /// The shortest path between two hosts on which `choose` picks the port out of each switch.
    pub fn follow(
        &self,
        from: Ipv4Addr,
        to: Ipv4Addr,
        mut choose: impl FnMut(&[(PortNo, SwitchId)]) -> PortNo,
    ) -> Option<Path> {
        let (mut switch, end, mut path) = (
            self.hosts.get(&from)?.at.switch,
            self.hosts.get(&to)?.at,
            Path::new(),
        );
        while switch != end.switch {
            let steps =
                Some(self.shortest_steps(switch, end.switch)).filter(|steps| !steps.is_empty())?;
            let port = choose(&steps);
            path.push(Hop { switch, port });
            switch = steps.iter().find(|step| step.0 == port)?.1;
        }
        path.push(end);
        Some(path)
    }

    pub(crate) fn default_path(&self, from: Ipv4Addr, to: Ipv4Addr) -> Option<Path> {
        self.follow(from, to, |steps| steps[0].0)
    }

    /// The first `most` of the shortest paths between two hosts.
    pub(crate) fn shortest_paths(&self, from: Ipv4Addr, to: Ipv4Addr, most: usize) -> Vec<Path> {
        let Some((start, end)) = self.hosts.get(&from).zip(self.hosts.get(&to)) else {
            return Vec::new();
        };
        let (mut ways, mut paths) = (vec![(start.at.switch, Path::new())], Vec::new());
        while let Some((switch, path)) = ways.pop().filter(|_| paths.len() < most) {
            let steps = self.shortest_steps(switch, end.at.switch).into_iter().rev();
            ways.extend(
                steps.map(|(port, next)| (next, [&path[..], &[Hop { switch, port }]].concat())),
            );
            paths.extend((switch == end.at.switch).then(|| [path, vec![end.at]].concat()));
        }
        paths
    }

    /// The first of the shortest paths between two hosts on which every hop between switches `suits`.
    pub(crate) fn first_path(
        &self,
        from: Ipv4Addr,
        to: Ipv4Addr,
        suits: impl Fn(Hop) -> bool,
    ) -> Option<Path> {
        let (start, end) = (self.hosts.get(&from)?.at.switch, self.hosts.get(&to)?.at);
        let (mut ways, mut tried) = (vec![(start, Path::new())], BTreeSet::new());
        while let Some((switch, path)) = ways.pop() {
            if switch == end.switch {
                return Some([path, vec![end]].concat());
            }
            let steps = if tried.insert(switch) {
                self.shortest_steps(switch, end.switch)
            } else {
                Vec::new()
            };
            let steps = steps
                .into_iter()
                .rev()
                .map(|(port, next)| (Hop { switch, port }, next));
            ways.extend(
                steps
                    .filter(|&(hop, _)| suits(hop))
                    .map(|(hop, next)| (next, [&path[..], &[hop]].concat())),
            );
        }
        None
    }

    /// Of the shortest paths between two hosts, the one whose dearest hop between switches is
    /// cheapest. The sum of the hops decides ties.
    pub fn cheapest_path(
        &self,
        from: Ipv4Addr,
        to: Ipv4Addr,
        cost: impl Fn(Hop) -> f64,
    ) -> Option<Path> {
        let (start, end) = (self.hosts.get(&from)?.at.switch, self.hosts.get(&to)?.at);
        Some(self.cheapest_after(None, start, end, &cost)?.1)
    }

    /// The same among longer paths: those whose first step gets no closer, and that are shortest from there
    /// on. Since no later switch strays, no mix of old and new rules for a flow can form a loop.
    pub(crate) fn cheapest_detour(
        &self,
        from: Ipv4Addr,
        to: Ipv4Addr,
        cost: impl Fn(Hop) -> f64,
    ) -> Option<Path> {
        let (switch, end) = (self.hosts.get(&from)?.at.switch, self.hosts.get(&to)?.at);
        let distances = self
            .distances
            .get(&end.switch)
            .filter(|_| switch != end.switch)?;
        let aside = self.neighbours[switch.0]
            .iter()
            .filter(|(_, next)| distances[next.0] >= distances[switch.0]);
        let ways = aside.take(MOST_DETOURS).filter_map(|&(port, next)| {
            self.cheapest_after(Some(Hop { switch, port }), next, end, &cost)
        });
        Some(
            ways.reduce(|best, way| if way.0 < best.0 { way } else { best })?
                .1,
        )
    }

    /// `first` leads to `start`, and the path does not return to its switch.
    fn cheapest_after(
        &self,
        first: Option<Hop>,
        start: SwitchId,
        end: Hop,
        cost: &impl Fn(Hop) -> f64,
    ) -> Option<((f64, f64), Path)> {
        let so_far = first.map_or(0.0, cost);
        // Each round moves one hop closer, keeping only the best way to each switch.
        let mut frontier = BTreeMap::from([(start, ((so_far, so_far), Path::from_iter(first)))]);
        while !frontier.is_empty() && !frontier.contains_key(&end.switch) {
            for (switch, ((worst, total), path)) in std::mem::take(&mut frontier) {
                let steps = self.shortest_steps(switch, end.switch).into_iter();
                for (port, next) in
                    steps.filter(|&(_, next)| first.is_none_or(|first| first.switch != next))
                {
                    let hop = Hop { switch, port };
                    let own = cost(hop);
                    let score = (own.max(worst), total + own);
                    if frontier.get(&next).is_none_or(|(best, _)| score < *best) {
                        frontier.insert(next, (score, [&path[..], &[hop]].concat()));
                    }
                }
            }
        }
        let (score, mut path) = frontier.remove(&end.switch)?;
        path.push(end);
        Some((score, path))
    }
}
