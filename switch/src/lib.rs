//! An OpenFlow 1.3 software switch.
//!
//! [`pipeline`] owns the semantics, and is pure: it is handed frames, messages and the time.
//! [`datapath`] runs all of a lab's switches on network devices, with an eBPF cache that repeats the
//! pipeline's decisions so that established traffic never leaves the kernel.

mod cache;
pub mod datapath;
mod edit;
pub mod frame;
pub mod headers;
mod mapping;
pub mod pipeline;

pub use cache::KernelCache;

/// A network device of the namespace that the datapath runs in. Sixteen bits, because the cache
/// reports a missed packet's device in a VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceIndex(pub u16);
