//! An interface's IPv4 address.

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub ip: Ipv4Addr,
    pub prefix: u8,
}

impl Address {
    /// The subnet, as its first address.
    pub fn network(self) -> Self {
        let mask = u32::MAX
            .checked_shl(32 - u32::from(self.prefix))
            .unwrap_or(0);
        Self {
            ip: Ipv4Addr::from_bits(self.ip.to_bits() & mask),
            ..self
        }
    }

    pub fn contains(self, ip: Ipv4Addr) -> bool {
        Self { ip, ..self }.network() == self.network()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ip, self.prefix)
    }
}
