//! What a controller may do (section 7.3.9), and which messages a switch sends it without being
//! asked (section 7.3.10).

use bytes::BufMut;

use crate::ErrorCode;
use crate::codec::{Codec, Parsed, Reader};
use crate::layout::layout;

/// The standing of one controller among those of a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A request for this role only asks what the present one is.
    Unchanged = 0,
    /// The controller has full access, and others may have it too.
    Equal = 1,
    /// The controller has full access, and any earlier master becomes a slave.
    Master = 2,
    /// The controller may only read.
    Slave = 3,
}

impl Codec for Role {
    fn parse(reader: &mut Reader) -> Parsed<Self> {
        match reader.read::<u32>()? {
            0 => Ok(Self::Unchanged),
            1 => Ok(Self::Equal),
            2 => Ok(Self::Master),
            3 => Ok(Self::Slave),
            number => ErrorCode::ROLE_UNKNOWN.refuse(format!("{number} is undefined")),
        }
    }

    fn emit(&self, out: &mut Vec<u8>) {
        out.put_u32(*self as u32);
    }
}

/// The body of a role request, and of its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoleClaim {
    pub role: Role,
    /// This counts the elections of a master, so that a switch can recognise a stale claim.
    pub generation: u64,
}
layout!(RoleClaim { role + pad(4), generation });

/// Which messages a controller wants without asking. Each kind of message has two masks, with a bit
/// for each reason to send it. The first holds for a master or an equal, the second for a slave.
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

/// By section 6.1.1, a controller hears of everything but expired TTLs, and a slave only of ports.
impl Default for Subscriptions {
    fn default() -> Self {
        const NOTHING: u32 = 0;
        const NO_MATCH_OR_ACTION: u32 = 0b11;
        const EVERY_PORT_CHANGE: u32 = 0b111;
        const EVERY_REMOVAL_REASON: u32 = 0b1111;

        Self {
            packet_in: [NO_MATCH_OR_ACTION, NOTHING],
            port_status: [EVERY_PORT_CHANGE, EVERY_PORT_CHANGE],
            flow_removed: [EVERY_REMOVAL_REASON, NOTHING],
        }
    }
}
