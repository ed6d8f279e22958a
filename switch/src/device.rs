//! How the datapath and the cache name a network device, and its queues.

use testbed_units::QueueId;

/// A network device of the namespace that the datapath runs in. The index has only sixteen bits,
/// because the cache reports a missed packet's device in a VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceIndex(pub u16);

/// The major number of the qdisc that holds a device's queues. Open vSwitch's kernel module gives
/// packets their priorities with the same number.
pub const QUEUES_HANDLE: u16 = 1;

/// The handle of a queue's class. A packet that has this as its priority goes into that queue.
pub fn queue_class(queue: QueueId) -> u32 {
    u32::from(QUEUES_HANDLE) << 16 | (u32::from(queue.0) + 1)
}

/// The priority that a switch gives a packet for `queue`. The first queue takes the packets that
/// have none, so a lab without queues never sets one.
pub(crate) fn packet_priority(queue: QueueId) -> u32 {
    if queue == QueueId::FIRST {
        0
    } else {
        queue_class(queue)
    }
}
