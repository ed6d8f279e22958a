//! Messages that wait to go to switches.

use testbed_openflow::{Message, Packet};
use testbed_units::SwitchId;

pub type Outgoing = (SwitchId, Packet);

#[derive(Default)]
pub(crate) struct Outbox {
    pub packets: Vec<Outgoing>,
    last_xid: u32,
}

impl Outbox {
    /// Returns the transaction id that the reply will carry.
    pub fn send(&mut self, switch: SwitchId, message: Message) -> u32 {
        self.last_xid = self.last_xid.wrapping_add(1);
        self.packets.push((
            switch,
            Packet {
                xid: self.last_xid,
                message,
            },
        ));
        self.last_xid
    }
}
