//! Notices a client that opens many connections to one service. Asking the controller about each
//! would hold them up, so they share one path for a while, as a *bundle*.

use std::collections::BTreeMap;
use std::time::Duration;

use testbed_units::{Flow, Moment, Speed};

/// So many connections within [`WINDOW`] make a bundle.
const CONNECTIONS_FOR_A_BUNDLE: usize = 20;
const WINDOW: Duration = Duration::from_millis(500);
/// A bundle ends after this long, so that connections that have become few and large get paths of
/// their own again.
const LIFETIME: Duration = Duration::from_secs(2);

struct Count {
    connections: usize,
    until: Moment,
}

/// Each bundle is known by its requests: the flow from any of the client's ports to the service.
pub(super) struct Bundles {
    speed: Speed,
    counts: BTreeMap<Flow, Count>,
    ends: BTreeMap<Flow, Moment>,
}

impl Bundles {
    pub fn new(speed: Speed) -> Self {
        Self {
            speed,
            counts: BTreeMap::new(),
            ends: BTreeMap::new(),
        }
    }

    pub fn contains(&self, requests: Flow) -> bool {
        self.ends.contains_key(&requests)
    }

    /// Counts a new connection. Returns whether a bundle starts with it.
    pub fn count(&mut self, requests: Flow, now: Moment) -> bool {
        let count = self.counts.entry(requests).or_insert(Count {
            connections: 0,
            until: now + self.speed.real_time(WINDOW),
        });
        count.connections += 1;
        if count.connections < CONNECTIONS_FOR_A_BUNDLE {
            return false;
        }
        self.counts.remove(&requests);
        self.ends
            .insert(requests, now + self.speed.real_time(LIFETIME));
        true
    }

    pub fn remove(&mut self, requests: Flow) {
        self.ends.remove(&requests);
    }

    /// Returns the bundles that have ended.
    pub fn expire(&mut self, now: Moment) -> Vec<Flow> {
        self.counts.retain(|_, count| now < count.until);
        let ended = self.ends.extract_if(.., |_, end| *end <= now);
        ended.map(|(requests, _)| requests).collect()
    }
}
