//! The flow cache, which lets the kernel repeat what the pipeline did with a flow's first packet.
//!
//! `kernel` loads the eBPF program of `bpf/cache.c`, and `flow_cache` keeps its entries true.

mod flow_cache;
mod kernel;
mod key;
mod sample;
mod scope;

pub(crate) use flow_cache::FlowCache;
pub use kernel::KernelCache;
pub(crate) use key::Key;
pub(crate) use sample::Sample;
pub(crate) use scope::Scope;
