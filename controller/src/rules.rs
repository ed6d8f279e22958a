//! The priority of each kind of rule that the controller installs, from the highest to the lowest,
//! and the one form of rule that several kinds share.

use testbed_openflow::{Action, FlowMod, Match, PortNo};

/// The probes that find links go to the controller, whatever else the table holds.
pub(crate) const LLDP_PRIORITY: u16 = u16::MAX;
/// ARP goes to the controller, which answers it.
pub(crate) const ARP_PRIORITY: u16 = 300;
/// One placed connection. Its rule wins over that of its service.
pub(crate) const CONNECTION_PRIORITY: u16 = 220;
/// One placed service, which is all that one port of a host sends to another host.
pub(crate) const SERVICE_PRIORITY: u16 = 200;
/// Flows that are not placed yet go to the controller, if the policy watches connections.
pub(crate) const CATCHER_PRIORITY: u16 = 150;
/// The standing rules lead to every known host.
pub(crate) const STANDING_PRIORITY: u16 = 100;
/// On a network that is being explored, all other packets go to the controller.
pub(crate) const TABLE_MISS_PRIORITY: u16 = 0;

/// Adds a rule that sends what it matches to the controller.
pub(crate) fn to_controller(priority: u16, matching: Match) -> FlowMod {
    FlowMod::add(priority, matching, vec![Action::output(PortNo::CONTROLLER)])
}
