//! An interface's IPv4 address together with its subnet, as in `10.0.1.2/24`.

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub ip: Ipv4Addr,
    /// How many of the leading bits name the subnet.
    pub prefix: u8,
}

impl Address {
    /// The subnet, as its first address. A prefix over 32 counts as 32.
    pub fn network(self) -> Self {
        let host_bits = u32::BITS.saturating_sub(self.prefix.into());
        // A prefix of 0 needs a shift by all 32 bits, which `<<` does not allow.
        let mask = u32::MAX.checked_shl(host_bits).unwrap_or(0);
        Self {
            ip: Ipv4Addr::from_bits(self.ip.to_bits() & mask),
            ..self
        }
    }

    /// Whether `ip` is in the same subnet.
    pub fn contains(self, ip: Ipv4Addr) -> bool {
        let other = Self { ip, ..self };
        other.network() == self.network()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ip, self.prefix)
    }
}
