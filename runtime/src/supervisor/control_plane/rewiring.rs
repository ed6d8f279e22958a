//! Has the control plane follow an edit of the lab.

use anyhow::Result;
use testbed_labfile::{BadInput, Control, ProgramKind, RealLab};
use testbed_openflow::{FlowCommand, FlowFilter, FlowMod, Match, Message};
use testbed_units::SwitchId;

use super::ControlPlane;
use crate::openflow::converse;
use crate::plan::{Origins, gone};
use crate::supervisor::network::Network;

/// For each switch of `lab`, its number in `old_lab`, if it was there and had the same controllers.
fn keeping_their_control(
    old_lab: &RealLab,
    lab: &RealLab,
    origins: &Origins,
) -> Vec<Option<SwitchId>> {
    let mut kept = Vec::new();
    for (switch, origin) in lab.switches.iter().zip(&origins.switches) {
        kept.push(origin.filter(|old| old_lab.switches[old.0].control == switch.control));
    }
    kept
}

impl ControlPlane {
    pub fn check_rewiring(&self, lab: &RealLab) -> Result<(), BadInput> {
        match lab.own_routing() {
            Some(own) if own.kind == ProgramKind::Script && self.built_in.is_some() => {
                Err(BadInput(format!(
                    "the routing {} is a script, which is told of the network only once; \
                     change the lab file, or use a built-in routing",
                    own.name
                )))
            }
            _ => Ok(()),
        }
    }

    /// Hangs up on the switches that are about to go, or to get other controllers.
    pub fn release_switches(
        &self,
        old_lab: &RealLab,
        lab: &RealLab,
        origins: &Origins,
    ) -> Result<()> {
        let kept = keeping_their_control(old_lab, lab, origins);
        let leaving = gone(old_lab.switches.len(), kept.iter().flatten().map(|id| id.0));
        for &position in &leaving {
            self.relay.detach(&old_lab.switches[position].name);
        }
        match &self.built_in {
            Some(built_in) => built_in
                .controller
                .release(leaving.into_iter().map(SwitchId).collect()),
            None => Ok(()),
        }
    }

    /// Returns once the built-in controller's switches have their rules. Other controllers are not
    /// waited for.
    pub fn rewire(
        &self,
        old_lab: &RealLab,
        lab: &RealLab,
        origins: &Origins,
        network: &Network,
    ) -> Result<()> {
        let kept = keeping_their_control(old_lab, lab, origins);
        for (position, switch) in lab.switches.iter().enumerate() {
            if kept[position].is_some() {
                continue;
            }
            let origin = origins.switches[position];
            if origin.is_some_and(|old| old_lab.switches[old.0].control != Control::Nobody) {
                // A controller expects to find the tables empty.
                let erase = FlowMod {
                    filter: FlowFilter::covered_by(Match::any()),
                    ..FlowMod::new(FlowCommand::Delete, 0, Match::any())
                };
                converse(
                    &self.folder.switch_socket(switch),
                    [Message::FlowMod(erase)],
                )?;
            }
            self.attach(lab, switch)?;
        }
        match &self.built_in {
            Some(built_in) => built_in.rewire(lab, network, &kept, self.seed),
            None => Ok(()),
        }
    }
}
