//! An OpenFlow 1.3 software switch.
//!
//! [`pipeline`] owns the semantics, and is pure: it is handed frames, messages and the time.
//! [`datapath`] runs all of a lab's switches on network devices. Its eBPF cache repeats what the
//! pipeline did with a flow's first packet, so that established traffic never leaves the kernel.
//!
//! Start reading at [`pipeline::Switch::forward`], which handles one frame, and then go on to
//! [`datapath::Datapath`]. Section numbers in comments are those of the OpenFlow 1.3 specification.

mod bytes;
mod cache;
mod checksum;
pub mod datapath;
mod device;
mod edit;
pub mod frame;
pub mod headers;
mod layers;
mod mapping;
pub mod pipeline;
mod protocols;

pub use cache::KernelCache;
pub use device::{DeviceIndex, QUEUES_HANDLE, queue_class};
