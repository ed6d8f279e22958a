//! Which controllers may change a switch, and which get its notices.

use testbed_openflow::{Action, ErrorCode, Message, PortNo, Role, RoleClaim, Subscriptions};
use testbed_switch::frame::Frame;
use testbed_switch::pipeline::{Effect, Roles};

use crate::support::*;

#[test]
fn a_spent_time_to_live_goes_only_to_controllers_that_ask() {
    const INVALID_TTL_ONLY: u32 = 0b100;
    let mut switch = switch_with_seed(1);
    let actions = vec![
        Action::SetIpTtl(1),
        Action::DecrementIpTtl,
        Action::output(PortNo(2)),
    ];
    install(&mut switch, ipv4_rule(actions));
    let frame = Frame::from_bytes(tcp(1, 2, 9));
    let (_, effects) = switch.forward(IN_PORT, &frame, at(0));
    let [Effect::Notify(notice)] = &effects[..] else {
        panic!("{effects:?}")
    };

    let mut roles = Roles::default();
    let subscribe = Message::SetAsync(Subscriptions {
        packet_in: [INVALID_TTL_ONLY, 0],
        ..Subscriptions::default()
    });
    roles.handle(2, subscribe, |_| panic!()).unwrap();
    assert!(!roles.wants(1, notice));
    assert!(roles.wants(2, notice));
}

fn ask(roles: &mut Roles, session: u64, message: Message) -> Result<Vec<Message>, ErrorCode> {
    let outcome = roles.handle(session, message, |_| Ok(Vec::new()));
    outcome.map_err(|refusal| refusal.code)
}

fn claim_master(generation: u64) -> Message {
    let role = Role::Master;
    Message::RoleRequest(RoleClaim { role, generation })
}

#[test]
fn a_new_master_makes_the_old_one_a_slave_that_cannot_write() {
    let mut roles = Roles::default();
    assert!(ask(&mut roles, 1, claim_master(u64::MAX)).is_ok());
    let wrapped_claim = ask(&mut roles, 2, claim_master(0));
    assert!(wrapped_claim.is_ok(), "generations wrap");

    let rule = Message::FlowMod(ipv4_rule(to_port(2)));
    assert_eq!(ask(&mut roles, 1, rule.clone()), Err(ErrorCode::IS_SLAVE));
    assert_eq!(ask(&mut roles, 2, rule), Ok(Vec::new()));

    let old_claim = ask(&mut roles, 1, claim_master(u64::MAX));
    assert_eq!(old_claim, Err(ErrorCode::ROLE_STALE));
}
