//! What the tracker has said of killed attempts, and of hosts that are lost or slow. Whatever waits
//! for a killed attempt or a lost host stops waiting.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, Result, anyhow};
use testbed_units::HostId;
use thiserror::Error;
use tokio::sync::watch;

use crate::job::Attempt;

/// The peer is lost, or no longer has what was asked of it. The tracker knows, or soon will.
#[derive(Debug, Error)]
#[error("the data is gone with its host")]
pub(super) struct Gone;

#[derive(Default)]
struct Losses {
    lost: BTreeSet<HostId>,
    /// How often each host has been lost. One that is back may have been lost for a moment only.
    counts: BTreeMap<HostId, u32>,
}

#[derive(Default)]
pub(super) struct Setbacks {
    killed: watch::Sender<BTreeSet<Attempt>>,
    losses: watch::Sender<Losses>,
    /// In the order in which they were found out.
    slow: watch::Sender<Vec<HostId>>,
}

impl Setbacks {
    pub fn note_killed(&self, attempt: Attempt) {
        self.killed.send_modify(|all| {
            all.insert(attempt);
        });
    }

    pub fn note_slow(&self, host: HostId) {
        self.slow.send_modify(|all| all.push(host));
    }

    pub fn note_lost(&self, host: HostId) {
        self.losses.send_modify(|losses| {
            losses.lost.insert(host);
            *losses.counts.entry(host).or_default() += 1;
        });
    }

    pub fn note_back(&self, host: HostId) {
        self.losses.send_modify(|losses| {
            losses.lost.remove(&host);
        });
    }

    pub fn is_killed(&self, attempt: Attempt) -> bool {
        self.killed.borrow().contains(&attempt)
    }

    /// The hosts that a chain of `copies` goes round, in a cluster of `hosts`. Slow ones are among
    /// them only while most hosts are left, and enough for all copies.
    pub fn hosts_to_avoid(&self, copies: usize, hosts: usize) -> Vec<HostId> {
        let most = hosts.saturating_sub(copies).min(hosts / 3);
        let mut avoided = self.losses.borrow().lost.clone();
        for &host in self.slow.borrow().iter() {
            if avoided.len() < most {
                avoided.insert(host);
            }
        }
        avoided.into_iter().collect()
    }

    /// Fails as soon as the attempt is killed, and then drops `work`.
    pub async fn unless_killed<T>(
        &self,
        attempt: Attempt,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let mut killed = self.killed.subscribe();
        tokio::select! {
            biased;
            _ = killed.wait_for(|all| all.contains(&attempt)) => Err(anyhow!("it was killed")),
            result = work => Ok(result),
        }
    }

    /// Watches both ends of a transfer, from now on.
    pub fn watch(&self, hosts: [HostId; 2]) -> LossWatch {
        let losses = self.losses.subscribe();
        let counts = hosts.map(|host| losses.borrow().counts.get(&host).copied());
        LossWatch {
            losses,
            hosts,
            counts,
        }
    }
}

#[derive(Clone)]
pub(super) struct LossWatch {
    losses: watch::Receiver<Losses>,
    hosts: [HostId; 2],
    /// How often each had been lost when the watch began.
    counts: [Option<u32>; 2],
}

impl LossWatch {
    /// Fails with [`Gone`] as soon as either host is lost, and then drops `work`.
    pub async fn unless_lost<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut losses = self.losses.clone();
        tokio::select! {
            biased;
            result = work => Ok(result),
            _ = losses.wait_for(|losses| self.has_lost_one(losses)) => Err(Error::new(Gone)),
        }
    }

    fn has_lost_one(&self, losses: &Losses) -> bool {
        let counts = self.hosts.map(|host| losses.counts.get(&host).copied());
        counts != self.counts || self.hosts.iter().any(|host| losses.lost.contains(host))
    }
}
