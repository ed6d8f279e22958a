//! Filters that drop what certain senders have sent, as it comes in at a device.
//!
//! They are programs of classic BPF, which need no privilege beyond the device's namespace.

use std::net::IpAddr;

use netlink_packet_core::{DefaultNla, NLM_F_CREATE};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::tc::{TcAttribute, TcBpfFlags, TcFilterBpfOption, TcMessage, TcOption};
use testbed_switch::DeviceIndex;
use testbed_units::MacAddress;

use super::netlink::Change;
use super::tc;

/// Filters that a user adds without a priority get one far above this.
const PRIORITY: u32 = 2;
/// From `linux/pkt_cls.h`.
const TCA_BPF_OPS_LEN: u16 = 4;
const TCA_BPF_OPS: u16 = 5;
const TC_ACT_SHOT: u32 = 2;
const TC_ACT_UNSPEC: u32 = u32::MAX;
/// A program has at most 4,096 instructions, and a sender takes at most 11.
const SENDERS_PER_FILTER: usize = 300;

/// Offsets in an Ethernet frame.
const SOURCE_MAC: u32 = 6;
const ETHER_TYPE: u32 = 12;
const SOURCE_IPV4: u32 = 26;
const SOURCE_IPV6: u32 = 22;

const LOAD_WORD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
const LOAD_HALF: u32 = libc::BPF_LD | libc::BPF_H | libc::BPF_ABS;
const JUMP_IF_EQUAL: u32 = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
const RETURN: u32 = libc::BPF_RET | libc::BPF_K;

/// A router changes the MAC address of what it forwards, and a program may use an IP address that
/// the lab does not know. So a host is known by both.
#[derive(Clone, Copy)]
pub enum Sender {
    Mac(MacAddress),
    Ip(IpAddr),
}

/// A part of a frame, and the value that it must have.
struct Test {
    load: u32,
    offset: u32,
    value: u32,
}

fn tests_for(offset: u32, bytes: &[u8]) -> impl Iterator<Item = Test> {
    let offsets = (offset..).step_by(4);
    offsets.zip(bytes.chunks(4)).map(|(offset, part)| Test {
        load: if part.len() == 4 {
            LOAD_WORD
        } else {
            LOAD_HALF
        },
        offset,
        value: part.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte)),
    })
}

impl Sender {
    fn tests(self) -> Vec<Test> {
        let (ether_type, offset, address) = match self {
            Self::Mac(MacAddress(mac)) => return tests_for(SOURCE_MAC, &mac).collect(),
            Self::Ip(IpAddr::V4(ip)) => (libc::ETH_P_IP, SOURCE_IPV4, ip.octets().to_vec()),
            Self::Ip(IpAddr::V6(ip)) => (libc::ETH_P_IPV6, SOURCE_IPV6, ip.octets().to_vec()),
        };
        let ether_type = (ether_type as u16).to_be_bytes();
        let of_type = tests_for(ETHER_TYPE, &ether_type);
        of_type.chain(tests_for(offset, &address)).collect()
    }
}

/// A `struct sock_filter`. A jump skips nothing if its test holds.
fn instruction(code: u32, skipped_if_false: usize, operand: u32) -> [u8; 8] {
    let mut bytes = [0; 8];
    bytes[..2].copy_from_slice(&(code as u16).to_ne_bytes());
    bytes[3] = skipped_if_false as u8;
    bytes[4..].copy_from_slice(&operand.to_ne_bytes());
    bytes
}

fn program(senders: &[Sender]) -> Vec<[u8; 8]> {
    let mut program = Vec::new();
    for sender in senders {
        let tests = sender.tests();
        for (done, test) in (1..).zip(&tests) {
            let rest_of_sender = 2 * (tests.len() - done) + 1;
            program.push(instruction(test.load, 0, test.offset));
            program.push(instruction(JUMP_IF_EQUAL, rest_of_sender, test.value));
        }
        program.push(instruction(RETURN, 0, TC_ACT_SHOT));
    }
    program.push(instruction(RETURN, 0, TC_ACT_UNSPEC));
    program
}

fn filter_message(device: DeviceIndex) -> TcMessage {
    tc::ingress_filter(device, PRIORITY)
}

pub fn drop_from(device: DeviceIndex, senders: &[Sender]) -> Vec<Change> {
    let mut messages = vec![tc::new_clsact(device)];
    for some in senders.chunks(SENDERS_PER_FILTER) {
        let program = program(some);
        let length = (program.len() as u16).to_ne_bytes().to_vec();
        let mut filter = filter_message(device);
        filter.attributes.push(TcAttribute::Options(vec![
            TcOption::Other(DefaultNla::new(TCA_BPF_OPS_LEN, length)),
            TcOption::Other(DefaultNla::new(TCA_BPF_OPS, program.concat())),
            TcOption::Bpf(TcFilterBpfOption::Flags(TcBpfFlags::DirectAction)),
        ]));
        messages.push(Message::NewTrafficFilter(filter));
    }
    let change = |message| Change {
        what: "filter what a host receives, which takes the modules sch_ingress and cls_bpf".into(),
        message,
        flags: NLM_F_CREATE,
    };
    messages.into_iter().map(change).collect()
}

/// Undoes [`drop_from`]. The kernel refuses if there is nothing to undo.
pub fn drop_nothing(device: DeviceIndex) -> Change {
    Change {
        what: "remove the filter of a partition".into(),
        message: Message::DelTrafficFilter(filter_message(device)),
        flags: 0,
    }
}
