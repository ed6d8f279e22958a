//! Copies of OpenFlow messages, for captures. A slow subscriber loses copies, and never slows a
//! switch.

use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::time::SystemTime;

const MAX_QUEUED_MESSAGES: usize = 8192;

/// A copy of one OpenFlow message.
pub struct CapturedMessage {
    pub at: SystemTime,
    /// The switch's position in the lab.
    pub switch: usize,
    /// A number that differs between connections.
    pub session: u64,
    pub to_switch: bool,
    pub message: Vec<u8>,
    /// How many messages this subscriber has missed so far.
    pub missed: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    ToSwitch,
    ToController,
}

struct Subscriber {
    sender: SyncSender<CapturedMessage>,
    missed: u64,
}

impl Subscriber {
    /// Returns false if the subscriber has gone.
    fn offer(&mut self, copy: CapturedMessage) -> bool {
        match self.sender.try_send(copy) {
            Ok(()) => true,
            Err(TrySendError::Full(_)) => {
                self.missed += 1;
                true
            }
            Err(TrySendError::Disconnected(_)) => false,
        }
    }
}

#[derive(Default)]
pub(super) struct MessageTap {
    subscribers: Vec<Subscriber>,
    /// The position in the lab of the switch in each slot.
    pub positions: Vec<usize>,
}

impl MessageTap {
    pub fn subscribe(&mut self) -> Receiver<CapturedMessage> {
        let (sender, receiver) = sync_channel(MAX_QUEUED_MESSAGES);
        self.subscribers.push(Subscriber { sender, missed: 0 });
        receiver
    }

    pub fn record(&mut self, slot: usize, session: u64, direction: Direction, message: &[u8]) {
        self.subscribers.retain_mut(|subscriber| {
            subscriber.offer(CapturedMessage {
                at: SystemTime::now(),
                switch: self.positions[slot],
                session,
                to_switch: direction == Direction::ToSwitch,
                message: message.to_vec(),
                missed: subscriber.missed,
            })
        });
    }
}
