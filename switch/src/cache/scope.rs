//! Which cache entries a change of rules can concern, so that the others need not be checked.

use std::ops::RangeInclusive;

use testbed_openflow::{Field, Match};

use super::key::SortedKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    All,
    /// The entries of one sender and one receiver, and perhaps only of one port of each.
    Between {
        hosts: u64,
        ports: Option<u32>,
    },
}

impl Scope {
    pub fn of_rule(table: u8, matching: &Match) -> Self {
        // Past the first table, a packet's addresses may no longer be those of its key.
        if table != 0 {
            return Self::All;
        }
        let Some(hosts) = exact_pair(matching, Field::Ipv4Src, Field::Ipv4Dst) else {
            return Self::All;
        };
        let tcp_ports = exact_pair(matching, Field::TcpSrc, Field::TcpDst);
        let udp_ports = exact_pair(matching, Field::UdpSrc, Field::UdpDst);
        let ports = tcp_ports.or(udp_ports).map(|ports| ports as u32);
        Self::Between { hosts, ports }
    }

    pub(super) fn key_ranges(self) -> Vec<RangeInclusive<SortedKey>> {
        let Self::Between { hosts, ports } = self else {
            return vec![SortedKey::first(0, None)..=SortedKey::last(u64::MAX, Some(u32::MAX))];
        };
        if ports.is_none() {
            return vec![SortedKey::first(hosts, None)..=SortedKey::last(hosts, Some(u32::MAX))];
        }
        // An entry without ports covers this connection too.
        vec![
            SortedKey::first(hosts, None)..=SortedKey::last(hosts, None),
            SortedKey::first(hosts, ports)..=SortedKey::last(hosts, ports),
        ]
    }
}

/// The values of two fields side by side, as a key has them, if the match fixes both exactly.
fn exact_pair(matching: &Match, source: Field, destination: Field) -> Option<u64> {
    let exact_value = |field| {
        let condition = matching.get(field)?;
        condition.is_exact().then_some(condition.value as u64)
    };
    Some(exact_value(source)? << destination.bits() | exact_value(destination)?)
}
