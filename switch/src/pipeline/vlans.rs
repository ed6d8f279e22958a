//! The VLANs of a port, which only the action `NORMAL` heeds, as in Open vSwitch.

use testbed_openflow::{Action, Field};

/// The VLAN of a frame that has no tag, at a port that gives it none.
pub(super) const NO_VLAN: u16 = 0;
const VLAN_ETHER_TYPE: u16 = 0x8100;

/// By default, every frame passes as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortVlans {
    /// The VLAN that passes without a tag.
    pub tag: Option<u16>,
    /// The VLANs that pass with their tags. `None` is all, and an access port has an empty list.
    pub trunks: Option<Vec<u16>>,
}

impl PortVlans {
    fn is_trunk_for(&self, vlan: u16) -> bool {
        self.trunks.as_ref().is_none_or(|it| it.contains(&vlan))
    }

    /// The VLAN of a frame that comes in with this tag. `None` if the port drops the frame.
    pub(super) fn vlan_of_arrival(&self, tag: u16) -> Option<u16> {
        match self.tag {
            Some(own) if tag == NO_VLAN => Some(own),
            _ => self.is_trunk_for(tag).then_some(tag),
        }
    }

    /// The tag with which a frame of this VLAN leaves. `None` if it may not.
    pub(super) fn tag_of_departure(&self, vlan: u16) -> Option<u16> {
        if self.tag == Some(vlan) {
            return Some(NO_VLAN);
        }
        self.is_trunk_for(vlan).then_some(vlan)
    }
}

/// The actions that change a frame's tag from one to the other.
pub(super) fn retag(from: u16, to: u16) -> Vec<Action> {
    if from == to {
        return Vec::new();
    }
    if to == NO_VLAN {
        return vec![Action::PopVlan];
    }
    vec![
        Action::PushVlanIfUntagged(VLAN_ETHER_TYPE),
        Action::set(Field::VlanVid, u128::from(to) | Field::TAGGED),
    ]
}
