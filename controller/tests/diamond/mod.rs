use std::net::Ipv4Addr;

use testbed_controller::policy::Setting;
use testbed_controller::{Hop, HostPort, NetworkMap};
use testbed_openflow::{MacAddress, PortNo};
use testbed_units::{Announcement, Bytes, Flow, Moment, Seed, Speed, SwitchId};

pub const SETTING: Setting = Setting {
    seed: Seed(1),
    speed: Speed::REAL,
};
pub const START: Moment = Moment::ORIGIN;

pub fn hop(switch: usize, port: usize) -> Hop {
    Hop {
        switch: SwitchId(switch),
        port: PortNo(port as u32),
    }
}

pub fn host(number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0000 + number as u32)
}

pub fn host_at(number: usize, at: Hop) -> (Ipv4Addr, HostPort) {
    (
        host(number),
        HostPort {
            mac: MacAddress::from_bits(number as u64),
            at,
        },
    )
}

/// Switches 0 and 1, with four hosts each, joined through cores 2 (by port 5) and 3 (by port 6).
pub fn diamond() -> NetworkMap {
    let links = [0, 1].map(|edge| [3, 2].map(|core| [hop(edge, core + 3), hop(core, edge + 1)]));
    let hosts = (0..8).map(|index| host_at(index + 1, hop(index / 4, index % 4 + 1)));
    NetworkMap::new(4, links.as_flattened(), hosts.collect())
}

pub fn service(source: usize, destination: usize) -> Flow {
    Flow::tcp((host(source), 50060), (host(destination), 0)).from_service()
}

pub fn expected(source: usize, destination: usize, bytes: u64) -> Announcement {
    Announcement::Expected {
        flow: service(source, destination),
        total: Bytes(bytes),
        outstanding: Bytes(bytes),
    }
}
