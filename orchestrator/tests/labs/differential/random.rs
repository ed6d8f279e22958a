//! Seeded frames, rules and groups for the differential test. Each field has only a few values, so
//! that rules and frames often meet.

use etherparse::{PacketBuilder, VlanId};
use testbed_openflow::*;
use testbed_units::{QueueId, Rng, Seed};

const ETH_TYPE_IPV4: u16 = 0x0800;
const ETH_TYPE_VLAN: u16 = 0x8100;
const ETH_TYPE_MPLS: u16 = 0x8847;
const PROTOCOL_TCP: u8 = 6;
const DESTINATION_PORT: u16 = 9;

/// One of two addresses, 192.0.2.0 and 192.0.2.1.
fn random_address(rng: &mut Rng) -> u32 {
    0xc000_0200 + rng.below(2) as u32
}

/// A frame of one of a few flows, told from all others by `serial`.
pub fn frame(flow: u64, serial: u64) -> Vec<u8> {
    let mut rng = Seed(flow).rng();
    let destination_mac = [6, 0, 0, 0, 0, rng.below(2) as u8];
    let ethernet = PacketBuilder::ethernet2([6, 0, 0, 0, 0, 1], destination_mac);
    let from = random_address(&mut rng).to_be_bytes();
    let to = random_address(&mut rng).to_be_bytes();
    let ttl = *rng.pick(&[1, 2, 64, 64, 64]);
    let ip = if rng.below(3) == 0 {
        let vlan = VlanId::try_new(rng.below(2) as u16).unwrap();
        ethernet.single_vlan(vlan).ipv4(from, to, ttl)
    } else {
        ethernet.ipv4(from, to, ttl)
    };

    let payload = serial.to_be_bytes();
    let mut bytes = Vec::new();
    let written = match rng.below(5) {
        0 => ip.icmpv4_echo_request(1, 1).write(&mut bytes, &payload),
        1 | 2 => {
            let udp = ip.udp(rng.below(2) as u16, DESTINATION_PORT);
            udp.write(&mut bytes, &payload)
        }
        _ => {
            let tcp = ip.tcp(rng.below(2) as u16, DESTINATION_PORT, 0, 0);
            tcp.write(&mut bytes, &payload)
        }
    };
    written.unwrap();
    bytes
}

fn random_edit(rng: &mut Rng) -> Action {
    use Field::*;
    let kind = rng.below(12);
    let field = *rng.pick(&[
        EthSrc, EthDst, VlanVid, VlanPcp, IpDscp, IpEcn, TcpSrc, TcpDst, UdpSrc, UdpDst,
    ]);
    match kind {
        0 => Action::PushVlan(ETH_TYPE_VLAN),
        1 => Action::PopVlan,
        2 => Action::DecrementIpTtl,
        3 => *rng.pick(&[
            Action::SetIpTtl(7),
            Action::SetIpTtl(2),
            Action::PushMpls(ETH_TYPE_MPLS),
        ]),
        4 | 5 => Action::set(*rng.pick(&[Ipv4Src, Ipv4Dst]), random_address(rng)),
        _ => Action::set(field, rng.below(3) as u8),
    }
}

fn edits(rng: &mut Rng) -> Vec<Action> {
    let count = rng.below(3);
    (0..count).map(|_| random_edit(rng)).collect()
}

fn edits_and_output(rng: &mut Rng) -> Vec<Action> {
    let mut actions = edits(rng);
    if rng.below(2) == 0 {
        actions.push(Action::SetQueue(rng.below(QueueId::COUNT) as u32));
    }
    let port = *rng.pick(&[PortNo(2), PortNo(3), PortNo(4), PortNo::FLOOD]);
    actions.push(Action::output(port));
    actions
}

pub fn random_group(rng: &mut Rng, command: ModCommand) -> Message {
    let kind = *rng.pick(&[GroupKind::All, GroupKind::Select, GroupKind::FastFailover]);
    let mut buckets = Vec::new();
    for port in [2, 3] {
        buckets.push(Bucket {
            actions: edits_and_output(rng),
            ..Bucket::through(PortNo(port))
        });
    }
    let group = Group {
        id: GroupId(1),
        kind,
        buckets,
    };
    Message::GroupMod(GroupMod { command, group })
}

fn random_match(rng: &mut Rng) -> Match {
    let ip = Match::any().with(Field::EthType, ETH_TYPE_IPV4);
    let pair = ip
        .clone()
        .with(Field::Ipv4Src, random_address(rng))
        .with(Field::Ipv4Dst, random_address(rng));
    let connection = pair
        .clone()
        .with(Field::IpProto, PROTOCOL_TCP)
        .with(Field::TcpSrc, rng.below(2) as u8)
        .with(Field::TcpDst, DESTINATION_PORT);
    let tagged = Match::any().with_masked(Field::VlanVid, Field::TAGGED, Field::TAGGED);
    let choices = [Match::any(), ip, pair, connection, tagged];
    rng.pick(&choices).clone()
}

fn random_instructions(rng: &mut Rng, table: u8) -> Vec<Instruction> {
    match rng.below(4) {
        0 | 1 if table == 0 => vec![
            Instruction::ApplyActions(edits(rng)),
            Instruction::WriteActions(edits_and_output(rng)),
            Instruction::GotoTable(1),
        ],
        2 => {
            let mut actions = edits(rng);
            actions.push(Action::Group(GroupId(1)));
            vec![Instruction::ApplyActions(actions)]
        }
        _ => {
            let mut actions = edits_and_output(rng);
            actions.extend(edits_and_output(rng));
            vec![Instruction::ApplyActions(actions)]
        }
    }
}

pub fn random_rule(rng: &mut Rng) -> Message {
    let matching = random_match(rng);
    let table = rng.below(2) as u8;

    let command = *rng.pick(&[
        FlowCommand::Add,
        FlowCommand::Add,
        FlowCommand::Add,
        FlowCommand::ModifyStrict,
        FlowCommand::DeleteStrict,
    ]);
    let priority = matching.conditions().len() as u16;
    let mut rule = FlowMod::new(command, priority, matching);
    rule.filter.table = table;
    // A switch refuses to set a field that the match does not ensure.
    loop {
        rule.instructions = random_instructions(rng, table);
        if rule.check_consistency().is_ok() {
            return Message::FlowMod(rule);
        }
    }
}
