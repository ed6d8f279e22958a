//! The addresses that the controller has asked for by ARP, and the packets that wait for the
//! answers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use testbed_openflow::PacketIn;
use testbed_units::{Moment, SwitchId};

const TIMEOUT: Duration = Duration::from_millis(900);
// These bound what hosts can make the controller remember.
const MAX_LOOKUPS: usize = 256;
const MAX_WAITING_PACKETS: usize = 8;

/// A host's packet, and the switch that sent it to the controller.
pub(super) struct Arrival {
    pub switch: SwitchId,
    pub packet: PacketIn,
}

struct Lookup {
    started: Moment,
    waiting: Vec<Arrival>,
}

#[derive(Default)]
pub(super) struct Lookups {
    by_address: BTreeMap<Ipv4Addr, Lookup>,
}

impl Lookups {
    pub fn is_under_way(&self, address: Ipv4Addr) -> bool {
        self.by_address.contains_key(&address)
    }

    pub fn is_full(&self) -> bool {
        self.by_address.len() >= MAX_LOOKUPS
    }

    /// Keeps a packet until `address` is found, unless too many wait for it already.
    pub fn hold(&mut self, address: Ipv4Addr, arrival: Arrival, now: Moment) {
        let lookup = self.by_address.entry(address).or_insert(Lookup {
            started: now,
            waiting: Vec::new(),
        });
        if lookup.waiting.len() < MAX_WAITING_PACKETS {
            lookup.waiting.push(arrival);
        }
    }

    /// Ends the lookup of an address that has been found, and returns the packets that waited.
    pub fn finish(&mut self, address: Ipv4Addr) -> Vec<Arrival> {
        match self.by_address.remove(&address) {
            Some(lookup) => lookup.waiting,
            None => Vec::new(),
        }
    }

    /// Gives up on the addresses that nobody has answered for, and drops their packets.
    pub fn expire(&mut self, now: Moment) {
        self.by_address
            .retain(|_, lookup| now.since(lookup.started) < TIMEOUT);
    }
}
