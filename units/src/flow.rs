//! What a policy can place: one direction of one connection, or of all connections to or from a service.

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Flow {
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
    pub protocol: Protocol,
    /// `None` is any. A client's port cannot be known before it connects.
    pub source_port: Option<u16>,
    pub destination_port: Option<u16>,
}

impl Flow {
    pub fn tcp(
        (source, source_port): (Ipv4Addr, u16),
        (destination, destination_port): (Ipv4Addr, u16),
    ) -> Self {
        let [source_port, destination_port] = [source_port, destination_port].map(Some);
        Self {
            source,
            destination,
            protocol: Protocol::Tcp,
            source_port,
            destination_port,
        }
    }

    pub fn reversed(self) -> Self {
        let Self {
            source,
            destination,
            protocol,
            source_port,
            destination_port,
        } = self;
        Self {
            source: destination,
            destination: source,
            protocol,
            source_port: destination_port,
            destination_port: source_port,
        }
    }

    /// All that the same service sends to the same host.
    pub fn from_service(self) -> Self {
        Self {
            destination_port: None,
            ..self
        }
    }

    pub fn is_one_connection(self) -> bool {
        self.source_port.is_some() && self.destination_port.is_some()
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.source_port, self.destination_port]
            .map(|port| port.map_or("*".into(), |port| port.to_string()));
        write!(f, "{}:{from} > {}:{to}", self.source, self.destination)
    }
}
