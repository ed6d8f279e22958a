//! Requests for the qdiscs that manage a queue actively: RED, CoDel and fq_codel. Layouts are those
//! of `linux/pkt_sched.h`.

use std::time::Duration;

use anyhow::Result;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::tc::TcHandle;
use testbed_labfile::Aqm;
use testbed_switch::DeviceIndex;
use testbed_units::{Bytes, Rate};

use super::devices::LOOPBACK;
use super::netlink::Change;
use super::tc::{self, attribute, options_attribute, tc_message, words};
use crate::plan::{ActiveQueue, Stack};

/// CoDel and fq_codel give these four attributes the same numbers.
const CODEL_TARGET: u16 = 1;
const CODEL_LIMIT: u16 = 2;
const CODEL_INTERVAL: u16 = 3;
const CODEL_ECN: u16 = 4;

const RED_PARAMETERS: u16 = 1;
const RED_IDLE_TABLE: u16 = 2;
const RED_MAX_PROBABILITY: u16 = 3;
const RED_FLAG_ECN: u8 = 1;
/// RED's chance of a drop grows from nothing to this, between a quarter and three quarters of the
/// queue.
const RED_TOP_CHANCE: f64 = 0.1;
const RED_IDLE_CELLS: usize = 256;
/// RED's average can be halved at most this often for the time that a queue was idle.
const RED_MOST_HALVINGS: f64 = 31.0;

/// Puts the stack's AQM, if it has one, in the place of its token bucket's own queue.
pub fn set_queue(device: DeviceIndex, name: &str, stack: &Stack) -> Option<Change> {
    Some(request(
        device,
        name,
        tc::below(stack.last_handle()?),
        stack.aqm.as_ref()?,
    ))
}

/// Tries the qdisc in a throwaway namespace.
pub fn try_kind(kind: Aqm) -> Result<()> {
    let queue = ActiveQueue {
        kind,
        marks: true,
        room: Bytes(150_000),
        full_packet: Bytes(1500),
        rate: Rate::from_bytes_per_second(1 << 20),
        target: Duration::from_millis(5),
        interval: Duration::from_millis(100),
    };
    tc::try_changes(vec![request(LOOPBACK, "a device", TcHandle::ROOT, &queue)])
}

pub fn module_of(kind: Aqm) -> String {
    format!("sch_{}", kind.name())
}

fn request(device: DeviceIndex, name: &str, parent: TcHandle, queue: &ActiveQueue) -> Change {
    let kind = queue.kind.name();
    let options = match queue.kind {
        Aqm::Red => red_options(queue),
        Aqm::Codel | Aqm::FqCodel | Aqm::None => codel_options(queue),
    };
    let mut message = tc_message(device, parent, queue.handle(), kind);
    message.attributes.push(options_attribute(options));
    Change {
        what: format!("give {name} a queue with {kind}"),
        message: Message::NewQueueDiscipline(message),
        flags: NLM_F_CREATE | NLM_F_REPLACE,
    }
}

fn codel_options(queue: &ActiveQueue) -> Vec<u8> {
    let packets = (queue.room.0 / queue.full_packet.0) as u32;
    let attributes = [
        attribute(CODEL_TARGET, words(&[queue.target.as_micros() as u32])),
        attribute(CODEL_LIMIT, words(&[packets])),
        attribute(CODEL_INTERVAL, words(&[queue.interval.as_micros() as u32])),
        attribute(CODEL_ECN, words(&[queue.marks.into()])),
    ];
    attributes.concat()
}

/// RED acts on an average of the queue's length, in which each packet has the weight 2^-`shift`.
fn red_options(queue: &ActiveQueue) -> Vec<u8> {
    let room = queue.room.0 as u32;
    let lower_threshold = room / 4;
    let upper_threshold = 3 * lower_threshold;
    // The average follows the queue over about as many packets as the queue holds. The kernel keeps
    // it in 32 bits with `shift` of them after the point.
    let packets = (queue.room.0 / queue.full_packet.0).max(2);
    let shift = packets
        .ilog2()
        .min(upper_threshold.leading_zeros().saturating_sub(1));
    let (cell_shift, idle_table) = red_idle_table(queue, shift);
    // The chance is given on its own below, which overrides this rough form of it.
    let chance_shift = 20;
    let flags = if queue.marks { RED_FLAG_ECN } else { 0 };

    // `tc_red_qopt`
    let mut parameters = words(&[room, lower_threshold, upper_threshold]);
    parameters.extend([shift as u8, chance_shift, cell_shift, flags]);
    let top_chance = (RED_TOP_CHANCE * f64::from(u32::MAX)) as u32;
    let attributes = [
        attribute(RED_PARAMETERS, parameters),
        attribute(RED_IDLE_TABLE, idle_table),
        attribute(RED_MAX_PROBABILITY, words(&[top_chance])),
    ];
    attributes.concat()
}

/// While a queue is idle, its average falls as if packets had passed it empty. Cell n of the table
/// says how often it is halved in n << `cell_shift` microseconds. Returns that shift too.
fn red_idle_table(queue: &ActiveQueue, weight_shift: u32) -> (u8, Vec<u8>) {
    let packet_microseconds = queue.rate.time_for(queue.full_packet).as_secs_f64() * 1e6;
    let weight = 0.5_f64.powi(weight_shift.max(1) as i32);
    let halvings_per_microsecond = -(1.0 - weight).log2() / packet_microseconds;
    let longest_idle = RED_MOST_HALVINGS / halvings_per_microsecond;
    let cell_shift = (longest_idle / RED_IDLE_CELLS as f64)
        .log2()
        .ceil()
        .clamp(0.0, 23.0);
    let halvings_in = |cell: usize| {
        let halvings = cell as f64 * cell_shift.exp2() * halvings_per_microsecond;
        halvings.min(RED_MOST_HALVINGS) as u8
    };
    (
        cell_shift as u8,
        (0..RED_IDLE_CELLS).map(halvings_in).collect(),
    )
}
