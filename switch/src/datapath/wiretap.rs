//! Copies of OpenFlow messages, for captures. A slow listener loses copies; it never slows a switch.

use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::time::SystemTime;

const QUEUED_MESSAGES: usize = 8192;

pub struct Overheard {
    pub at: SystemTime,
    /// The switch's position in the datapath's list.
    pub switch: usize,
    /// Differs between connections.
    pub session: u64,
    pub to_switch: bool,
    pub message: Vec<u8>,
    /// Messages that this listener has missed so far.
    pub missed: u64,
}

#[derive(Default)]
pub(super) struct Wiretap(Vec<(SyncSender<Overheard>, u64)>);

impl Wiretap {
    pub fn subscribe(&mut self) -> Receiver<Overheard> {
        let (sender, receiver) = sync_channel(QUEUED_MESSAGES);
        self.0.push((sender, 0));
        receiver
    }

    pub fn record(&mut self, switch: usize, session: u64, to_switch: bool, message: &[u8]) {
        self.0.retain_mut(|(listener, missed)| {
            let (at, message) = (SystemTime::now(), message.to_vec());
            let outcome = listener.try_send(Overheard {
                at,
                switch,
                session,
                to_switch,
                message,
                missed: *missed,
            });
            *missed += u64::from(outcome.is_err());
            !matches!(outcome, Err(TrySendError::Disconnected(_)))
        });
    }
}
