//! Messages that wait to go to switches, and changes that wait to be made on hosts' own links.

use testbed_openflow::{Envelope, Message, PacketOut, PortNo};
use testbed_units::{Flow, QueueId, SwitchId};

/// A message, and the switch that it is for.
pub type Outgoing = (SwitchId, Envelope);

/// A flow, and the queue that it is to take on its sender's own link. `None` is the usual one.
pub type HostQueueChange = (Flow, Option<QueueId>);

#[derive(Default)]
pub(crate) struct Outbox {
    packets: Vec<Outgoing>,
    last_xid: u32,
    pub host_queue_changes: Vec<HostQueueChange>,
}

impl Outbox {
    /// Queues a message, and returns the transaction id that its reply will carry.
    pub fn send(&mut self, switch: SwitchId, message: Message) -> u32 {
        self.last_xid = self.last_xid.wrapping_add(1);
        let xid = self.last_xid;
        self.packets.push((switch, Envelope { xid, message }));
        xid
    }

    /// Queues the reply to the switch's request with this transaction id.
    pub fn reply(&mut self, switch: SwitchId, xid: u32, message: Message) {
        self.packets.push((switch, Envelope { xid, message }));
    }

    /// Has a switch send a frame out of one of its ports.
    pub fn send_frame(&mut self, switch: SwitchId, port: PortNo, frame: Vec<u8>) {
        self.send(switch, Message::PacketOut(PacketOut::through(port, frame)));
    }

    pub fn len(&self) -> usize {
        self.packets.len()
    }

    /// Empties the outbox, and returns its messages in order.
    pub fn take(&mut self) -> Vec<Outgoing> {
        std::mem::take(&mut self.packets)
    }
}
