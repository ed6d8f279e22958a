//! The transfers that are under way, and the order in which they wait to be offered to a script.

use std::collections::BTreeMap;

use testbed_units::{Bytes, Flow};

/// While so many transfers wait for a slow script, further ones are not offered to it.
const MAX_WAITING: usize = 1 << 16;

/// How the controller has learnt of a transfer.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// An agent has announced so many bytes.
    Announced(Bytes),
    /// A switch has sent the first packet of one direction of a connection.
    FirstPacket,
}

enum Stage {
    Waiting { turn: u64 },
    Offered { id: u64 },
}

pub(super) struct Transfer {
    pub flow: Flow,
    pub origin: Origin,
}

#[derive(Default)]
pub(super) struct Transfers {
    stages: BTreeMap<Flow, Stage>,
    /// The transfers that have not been offered yet, by turn.
    waiting: BTreeMap<u64, Transfer>,
    last_turn: u64,
    last_id: u64,
}

impl Transfers {
    pub fn contains(&self, flow: Flow) -> bool {
        self.stages.contains_key(&flow)
    }

    pub fn flows(&self) -> Vec<Flow> {
        self.stages.keys().copied().collect()
    }

    /// The id under which a flow's present transfer has been offered.
    pub fn id_of(&self, flow: Flow) -> Option<u64> {
        match *self.stages.get(&flow)? {
            Stage::Offered { id } => Some(id),
            Stage::Waiting { .. } => None,
        }
    }

    /// Queues a transfer, unless its flow has one already or the queue is full.
    pub fn begin(&mut self, flow: Flow, origin: Origin) {
        if self.contains(flow) || self.waiting.len() >= MAX_WAITING {
            return;
        }
        self.last_turn += 1;
        let turn = self.last_turn;
        self.stages.insert(flow, Stage::Waiting { turn });
        self.waiting.insert(turn, Transfer { flow, origin });
    }

    /// Forgets the transfer that has waited longest, and returns it.
    pub fn take_next(&mut self) -> Option<Transfer> {
        let (_, transfer) = self.waiting.pop_first()?;
        self.stages.remove(&transfer.flow);
        Some(transfer)
    }

    /// Notes that a flow's transfer is being offered, and returns its id.
    pub fn offer(&mut self, flow: Flow) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.stages.insert(flow, Stage::Offered { id });
        id
    }

    pub fn end(&mut self, flow: Flow) {
        if let Some(Stage::Waiting { turn }) = self.stages.remove(&flow) {
            self.waiting.remove(&turn);
        }
    }
}
