//! What a controller may do (section 7.3.9), and which notices it gets (section 7.3.10).

use crate::wire::{layout, numbered};

numbered!(Role: u32, ROLE_UNKNOWN { Unchanged, Equal, Master, Slave });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoleClaim {
    pub role: Role,
    /// Counts the elections of a master, so that a late claim can be told.
    pub generation: u64,
}
layout!(RoleClaim { role + 4, generation });

/// For each kind of notice, a bit for each reason: first as a master or an equal, then as a slave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscriptions {
    pub packet_in: [u32; 2],
    pub port_status: [u32; 2],
    pub flow_removed: [u32; 2],
}
layout!(Subscriptions {
    packet_in,
    port_status,
    flow_removed
});

/// Section 6.1.1: all but expired TTLs, and for a slave only ports.
impl Default for Subscriptions {
    fn default() -> Self {
        Self {
            packet_in: [0b11, 0],
            port_status: [0b111; 2],
            flow_removed: [0b1111, 0],
        }
    }
}
