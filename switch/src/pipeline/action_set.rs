//! The action set, which a packet gathers on its way through the tables (section 5.10).

use std::collections::BTreeMap;

use testbed_openflow::{Action, Field};

/// Holds at most one action of each kind, and one assignment for each field.
#[derive(Default)]
pub(super) struct ActionSet {
    actions: BTreeMap<Position, Action>,
}

/// Sorts actions into the order in which they are carried out.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    CopyTtlIn,
    PopVlan,
    PopMpls,
    PopPbb,
    PushMpls,
    PushPbb,
    PushVlan,
    CopyTtlOut,
    DecrementMplsTtl,
    DecrementIpTtl,
    SetMplsTtl,
    SetIpTtl,
    SetField(Field),
    SetQueue,
    Group,
    Output,
}

impl Position {
    fn of(action: Action) -> Self {
        match action {
            Action::CopyTtlIn => Self::CopyTtlIn,
            Action::PopVlan => Self::PopVlan,
            Action::PopMpls(_) => Self::PopMpls,
            Action::PopPbb => Self::PopPbb,
            Action::PushMpls(_) => Self::PushMpls,
            Action::PushPbb(_) => Self::PushPbb,
            Action::PushVlan(_) | Action::PushVlanIfUntagged(_) => Self::PushVlan,
            Action::CopyTtlOut => Self::CopyTtlOut,
            Action::DecrementMplsTtl => Self::DecrementMplsTtl,
            Action::DecrementIpTtl => Self::DecrementIpTtl,
            Action::SetMplsTtl(_) => Self::SetMplsTtl,
            Action::SetIpTtl(_) => Self::SetIpTtl,
            Action::SetField(assignment) => Self::SetField(assignment.field),
            Action::SetQueue(_) => Self::SetQueue,
            Action::Group(_) => Self::Group,
            Action::Output(_) => Self::Output,
        }
    }
}

impl ActionSet {
    /// Each action replaces an earlier one of its kind.
    pub fn write(&mut self, actions: &[Action]) {
        for &action in actions {
            self.actions.insert(Position::of(action), action);
        }
    }

    pub fn into_list(mut self) -> Vec<Action> {
        // A group takes the place of an output.
        if self.actions.contains_key(&Position::Group) {
            self.actions.remove(&Position::Output);
        }
        self.actions.into_values().collect()
    }
}
