//! What a switch knows of each of its controllers: its role (section 6.3.4), and the notices that
//! it wants.

use std::collections::BTreeMap;

use testbed_openflow::{
    ErrorCode, Message, MultipartRequest, Refusal, Role, RoleClaim, Subscriptions,
};

#[derive(Clone, Copy, Debug)]
struct Controller {
    role: Role,
    subscriptions: Subscriptions,
}

impl Default for Controller {
    fn default() -> Self {
        Self {
            role: Role::Equal,
            subscriptions: Subscriptions::default(),
        }
    }
}

/// The controllers of one switch. The caller tells their sessions apart by numbers of its choice.
#[derive(Debug, Default)]
pub struct Roles {
    sessions: BTreeMap<u64, Controller>,
    /// The number of the latest election of a master.
    generation: Option<u64>,
}

fn changes_switch(message: &Message) -> bool {
    match message {
        Message::PacketOut(_)
        | Message::FlowMod(_)
        | Message::GroupMod(_)
        | Message::PortMod(_)
        | Message::TableMod(_)
        | Message::MeterMod(_) => true,
        Message::MultipartRequest(MultipartRequest::TableFeatures(wanted)) => !wanted.is_empty(),
        _ => false,
    }
}

impl Roles {
    /// Answers what concerns the session itself, and leaves the rest to `pass_to_switch` if the
    /// role allows it.
    pub fn handle(
        &mut self,
        session: u64,
        message: Message,
        pass_to_switch: impl FnOnce(Message) -> Result<Vec<Message>, Refusal>,
    ) -> Result<Vec<Message>, Refusal> {
        let controller = self.sessions.entry(session).or_default();
        let is_slave = controller.role == Role::Slave;
        if is_slave && changes_switch(&message) {
            return ErrorCode::IS_SLAVE.refuse("a slave only reads");
        }
        match message {
            // Controllers send this before they claim a role, and again after, so it is no error.
            Message::SetConfig(_) if is_slave => Ok(Vec::new()),
            Message::GetAsyncRequest => Ok(vec![Message::GetAsyncReply(controller.subscriptions)]),
            Message::SetAsync(subscriptions) => {
                controller.subscriptions = subscriptions;
                Ok(Vec::new())
            }
            Message::RoleRequest(claim) => {
                let granted = self.claim(session, claim)?;
                Ok(vec![Message::RoleReply(granted)])
            }
            other => pass_to_switch(other),
        }
    }

    fn claim(&mut self, session: u64, claim: RoleClaim) -> Result<RoleClaim, Refusal> {
        if matches!(claim.role, Role::Master | Role::Slave) {
            if self.is_stale(claim.generation) {
                return ErrorCode::ROLE_STALE.refuse("a later election has been held");
            }
            self.generation = Some(claim.generation);
        }
        if claim.role == Role::Master {
            for other in self.sessions.values_mut() {
                if other.role == Role::Master {
                    other.role = Role::Slave;
                }
            }
        }
        let controller = self.sessions.entry(session).or_default();
        if claim.role != Role::Unchanged {
            controller.role = claim.role;
        }
        Ok(RoleClaim {
            role: controller.role,
            generation: self.generation.unwrap_or(u64::MAX),
        })
    }

    /// Generations wrap around, so the sign of their difference says which one is later.
    fn is_stale(&self, generation: u64) -> bool {
        self.generation
            .is_some_and(|latest| (generation.wrapping_sub(latest) as i64) < 0)
    }

    pub fn wants(&self, session: u64, notice: &Message) -> bool {
        let controller = self.sessions.get(&session).copied().unwrap_or_default();
        let subscriptions = controller.subscriptions;
        let (masks, reason) = match notice {
            Message::PacketIn(packet) => (subscriptions.packet_in, packet.reason as u8),
            Message::PortStatus(status) => (subscriptions.port_status, status.change as u8),
            Message::FlowRemoved(rule) => (subscriptions.flow_removed, rule.reason as u8),
            _ => return true,
        };
        let [as_master_or_equal, as_slave] = masks;
        let wanted_reasons = if controller.role == Role::Slave {
            as_slave
        } else {
            as_master_or_equal
        };
        wanted_reasons & (1 << reason) != 0
    }

    pub fn forget(&mut self, session: u64) {
        self.sessions.remove(&session);
    }
}
