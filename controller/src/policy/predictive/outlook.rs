//! What each link is carrying, and what it still has to.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use testbed_units::{Bytes, Flow, Rate};

use crate::{Hop, NetworkMap, Path};

/// One direction of a host's own link.
#[derive(Clone, Copy, Default)]
struct End {
    flows: u32,
    rate: f64,
}

#[derive(Default)]
struct Link {
    /// Flows that take what they get, as TCP does: their hosts' places in [`Outlook::ends`], and how many
    /// there are between those. Counted, so that thousands of short connections cost no more than one.
    pairs: Vec<([usize; 2], u32)>,
    /// Bits a second of the flows that have a rate of their own.
    steady: u64,
    announced: f64,
}

#[derive(Default)]
pub(super) struct Outlook {
    links: HashMap<Hop, Link>,
    /// A decision looks at hundreds of these, which is why they are not in a map.
    ends: Vec<End>,
    /// By host, and by whether it is the receiving direction.
    places: HashMap<(Ipv4Addr, bool), usize>,
}

fn bits(rate: Rate) -> f64 {
    rate.bits_per_second() as f64
}

fn ends_of(flow: Flow) -> [(Ipv4Addr, bool); 2] {
    [(flow.source, false), (flow.destination, true)]
}

impl Outlook {
    pub fn start(&mut self, flow: Flow, own_rate: Option<Rate>, path: &Path, map: &NetworkMap) {
        let ends = ends_of(flow).map(|end| {
            let place = *self.places.entry(end).or_insert(self.ends.len());
            self.ends.resize(self.places.len(), End::default());
            self.ends[place] = End {
                flows: self.ends[place].flows + 1,
                rate: bits(map.rate_of(end.0)),
            };
            place
        });
        for &hop in path {
            let link = self.links.entry(hop).or_default();
            match (
                own_rate,
                link.pairs.iter_mut().find(|(pair, _)| *pair == ends),
            ) {
                (Some(rate), _) => link.steady = link.steady.wrapping_add(rate.bits_per_second()),
                (None, Some((_, count))) => *count += 1,
                (None, None) => link.pairs.push((ends, 1)),
            }
        }
    }

    /// Undoes [`Self::start`].
    pub fn stop(&mut self, flow: Flow, own_rate: Option<Rate>, path: &Path) {
        let ends = ends_of(flow).map(|end| self.places[&end]);
        ends.iter().for_each(|&place| self.ends[place].flows -= 1);
        for &hop in path {
            let link = self.links.entry(hop).or_default();
            match own_rate {
                Some(rate) => link.steady = link.steady.wrapping_sub(rate.bits_per_second()),
                None => link.pairs.retain_mut(|(pair, count)| {
                    *count -= u32::from(*pair == ends);
                    *count > 0
                }),
            }
        }
    }

    /// `sign` is 1 to add the bytes, and -1 to take them back.
    pub fn announce(&mut self, path: &Path, bytes: Bytes, sign: f64) {
        for &hop in path.iter().filter(|_| bytes.0 > 0) {
            self.links.entry(hop).or_default().announced += sign * bytes.0 as f64;
        }
    }

    /// For each link, the demand on it as a share of its rate if `flow` joined it. A flow demands an even
    /// share of its sender's link or of its receiver's. That is the first round of Hedera's natural demand,
    /// and needs no pass over all flows.
    pub fn fullness(
        &self,
        flow: Flow,
        own_rate: Option<Rate>,
        map: &NetworkMap,
    ) -> impl Fn(Hop) -> f64 + Copy {
        let others = |end| {
            self.places
                .get(&end)
                .map_or(0, |&place| self.ends[place].flows)
        };
        let [sent, received] =
            ends_of(flow).map(|end| bits(map.rate_of(end.0)) / f64::from(others(end) + 1));
        let added = own_rate.map_or(sent.min(received), bits);
        move |hop| {
            let demand = |(pair, count): &([usize; 2], u32)| {
                let [sent, received] =
                    pair.map(|place| self.ends[place].rate / f64::from(self.ends[place].flows));
                sent.min(received) * f64::from(*count)
            };
            let carried =
                |link: &Link| link.pairs.iter().map(demand).sum::<f64>() + link.steady as f64;
            (self.links.get(&hop).map_or(0.0, carried) + added) / bits(map.rate(hop))
        }
    }

    /// The seconds in which a link would be through with what has been announced for it, and `more`.
    pub fn time_to_drain(&self, hop: Hop, more: Bytes, map: &NetworkMap) -> f64 {
        (self
            .links
            .get(&hop)
            .map_or(0.0, |link| link.announced.max(0.0))
            + more.0 as f64)
            * 8.0
            / bits(map.rate(hop))
    }
}
