//! The rule that a set-field action may only name a field that the packet is sure to have (section
//! 7.2.5). The match shows which headers there are, and actions before it may push or pop some.

use crate::{Action, ErrorCode, Field, FlowCommand, FlowMod, Instruction, Match, Refusal};

impl FlowMod {
    pub fn check_consistency(&self) -> Result<(), Refusal> {
        if matches!(
            self.command,
            FlowCommand::Delete | FlowCommand::DeleteStrict
        ) {
            return Ok(());
        }
        let mut known = self.filter.matching.clone();
        for instruction in &self.instructions {
            if let Instruction::ApplyActions(actions) = instruction {
                known = check_list(known, actions)?;
            }
        }
        for instruction in &self.instructions {
            if let Instruction::WriteActions(actions) = instruction {
                // In an action set, fields are set after all pushes and pops.
                let mut in_order = actions.clone();
                in_order.sort_by_key(|action| matches!(action, Action::SetField(_)));
                check_list(known.clone(), &in_order)?;
            }
        }
        Ok(())
    }
}

/// Returns what is known of the packet's headers after the actions.
fn check_list(mut known: Match, actions: &[Action]) -> Result<Match, Refusal> {
    for action in actions {
        match *action {
            Action::PushVlan(_) => known = known.with(Field::VlanVid, Field::TAGGED),
            Action::PushMpls(kind) | Action::PopMpls(kind) | Action::PushPbb(kind) => {
                known = known
                    .with(Field::EthType, kind)
                    .with_masked(Field::IpProto, 0, 0);
            }
            Action::SetField(assignment) if !is_sure_to_have(&known, assignment.field) => {
                let name = assignment.field.info().name;
                return ErrorCode::ACTION_MATCH_INCONSISTENT.refuse(format!(
                    "the match does not ensure that a packet has {name}"
                ));
            }
            _ => {}
        }
    }
    Ok(known)
}

fn is_sure_to_have(known: &Match, field: Field) -> bool {
    // A match may ask whether there is a tag, but only a tag that is there can get a new id.
    let field = if field == Field::VlanVid {
        Field::VlanPcp
    } else {
        field
    };
    known.has_prerequisite_of(field)
}
