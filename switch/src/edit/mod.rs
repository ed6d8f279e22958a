//! The actions that change a frame (section 5.12). One that finds no header to act on does nothing.
//! Checksums are adjusted rather than made anew, so a wrong one stays wrong.

mod set_field;
mod tags;
mod ttl;

use testbed_openflow::{Action, Field};

use crate::frame::Frame;
use crate::layers::{Layers, Network};
use set_field::set_field;
use ttl::Ttl;
pub(crate) use ttl::TtlExpired;

/// Whether the kernel can do this, and can still cut up and checksum a burst afterwards.
pub(crate) fn is_cacheable(action: &Action) -> bool {
    use Field::*;
    match action {
        Action::SetField(assignment) => matches!(
            assignment.field,
            EthDst
                | EthSrc
                | VlanVid
                | VlanPcp
                | IpDscp
                | IpEcn
                | Ipv4Src
                | Ipv4Dst
                | TcpSrc
                | TcpDst
                | UdpSrc
                | UdpDst
        ),
        Action::PushVlan(_)
        | Action::PushVlanIfUntagged(_)
        | Action::PopVlan
        | Action::SetIpTtl(_)
        | Action::DecrementIpTtl => true,
        _ => false,
    }
}

pub(crate) fn apply(frame: &mut Frame, action: &Action) -> Result<(), TtlExpired> {
    let layers = Layers::of(&frame.bytes);
    if let Action::SetField(assignment) = *action {
        set_field(frame, &layers, assignment);
        return Ok(());
    }
    // The other actions need a whole Ethernet header.
    if layers.network > frame.bytes.len() {
        return Ok(());
    }
    let is_mpls = layers.kind == Network::Mpls;
    let is_ip = matches!(layers.kind, Network::Ipv4 | Network::Ipv6);
    let outer_ttl = Ttl::in_header(layers.kind, layers.network);
    match (*action, outer_ttl) {
        (Action::PushVlan(ether_type), _) => tags::push_vlan(frame, &layers, ether_type),
        (Action::PushVlanIfUntagged(ether_type), _) if !layers.is_tagged() => {
            tags::push_vlan(frame, &layers, ether_type);
        }
        (Action::PopVlan, _) => tags::pop_vlan(frame, &layers),
        (Action::PushMpls(ether_type), _) => tags::push_mpls(frame, &layers, ether_type),
        (Action::PopMpls(ether_type), _) => tags::pop_mpls(frame, &layers, ether_type),
        (Action::PushPbb(ether_type), _) => tags::push_pbb(frame, &layers, ether_type),
        (Action::PopPbb, _) => tags::pop_pbb(frame, &layers),
        (Action::SetMplsTtl(value), Some(ttl)) if is_mpls => ttl.set(frame, value),
        (Action::SetIpTtl(value), Some(ttl)) if is_ip => ttl.set(frame, value),
        (Action::DecrementMplsTtl, Some(ttl)) if is_mpls => ttl.decrement(frame)?,
        (Action::DecrementIpTtl, Some(ttl)) if is_ip => ttl.decrement(frame)?,
        (Action::CopyTtlOut, Some(outer)) if is_mpls => {
            if let Some(inner) = Ttl::under_label(&frame.bytes, layers.network) {
                outer.set(frame, inner.get(frame));
            }
        }
        (Action::CopyTtlIn, Some(outer)) if is_mpls => {
            if let Some(inner) = Ttl::under_label(&frame.bytes, layers.network) {
                inner.set(frame, outer.get(frame));
            }
        }
        _ => {}
    }
    Ok(())
}
