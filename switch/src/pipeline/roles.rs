//! The standing of each of a switch's controllers: its role (section 6.3.4), and the notices that it wants.

use std::collections::BTreeMap;

use testbed_openflow::{
    ErrorCode, Message, MultipartRequest, Refusal, Role, RoleClaim, Subscriptions,
};

#[derive(Clone, Copy, Debug)]
struct Standing {
    role: Role,
    subscriptions: Subscriptions,
}

impl Default for Standing {
    fn default() -> Self {
        Self {
            role: Role::Equal,
            subscriptions: Subscriptions::default(),
        }
    }
}

/// Sessions are told apart by any number.
#[derive(Debug, Default)]
pub struct Roles {
    sessions: BTreeMap<u64, Standing>,
    generation: Option<u64>,
}

impl Roles {
    /// Answers what concerns the session itself, and leaves the rest to `switch` if the role allows it.
    pub fn handle(
        &mut self,
        session: u64,
        message: Message,
        switch: impl FnOnce(Message) -> Result<Vec<Message>, Refusal>,
    ) -> Result<Vec<Message>, Refusal> {
        use Message::*;
        let standing = self.sessions.entry(session).or_default();
        let changes_state = match &message {
            MultipartRequest(self::MultipartRequest::TableFeatures(wanted)) => !wanted.is_empty(),
            other => matches!(
                other,
                PacketOut(_) | FlowMod(_) | GroupMod(_) | PortMod(_) | TableMod(_) | MeterMod(_)
            ),
        };
        match message {
            _ if changes_state && standing.role == Role::Slave => {
                ErrorCode::IS_SLAVE.refuse("a slave only reads")
            }
            // Controllers send this before they claim a role, and again after, so it is no error.
            SetConfig(_) if standing.role == Role::Slave => Ok(Vec::new()),
            GetAsyncRequest => Ok(vec![GetAsyncReply(standing.subscriptions)]),
            SetAsync(subscriptions) => {
                standing.subscriptions = subscriptions;
                Ok(Vec::new())
            }
            RoleRequest(claim) => Ok(vec![RoleReply(self.claim(session, claim)?)]),
            other => switch(other),
        }
    }

    fn claim(
        &mut self,
        session: u64,
        RoleClaim { role, generation }: RoleClaim,
    ) -> Result<RoleClaim, Refusal> {
        if matches!(role, Role::Master | Role::Slave) {
            if self
                .generation
                .is_some_and(|latest| (generation.wrapping_sub(latest) as i64) < 0)
            {
                return ErrorCode::ROLE_STALE.refuse("a later election has been held");
            }
            self.generation = Some(generation);
        }
        for deposed in self
            .sessions
            .values_mut()
            .filter(|other| [role, other.role] == [Role::Master; 2])
        {
            deposed.role = Role::Slave;
        }
        let standing = self.sessions.entry(session).or_default();
        if role != Role::Unchanged {
            standing.role = role;
        }
        Ok(RoleClaim {
            role: standing.role,
            generation: self.generation.unwrap_or(u64::MAX),
        })
    }

    pub fn wants(&self, session: u64, notice: &Message) -> bool {
        let Standing {
            role,
            subscriptions,
        } = self.sessions.get(&session).copied().unwrap_or_default();
        let (masks, reason) = match notice {
            Message::PacketIn(packet) => (subscriptions.packet_in, packet.reason as u8),
            Message::PortStatus(status) => (subscriptions.port_status, status.change as u8),
            Message::FlowRemoved(rule) => (subscriptions.flow_removed, rule.reason as u8),
            _ => return true,
        };
        masks[usize::from(role == Role::Slave)] >> reason & 1 == 1
    }

    pub fn forget(&mut self, session: u64) {
        self.sessions.remove(&session);
    }
}
