//! Requests that make priority queues out of HTB. Layouts are those of `linux/pkt_sched.h`.
//!
//! Each queue is a class with a FIFO. HTB first serves the classes that are within their own rate,
//! and then lets the others borrow from their parent, in the order of their priorities. Neither the
//! parent nor a ceiling has a limit here, since the token bucket above has it.

use std::time::Duration;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::tc::TcHandle;
use testbed_switch::{DeviceIndex, QUEUES_HANDLE, queue_class};
use testbed_units::{QueueId, Rate};

use super::netlink::Change;
use super::tc::{self, attribute, options_attribute, tc_message, words};
use crate::plan::{PriorityQueues, Stack, UNLIMITED_RATE};

const HTB_PARAMETERS: u16 = 1;
const HTB_INIT: u16 = 2;
const HTB_RATE64: u16 = 6;
const HTB_CEILING64: u16 = 7;
const HTB_VERSION: u32 = 3;
/// HTB wants this divisor, though it is unused where each class names its quantum.
const RATE_TO_QUANTUM: u32 = 10;
/// Classes of one priority take turns of this many bytes. No two queues have the same one.
const QUANTUM: u32 = 1 << 16;
/// The kernel counts a class's burst in ticks of this length.
const TICK: Duration = Duration::from_nanos(64);

pub(super) const QDISC: TcHandle = TcHandle {
    major: QUEUES_HANDLE,
    minor: 0,
};
const PARENT_CLASS: TcHandle = TcHandle {
    major: QUEUES_HANDLE,
    minor: 0xff,
};

/// Makes the stack's priority queues, if it has any, in the place of its token bucket's own queue.
pub fn create_queues(device: DeviceIndex, name: &str, stack: &Stack) -> Vec<Change> {
    let (Some(queues), Some(bucket)) = (&stack.queues, stack.last_handle()) else {
        return Vec::new();
    };
    let default_class = TcHandle::from(queue_class(QueueId::FIRST)).minor;
    // `tc_htb_glob`
    let settings = words(&[HTB_VERSION, RATE_TO_QUANTUM, default_class.into(), 0, 0]);
    let mut message = tc_message(device, tc::below(bucket), QUEUES_HANDLE, "htb");
    message
        .attributes
        .push(options_attribute(attribute(HTB_INIT, settings)));
    let mut changes = vec![Change {
        what: format!("give {name} queues with htb"),
        message: Message::NewQueueDiscipline(message),
        flags: NLM_F_CREATE | NLM_F_REPLACE,
    }];
    changes.extend(set_queues(device, queues));
    changes
}

/// Sets the rates and sizes of queues whose qdisc is there. They keep their packets and filters.
pub fn set_queues(device: DeviceIndex, queues: &PriorityQueues) -> Vec<Change> {
    let parent_options = class_options(UNLIMITED_RATE, queues.saving_time, QueueId::FIRST);
    let mut changes = vec![set_class(device, QDISC, PARENT_CLASS, parent_options)];
    for (queue, min_rate) in QueueId::all().zip(queues.min_rates) {
        let class = queue_class(queue).into();
        let options = class_options(min_rate, queues.saving_time, queue);
        changes.push(set_class(device, PARENT_CLASS, class, options));
        let fifo = PriorityQueues::fifo_handle(queue);
        changes.push(tc::set_fifo(device, class, fifo, queues.room));
    }
    changes
}

fn set_class(device: DeviceIndex, parent: TcHandle, class: TcHandle, options: Vec<u8>) -> Change {
    let mut message = tc_message(device, parent, class.major, "htb");
    message.header.handle = class;
    message.attributes.push(options_attribute(options));
    Change {
        what: "set a queue's guarantee".into(),
        message: Message::NewTrafficClass(message),
        flags: NLM_F_CREATE,
    }
}

fn class_options(rate: Rate, saving_time: Duration, priority: QueueId) -> Vec<u8> {
    // HTB refuses a rate of zero.
    let rate = rate.bytes_per_second().max(1);
    let ceiling = UNLIMITED_RATE.bytes_per_second();
    let ticks = saving_time.div_duration_f64(TICK) as u32;
    // `tc_htb_opt`: the rate, the ceiling, a burst for each, the quantum, a level and the priority.
    let parameters = [
        tc::rate_specification(rate),
        tc::rate_specification(ceiling),
        words(&[ticks, ticks, QUANTUM, 0, priority.0.into()]),
    ];
    let attributes = [
        attribute(HTB_PARAMETERS, parameters.concat()),
        attribute(HTB_RATE64, rate.to_ne_bytes()),
        attribute(HTB_CEILING64, ceiling.to_ne_bytes()),
    ];
    attributes.concat()
}
