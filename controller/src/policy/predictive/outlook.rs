//! What each link is carrying, and what it still has to.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use testbed_units::{Bytes, Rate};

use crate::{Flow, Hop, NetworkMap, Path};

/// A flow that is sending.
#[derive(Clone, Copy)]
struct Sender {
    flow: Flow,
    /// Its hosts' places in [`Outlook::ends`].
    ends: [usize; 2],
    /// TCP takes what it gets. Anything else has a rate of its own.
    own_rate: Option<f64>,
}

/// One direction of a host's own link.
#[derive(Clone, Copy, Default)]
struct End {
    flows: u32,
    rate: f64,
}

#[derive(Default)]
struct Link {
    senders: Vec<Sender>,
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
            self.ends[place] =
                End { flows: self.ends[place].flows + 1, rate: bits(map.rate_of(end.0)) };
            place
        });
        let sender = Sender { flow, ends, own_rate: own_rate.map(bits) };
        path.iter().for_each(|&hop| self.links.entry(hop).or_default().senders.push(sender));
    }

    pub fn stop(&mut self, flow: Flow, path: &Path) {
        path.iter().for_each(|&hop| {
            self.links.entry(hop).or_default().senders.retain(|sender| sender.flow != flow)
        });
        ends_of(flow).iter().for_each(|end| self.ends[self.places[end]].flows -= 1);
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
        let others = |end| self.places.get(&end).map_or(0, |&place| self.ends[place].flows);
        let [sent, received] =
            ends_of(flow).map(|end| bits(map.rate_of(end.0)) / f64::from(others(end) + 1));
        let added = own_rate.map_or(sent.min(received), bits);
        move |hop| {
            let demand = |sender: &Sender| {
                let [sent, received] = sender
                    .ends
                    .map(|place| self.ends[place].rate / f64::from(self.ends[place].flows));
                sender.own_rate.unwrap_or(sent.min(received))
            };
            let senders = self.links.get(&hop).into_iter().flat_map(|link| &link.senders);
            (senders.map(demand).sum::<f64>() + added) / bits(map.rate(hop))
        }
    }

    /// The seconds in which a link would be through with what has been announced for it, and `more`.
    pub fn time_to_drain(&self, hop: Hop, more: Bytes, map: &NetworkMap) -> f64 {
        (self.links.get(&hop).map_or(0.0, |link| link.announced.max(0.0)) + more.0 as f64) * 8.0
            / bits(map.rate(hop))
    }
}
