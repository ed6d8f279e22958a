//! The same seeded rules and frames go through a switch with its cache and without. This program
//! runs itself on a host that has four links to the switch. There it sends, listens and plays the
//! controller.

mod random;
mod rig;

use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use nix::sys::socket::{MsgFlags, send};
use testbed_openflow::*;
use testbed_units::{QueueId, Seed};

use self::random::{frame, random_group, random_rule};
use self::rig::Rig;
use crate::Need::*;
use crate::bench::*;

crate::tests! {
    the_cache_changes_no_packet_and_no_counter: [Root],
}

/// The environment variable that has the switch's socket when this program is to play its part on
/// the host.
pub const ROLE: &str = "TESTBED_TEST_DIFFERENTIAL";

/// Where an Ethernet frame has the last byte of its source address.
const LAST_BYTE_OF_SOURCE: usize = 11;

/// What came of [`play`] on one datapath.
struct Observation {
    transcript: String,
    frames_in_userspace: f64,
}

fn observe(datapath: &str) -> Observation {
    let bench = Bench::new();
    let lab = "{hosts: [h1], switches: [s1], links: [[h1, s1], [h1, s1], [h1, s1], [h1, s1]], \
               queues: true, defaults: {link: {rate: 1Gbit}}}";
    bench.up(lab, &format!("--datapath {datapath}"));
    let status = bench.json("status");
    let mut command = bench.command("exec h1 --");
    command.arg(std::env::current_exe().unwrap());
    command.env(ROLE, status["switches"][0]["socket"].as_str().unwrap());
    let transcript = Outcome::of(command.spawn().unwrap()).success();
    Observation {
        transcript,
        frames_in_userspace: number(&bench.json("status")["datapath"]["frames_in_userspace"]),
    }
}

fn the_cache_changes_no_packet_and_no_counter() {
    let cached = observe("ebpf");
    let plain = observe("userspace");
    let missed = cached.frames_in_userspace;
    let all = plain.frames_in_userspace;
    assert!(
        missed < all * 0.6,
        "{missed} of {all} frames missed the cache"
    );
    let lines = plain.transcript.lines().count();
    assert!(lines as f64 > all / 4.0, "{}", plain.transcript);
    for (cached_line, plain_line) in cached.transcript.lines().zip(plain.transcript.lines()) {
        assert_eq!(cached_line, plain_line);
    }
    assert_eq!(cached.transcript.len(), plain.transcript.len());
}

/// Changes the rules and sends frames in turn, and prints all that it sees.
pub fn play(switch: &Path) {
    let mut rig = Rig::new(switch);
    let mut rng = Seed(8).rng();
    rig.ask(Message::Hello(Hello::OURS));
    let delete_all = FlowMod::new(FlowCommand::Delete, 0, Match::any());
    rig.ask(Message::FlowMod(delete_all));
    rig.ask(random_group(&mut rng, ModCommand::Add));
    for _ in 0..scaled(400, 60) {
        let before = rig.ports();
        let change = if rng.below(8) == 0 {
            random_group(&mut rng, ModCommand::Modify)
        } else {
            random_rule(&mut rng)
        };
        rig.ask(change);
        for _ in 0..20 {
            let flow = rng.below(24) as u64;
            let bytes = frame(flow, rig.sent);
            send(rig.sender.as_raw_fd(), &bytes, MsgFlags::empty()).unwrap();
            rig.sent += 1;
        }
        for (port, frames) in rig.collect(&before).into_iter().enumerate() {
            for frame in frames {
                println!("{port} {frame:02x?}");
            }
        }
        print_counters(&mut rig);
    }
    flip_a_rule_under_a_stream(&mut rig);
    change_only_the_queue(&mut rig);
}

/// Prints the counters of the rules, the group, both tables, the port that frames come in by, and
/// the queues of the others.
fn print_counters(rig: &mut Rig) {
    let all_rules = FlowFilter::covered_by(Match::any());
    let MultipartReply::Flows(rules) = rig.stats(MultipartRequest::Flows(all_rules)) else {
        panic!("the reply is not about rules")
    };
    let all_groups = MultipartRequest::GroupStats(GroupId::ALL);
    let MultipartReply::GroupStats(groups) = rig.stats(all_groups) else {
        panic!("the reply is not about groups")
    };
    let MultipartReply::Tables(tables) = rig.stats(MultipartRequest::Tables) else {
        panic!("the reply is not about tables")
    };
    let rules: Vec<_> = rules.iter().map(|rule| rule.traffic).collect();
    println!(
        "{rules:?} {:?} {:?} {:?}",
        groups[0].traffic,
        &tables[..2],
        rig.ports()[0].received
    );
    // The kernel counts a queue's bytes, and leaves out a VLAN tag that the cache keeps beside its
    // frame. So only the packets can be compared.
    for port in 2..=4 {
        let queues = rig.queues(PortNo(port));
        let packets: Vec<_> = queues.iter().map(|queue| queue.packets).collect();
        println!("{packets:?}");
    }
}

/// A rule that sends everything out of `port`, and writes the port into the source address.
fn mark_and_output(port: u32) -> Message {
    let actions = vec![
        Action::set(Field::EthSrc, port),
        Action::output(PortNo(port)),
    ];
    Message::FlowMod(FlowMod::add(999, Match::any(), actions))
}

/// While a rule flips between two ports under a stream, each frame must leave once, and be counted
/// once.
fn flip_a_rule_under_a_stream(rig: &mut Rig) {
    rig.ask(mark_and_output(2));
    let before = rig.ports();
    let sender = rig.sender.try_clone().unwrap();
    let count = scaled(4000, 400);
    let stream = std::thread::spawn(move || {
        for serial in 0..count {
            let bytes = frame(serial % 4, serial);
            send(sender.as_raw_fd(), &bytes, MsgFlags::empty()).unwrap();
            std::thread::sleep(Duration::from_micros(20));
        }
    });
    let mut turn = 0;
    while !stream.is_finished() {
        rig.ask(mark_and_output(2 + turn % 2));
        turn += 1;
    }
    rig.sent += count;

    let frames_by_port = rig.collect(&before);
    for (port, frames) in [2, 3].into_iter().zip(&frames_by_port) {
        assert!(!frames.is_empty());
        assert!(
            frames
                .iter()
                .all(|frame| frame[LAST_BYTE_OF_SOURCE] == port)
        );
    }
    let mut serials = Vec::new();
    for frame in frames_by_port.concat() {
        serials.push(u64::from_be_bytes(*frame.last_chunk().unwrap()));
    }
    serials.sort();
    assert_eq!(serials, Vec::from_iter(0..count));
}

/// A flow follows its rule from queue to queue, whether the rule is replaced or modified.
fn change_only_the_queue(rig: &mut Rig) {
    const FRAMES: u64 = 3;
    let port = PortNo(2);
    for queue in QueueId::all() {
        let actions = vec![Action::SetQueue(queue.0.into()), Action::output(port)];
        let mut rule = FlowMod::add(999, Match::any(), actions);
        if queue.0 % 2 == 1 {
            rule.command = FlowCommand::ModifyStrict;
        }
        rig.ask(Message::FlowMod(rule));
        let ports_before = rig.ports();
        let queues_before = rig.queues(port);
        for _ in 0..FRAMES {
            let bytes = frame(0, rig.sent);
            send(rig.sender.as_raw_fd(), &bytes, MsgFlags::empty()).unwrap();
            rig.sent += 1;
        }
        rig.collect(&ports_before);
        let index = usize::from(queue.0);
        let sent = rig.queues(port)[index].since(queues_before[index]);
        assert_eq!(sent.packets, FRAMES, "{queue:?}");
    }
}
