//! What a switch says of itself in the handshake (section 7.3.1), and its settings (section 7.3.2).

use crate::DatapathId;
use crate::layout::layout;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Features {
    pub datapath: DatapathId,
    /// How many packets the switch can hold while the controller decides about them.
    pub buffers: u32,
    pub tables: u8,
    /// The number of this connection to the controller. The main one is 0.
    pub auxiliary: u8,
    pub capabilities: u32,
}
layout!(Features { datapath, buffers, tables, auxiliary + pad(2), capabilities + pad(4) });

impl Features {
    /// The capabilities of keeping statistics of flows, tables, ports and groups.
    pub const STATISTICS: u32 = 0xf;
    pub const QUEUE_STATISTICS: u32 = 1 << 6;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchConfig {
    pub flags: u16,
    /// How many bytes of a packet go to the controller, if no output action sent it there.
    pub miss_send_len: u16,
}
layout!(SwitchConfig {
    flags,
    miss_send_len
});

impl SwitchConfig {
    /// The flag that makes a switch drop IP fragments.
    pub const DROP_FRAGMENTS: u16 = 1;
}
