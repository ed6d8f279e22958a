//! How the datapath and the cache name a network device, and its queues.

use testbed_units::QueueId;

/// A network device of the namespace that the datapath runs in. The index has only sixteen bits,
/// because the cache reports a missed packet's device in a VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceIndex(pub u16);

/// The major number of the qdisc that holds a device's queues.
pub const QUEUES_HANDLE: u16 = 0x10;

/// The handle of a queue's class. A packet that has this as its priority goes into that queue.
pub fn queue_class(queue: QueueId) -> u32 {
    u32::from(QUEUES_HANDLE) << 16 | (u32::from(queue.0) + 1)
}
