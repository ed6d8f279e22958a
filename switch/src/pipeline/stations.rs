//! What the port `NORMAL` has learnt, as an ordinary Ethernet switch does: behind which port each
//! address was last seen.

use std::collections::HashMap;
use std::time::Duration;

use testbed_openflow::{Field, PortNo};
use testbed_units::Moment;

use crate::headers::Headers;

/// IEEE 802.1D recommends this time for forgetting an address.
const AGEING_TIME: Duration = Duration::from_secs(300);
/// Frames for further addresses are flooded.
const MAX_STATIONS: usize = 16_384;
const GROUP_BIT: u128 = 1 << 40;
/// The sixteen addresses from here on are for neighbours only, such as those of LLDP and STP.
const FIRST_LINK_LOCAL: u128 = 0x0180_c200_0000;

/// An address in one VLAN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Station {
    vlan: u16,
    address: u64,
}

impl Station {
    /// `None` for the address of a group.
    fn at(headers: &Headers, field: Field, vlan: u16) -> Option<Self> {
        let address = headers.get(field).filter(|it| it & GROUP_BIT == 0)?;
        Some(Self {
            vlan,
            address: address as u64,
        })
    }
}

/// A sender, seen at a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    station: Station,
    port: PortNo,
    is_news: bool,
}

#[derive(Debug, Default)]
pub(super) struct Stations {
    /// Each with its port, and when it was last seen there.
    known: HashMap<Station, (PortNo, Moment)>,
    /// Whether some frames now go elsewhere than when this was last reset.
    pub has_changed: bool,
}

pub(super) fn is_for_neighbours_only(headers: &Headers) -> bool {
    headers
        .get(Field::EthDst)
        .is_some_and(|it| it & !0xf == FIRST_LINK_LOCAL)
}

impl Stations {
    fn port_of(&self, station: Station) -> Option<PortNo> {
        self.known.get(&station).map(|&(port, _)| port)
    }

    pub fn port_of_receiver(&self, headers: &Headers, vlan: u16) -> Option<PortNo> {
        self.port_of(Station::at(headers, Field::EthDst, vlan)?)
    }

    pub fn sighting_of_sender(
        &self,
        headers: &Headers,
        vlan: u16,
        port: PortNo,
    ) -> Option<Sighting> {
        let station = Station::at(headers, Field::EthSrc, vlan).filter(|_| port.is_physical())?;
        Some(Sighting {
            station,
            port,
            is_news: self.port_of(station) != Some(port),
        })
    }

    pub fn learn(&mut self, sighting: Sighting, now: Moment) {
        let earlier_port = self.port_of(sighting.station);
        if earlier_port != Some(sighting.port) {
            // The flow cache tells of its packets late, when their sender may have moved on.
            let is_full = earlier_port.is_none() && self.known.len() >= MAX_STATIONS;
            if !sighting.is_news || is_full {
                return;
            }
            self.has_changed = true;
        }
        self.known.insert(sighting.station, (sighting.port, now));
    }

    pub fn forget_port(&mut self, port: PortNo) {
        self.forget_where(|at, _| at == port);
    }

    pub fn forget_silent(&mut self, now: Moment) {
        self.forget_where(|_, last_seen| now.since(last_seen) >= AGEING_TIME);
    }

    fn forget_where(&mut self, is_gone: impl Fn(PortNo, Moment) -> bool) {
        let count_before = self.known.len();
        self.known
            .retain(|_, &mut (port, last_seen)| !is_gone(port, last_seen));
        self.has_changed |= self.known.len() != count_before;
    }
}
