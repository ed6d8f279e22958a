//! The model of a switch.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use testbed_units::SwitchId;

use crate::Position;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub name: String,
    /// The datapath id, by which a controller knows it.
    pub dpid: u64,
    /// Its position in the lab file. It keeps this number when a running lab loses other switches.
    pub serial: usize,
    pub control: Control,
    pub position: Option<Position>,
}

/// Who gives a switch its rules. In a lab file, that is the lab's routing for all of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Control {
    #[default]
    Routing,
    Nobody,
    /// Controllers that listen on TCP, each with the addresses at which to look for it in turn.
    Remote(Vec<Vec<SocketAddr>>),
}

impl Switch {
    /// The n-th switch has the datapath id n.
    pub(crate) fn usual(name: &str, id: SwitchId) -> Self {
        Self {
            name: name.into(),
            dpid: id.0 as u64 + 1,
            serial: id.0,
            control: Control::default(),
            position: None,
        }
    }
}
