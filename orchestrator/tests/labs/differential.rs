//! The same seeded rules and frames through a switch with its cache and without. This program runs itself
//! on a host that has four links to the switch, and there sends, listens and plays the controller.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use etherparse::{PacketBuilder, VlanId};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, bind, send, socket};
use testbed_openflow::*;
use testbed_switch::DeviceIndex;
use testbed_switch::datapath::FrameReceiver;
use testbed_units::{Bytes, Rng, Seed};

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    the_cache_changes_no_packet_and_no_counter: [Root],
}

/// Has the switch's socket when this program is to play its part on the host.
pub const ROLE: &str = "TESTBED_TEST_DIFFERENTIAL";

fn the_cache_changes_no_packet_and_no_counter() {
    let observe = |datapath: &str| {
        let bench = Bench::new();
        let lab = "{hosts: [h1], switches: [s1], links: [[h1, s1], [h1, s1], [h1, s1], [h1, s1]]}";
        bench.up(lab, &format!("--datapath {datapath}"));
        let mut command = bench.command("exec h1 --");
        command.arg(std::env::current_exe().unwrap());
        command.env(
            ROLE,
            bench.json("status")["switches"][0]["socket"]
                .as_str()
                .unwrap(),
        );
        let transcript = Outcome::of(command.spawn().unwrap()).success();
        (
            transcript,
            number(&bench.json("status")["datapath"]["frames_in_userspace"]),
        )
    };
    let [(cached, missed), (plain, all)] = ["ebpf", "userspace"].map(observe);
    assert!(
        missed < all * 0.6,
        "{missed} of {all} frames missed the cache"
    );
    assert!(plain.lines().count() as f64 > all / 4.0, "{plain}");
    cached
        .lines()
        .zip(plain.lines())
        .for_each(|(cached, plain)| assert_eq!(cached, plain));
    assert_eq!(cached.len(), plain.len());
}

struct Rig {
    switch: UnixStream,
    framer: Framer,
    sender: OwnedFd,
    taps: Vec<FrameReceiver>,
    sent: u64,
}

impl Rig {
    fn new(switch: &Path) -> Self {
        let device = |number: usize| {
            let mut all = nix::ifaddrs::getifaddrs()
                .unwrap()
                .filter(|it| it.interface_name == format!("h1-eth{number}"));
            all.find_map(|it| it.address?.as_link_addr().copied())
                .unwrap()
        };
        let sender = socket(
            AddressFamily::Packet,
            SockType::Raw,
            SockFlag::empty(),
            None,
        )
        .unwrap();
        bind(sender.as_raw_fd(), &device(0)).unwrap();
        let tap = |number| {
            let tap = FrameReceiver::open(Bytes(200), Bytes(8 << 20)).unwrap();
            tap.tap(DeviceIndex(device(number).ifindex() as u16))
                .map(|()| tap)
                .unwrap()
        };
        Self {
            switch: UnixStream::connect(switch).unwrap(),
            framer: Framer::default(),
            sender,
            taps: (1..4).map(tap).collect(),
            sent: 0,
        }
    }

    /// Returns the replies that came before the barrier's.
    fn ask(&mut self, message: Message) -> Vec<MultipartReply> {
        let (mut bytes, mut replies) = (Vec::new(), Vec::new());
        [message, Message::BarrierRequest]
            .into_iter()
            .for_each(|message| Envelope { xid: 1, message }.emit(&mut bytes).unwrap());
        self.switch.write_all(&bytes).unwrap();
        loop {
            match self
                .framer
                .pop()
                .unwrap()
                .map(|raw| Envelope::parse(&raw).unwrap().message)
            {
                Some(Message::BarrierReply) => return replies,
                Some(Message::MultipartReply(page)) => replies.push(page.reply),
                Some(Message::Error(failure)) => panic!("{}", failure.code),
                Some(_) => {}
                None => {
                    let mut buffer = [0; 4096];
                    let count = self.switch.read(&mut buffer).unwrap();
                    self.framer.push(&buffer[..count]);
                }
            }
        }
    }

    fn stats(&mut self, request: MultipartRequest) -> MultipartReply {
        self.ask(Message::MultipartRequest(request)).remove(0)
    }

    fn ports(&mut self) -> Vec<PortStats> {
        let MultipartReply::PortStats(ports) = self.stats(MultipartRequest::PortStats(PortNo::ANY))
        else {
            panic!()
        };
        ports
    }

    fn await_all_sent(&mut self) {
        while self.ports()[0].received.packets < self.sent {}
    }

    /// Each port's frames, once as many have come as the switch says that it has sent.
    fn collect(&mut self, seen_before: &[PortStats]) -> Vec<Vec<Vec<u8>>> {
        self.await_all_sent();
        let ports = self.ports();
        let drain = |(tap, (now, before)): (&mut FrameReceiver, (&PortStats, &PortStats))| {
            let mut frames = Vec::new();
            eventually("all frames arrive", || {
                while tap.receive(|_, _, frame| frames.extend(frame.to_packets())) {}
                frames.len() as u64 >= now.sent.packets - before.sent.packets
            });
            assert_eq!(
                frames.concat().len() as u64,
                now.sent.bytes - before.sent.bytes
            );
            frames.sort();
            frames
        };
        self.taps
            .iter_mut()
            .zip(ports.iter().zip(seen_before).skip(1))
            .map(drain)
            .collect()
    }
}

/// A frame of one of a few flows, told from all others by `serial`.
fn frame(flow: u64, serial: u64) -> Vec<u8> {
    let (mut rng, mut bytes, payload) = (Seed(flow).rng(), Vec::new(), serial.to_be_bytes());
    let ethernet =
        PacketBuilder::ethernet2([6, 0, 0, 0, 0, 1], [6, 0, 0, 0, 0, rng.below(2) as u8]);
    let ([from, to], ttl) = (
        [0; 2].map(|_| [192, 0, 2, rng.below(2) as u8]),
        *rng.pick(&[1, 2, 64, 64, 64]),
    );
    let ip = match rng.below(3) {
        0 => ethernet
            .single_vlan(VlanId::try_new(rng.below(2) as u16).unwrap())
            .ipv4(from, to, ttl),
        _ => ethernet.ipv4(from, to, ttl),
    };
    match rng.below(5) {
        0 => ip.icmpv4_echo_request(1, 1).write(&mut bytes, &payload),
        1 | 2 => ip.udp(rng.below(2) as u16, 9).write(&mut bytes, &payload),
        _ => ip
            .tcp(rng.below(2) as u16, 9, 0, 0)
            .write(&mut bytes, &payload),
    }
    .unwrap();
    bytes
}

fn edits(rng: &mut Rng) -> Vec<Action> {
    use Field::*;
    let edit = |rng: &mut Rng| match (
        rng.below(12),
        *rng.pick(&[
            EthSrc, EthDst, VlanVid, VlanPcp, IpDscp, IpEcn, TcpSrc, TcpDst, UdpSrc, UdpDst,
        ]),
    ) {
        (0, _) => Action::PushVlan(0x8100),
        (1, _) => Action::PopVlan,
        (2, _) => Action::DecrementIpTtl,
        (3, _) => *rng.pick(&[
            Action::SetIpTtl(7),
            Action::SetIpTtl(2),
            Action::PushMpls(0x8847),
        ]),
        (4 | 5, _) => Action::set(
            *rng.pick(&[Ipv4Src, Ipv4Dst]),
            0xc000_0200 + rng.below(2) as u32,
        ),
        (_, field) => Action::set(field, rng.below(3) as u8),
    };
    (0..rng.below(3)).map(|_| edit(rng)).collect()
}

fn edits_and_output(rng: &mut Rng) -> Vec<Action> {
    [
        edits(rng),
        vec![Action::output(*rng.pick(&[
            PortNo(2),
            PortNo(3),
            PortNo(4),
            PortNo::FLOOD,
        ]))],
    ]
    .concat()
}

fn random_group(rng: &mut Rng, command: ModCommand) -> Message {
    let kind = *rng.pick(&[GroupKind::All, GroupKind::Select, GroupKind::FastFailover]);
    let buckets = [2, 3]
        .map(|port| Bucket {
            actions: edits_and_output(rng),
            ..Bucket::through(PortNo(port))
        })
        .into();
    Message::GroupMod(GroupMod {
        command,
        group: Group {
            id: GroupId(1),
            kind,
            buckets,
        },
    })
}

fn random_rule(rng: &mut Rng) -> Message {
    let ip = Match::any().with(Field::EthType, 0x0800u16);
    let pair = [Field::Ipv4Src, Field::Ipv4Dst]
        .into_iter()
        .fold(ip.clone(), |it, field| {
            it.with(field, 0xc000_0200 + rng.below(2) as u32)
        });
    let connection = pair
        .clone()
        .with(Field::IpProto, 6u8)
        .with(Field::TcpSrc, rng.below(2) as u8)
        .with(Field::TcpDst, 9u8);
    let tagged = Match::any().with_masked(Field::VlanVid, Field::TAGGED, Field::TAGGED);
    let (matching, table) = (
        rng.pick(&[Match::any(), ip, pair, connection, tagged])
            .clone(),
        rng.below(2) as u8,
    );
    let instructions = match rng.below(4) {
        0 | 1 if table == 0 => vec![
            Instruction::ApplyActions(edits(rng)),
            Instruction::WriteActions(edits_and_output(rng)),
            Instruction::GotoTable(1),
        ],
        2 => {
            vec![Instruction::ApplyActions(
                [edits(rng), vec![Action::Group(GroupId(1))]].concat(),
            )]
        }
        _ => {
            vec![Instruction::ApplyActions(
                [edits_and_output(rng), edits_and_output(rng)].concat(),
            )]
        }
    };
    let command = *rng.pick(&[
        FlowCommand::Add,
        FlowCommand::Add,
        FlowCommand::Add,
        FlowCommand::ModifyStrict,
        FlowCommand::DeleteStrict,
    ]);
    let mut rule = FlowMod {
        instructions,
        ..FlowMod::new(command, matching.conditions().len() as u16, matching)
    };
    rule.filter.table = table;
    Message::FlowMod(rule)
}

/// Prints all that it sees.
pub fn play(switch: &Path) {
    let (mut rig, mut rng) = (Rig::new(switch), Seed(8).rng());
    rig.ask(Message::Hello(Hello::OURS));
    rig.ask(Message::FlowMod(FlowMod::new(
        FlowCommand::Delete,
        0,
        Match::any(),
    )));
    rig.ask(random_group(&mut rng, ModCommand::Add));
    for _ in 0..scaled(400, 60) {
        let before = rig.ports();
        rig.ask(if rng.below(8) == 0 {
            random_group(&mut rng, ModCommand::Modify)
        } else {
            random_rule(&mut rng)
        });
        for _ in 0..20 {
            send(
                rig.sender.as_raw_fd(),
                &frame(rng.below(24) as u64, rig.sent),
                MsgFlags::empty(),
            )
            .unwrap();
            rig.sent += 1;
        }
        for (port, frames) in rig.collect(&before).into_iter().enumerate() {
            frames
                .iter()
                .for_each(|frame| println!("{port} {frame:02x?}"));
        }
        let MultipartReply::Flows(rules) = rig.stats(MultipartRequest::Flows(
            FlowFilter::covered_by(Match::any()),
        )) else {
            panic!()
        };
        let MultipartReply::GroupStats(groups) =
            rig.stats(MultipartRequest::GroupStats(GroupId::ALL))
        else {
            panic!()
        };
        let MultipartReply::Tables(tables) = rig.stats(MultipartRequest::Tables) else {
            panic!()
        };
        let rules: Vec<_> = rules.iter().map(|rule| rule.traffic).collect();
        println!(
            "{rules:?} {:?} {:?} {:?}",
            groups[0].traffic,
            &tables[..2],
            rig.ports()[0].received
        );
    }
    race(&mut rig);
}

/// While a rule flips between two ports under a stream, each frame must leave once, and be counted once.
fn race(rig: &mut Rig) {
    let rule = |port| {
        Message::FlowMod(FlowMod::add(
            999,
            Match::any(),
            vec![
                Action::set(Field::EthSrc, port),
                Action::output(PortNo(port)),
            ],
        ))
    };
    rig.ask(rule(2));
    let (before, sender, count) = (
        rig.ports(),
        rig.sender.try_clone().unwrap(),
        scaled(4000, 400),
    );
    let stream = std::thread::spawn(move || {
        for serial in 0..count {
            send(
                sender.as_raw_fd(),
                &frame(serial % 4, serial),
                MsgFlags::empty(),
            )
            .unwrap();
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
    });
    (0..)
        .take_while(|_| !stream.is_finished())
        .for_each(|turn| drop(rig.ask(rule(2 + turn % 2))));
    rig.sent += count;
    let frames = rig.collect(&before);
    for (port, frames) in [2, 3].into_iter().zip(&frames) {
        assert!(!frames.is_empty() && frames.iter().all(|frame| frame[11] == port));
    }
    let mut serials: Vec<_> = frames
        .concat()
        .iter()
        .map(|frame| u64::from_be_bytes(*frame.last_chunk().unwrap()))
        .collect();
    serials.sort();
    assert_eq!(serials, Vec::from_iter(0..count));
}
