//! What each link is carrying, and what it still has to.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use testbed_units::{Bytes, Rate};

use crate::{Flow, Hop, NetworkMap, Path};

/// A flow that is sending. TCP takes what it gets; anything else has a rate of its own.
type Sender = (Flow, Option<Rate>);

#[derive(Default)]
struct Link {
    senders: Vec<Sender>,
    announced: f64,
}

#[derive(Default)]
pub(super) struct Outlook {
    links: HashMap<Hop, Link>,
    /// For each host, the flows that it is sending and those that it is receiving.
    hosts: HashMap<Ipv4Addr, [u32; 2]>,
}

fn bits(rate: Rate) -> f64 {
    rate.bits_per_second() as f64
}

impl Outlook {
    pub fn start(&mut self, sender: Sender, path: &Path) {
        path.iter().for_each(|&hop| self.links.entry(hop).or_default().senders.push(sender));
        self.hosts.entry(sender.0.source).or_default()[0] += 1;
        self.hosts.entry(sender.0.destination).or_default()[1] += 1;
    }

    pub fn stop(&mut self, flow: Flow, path: &Path) {
        path.iter().for_each(|&hop| {
            self.links.entry(hop).or_default().senders.retain(|sender| sender.0 != flow)
        });
        self.hosts.entry(flow.source).or_default()[0] -= 1;
        self.hosts.entry(flow.destination).or_default()[1] -= 1;
    }

    /// `sign` is 1 to add the bytes, and -1 to take them back.
    pub fn announce(&mut self, path: &Path, bytes: Bytes, sign: f64) {
        path.iter()
            .for_each(|&hop| self.links.entry(hop).or_default().announced += sign * bytes.0 as f64);
    }

    /// An even share of the sender's link or the receiver's, with `more` flows on each than there are. That is
    /// the first round of Hedera's natural demand, and needs no pass over all flows.
    fn demand(&self, (flow, own): Sender, more: u32, map: &NetworkMap) -> f64 {
        let share = |host, way: usize| {
            bits(map.rate_of(host))
                / f64::from(self.hosts.get(&host).map_or(0, |flows| flows[way]) + more)
        };
        own.map_or_else(|| share(flow.source, 0).min(share(flow.destination, 1)), bits)
    }

    /// The demand on a link as a share of its rate, if `newcomer` joined it.
    pub fn fullness(&self, hop: Hop, newcomer: Sender, map: &NetworkMap) -> f64 {
        let senders = self.links.get(&hop).into_iter().flat_map(|link| &link.senders);
        (senders.map(|&sender| self.demand(sender, 0, map)).sum::<f64>()
            + self.demand(newcomer, 1, map))
            / bits(map.rate(hop))
    }

    /// The seconds in which a link would be through with what has been announced for it, and `more`.
    pub fn time_to_drain(&self, hop: Hop, more: Bytes, map: &NetworkMap) -> f64 {
        (self.links.get(&hop).map_or(0.0, |link| link.announced.max(0.0)) + more.0 as f64) * 8.0
            / bits(map.rate(hop))
    }
}
