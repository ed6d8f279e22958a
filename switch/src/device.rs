//! How the datapath and the cache name a network device.

/// A network device of the namespace that the datapath runs in. The index has only sixteen bits,
/// because the cache reports a missed packet's device in a VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceIndex(pub u16);
