//! Loads the eBPF program, and reaches its two maps: the cache entries, and their counters.

#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow, bail};
use aya::maps::{HashMap, Map, MapData};
use aya::programs::{ProgramError, SchedClassifier};
use aya::{Ebpf, EbpfError, EbpfLoader, include_bytes_aligned};
use nix::sys::mman::{MapFlags, ProtFlags};
use testbed_openflow::Traffic;

use super::key::{Key, Output};
use crate::device::{DeviceIndex, packet_priority};
use crate::mapping::Mapping;

/// The most copies that one entry can send. `bpf/cache.c` has the same limit.
pub(super) const MAX_OUTPUTS: usize = 6;
const PROGRAM_NAME: &str = "forward";
const SLOT_NUMBER_BYTES: usize = size_of::<u32>();
/// The size of `struct output`: a passage, and then the packet's priority.
const OUTPUT_BYTES: usize = size_of::<Key>() + size_of::<u32>();

/// The bytes of `struct verdict`: the counter's slot, and then the outputs.
type Verdict = [u8; SLOT_NUMBER_BYTES + MAX_OUTPUTS * OUTPUT_BYTES];

/// The layout of `struct counter`.
#[repr(C)]
struct Counter {
    packets: AtomicU64,
    bytes: AtomicU64,
}

/// The kernel's half of the flow cache. Attach [`Self::program`] to the ingress of every port.
pub struct KernelCache {
    object: Ebpf,
    verdicts: HashMap<MapData, Key, Verdict>,
    /// The counters are mapped, so that reading a counter costs no system call.
    counters: Mapping,
    pub(super) capacity: u32,
    pub(crate) upcall: DeviceIndex,
}

/// aya probes for global data, drops the probe's error, and later misses the data. Every supported
/// kernel has the feature.
fn explain_failed_probe(error: EbpfError) -> anyhow::Error {
    match error {
        EbpfError::RelocationError(_) if !aya::features().bpf_global_data() => {
            anyhow!(
                "a probe of the kernel failed, likely for lack of descriptors; see `ulimit -Hn`"
            )
        }
        other => other.into(),
    }
}

/// The verifier's log takes many lines, and explains nothing if the machine has run out of
/// descriptors or memory.
fn omit_log_on_shortage(error: ProgramError) -> anyhow::Error {
    match error {
        ProgramError::LoadError { io_error, .. } if is_shortage(&io_error) => io_error.into(),
        other => other.into(),
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
    )
}

fn load_program(object: &mut Ebpf) -> Result<()> {
    let program = object
        .program_mut(PROGRAM_NAME)
        .context("the object lacks its program")?;
    let classifier: &mut SchedClassifier = program.try_into()?;
    classifier.load().map_err(omit_log_on_shortage)
}

fn map_counters(object: &Ebpf, capacity: u32) -> Result<Mapping> {
    let Some(Map::Array(counters)) = object.map("counters") else {
        bail!("the object lacks counters");
    };
    let length = capacity as usize * size_of::<Counter>();
    let length = NonZeroUsize::new(length).context("no capacity")?;
    let fd = counters.fd().as_fd();
    Ok(Mapping::new(
        fd,
        length,
        ProtFlags::PROT_READ,
        MapFlags::MAP_SHARED,
    )?)
}

impl KernelCache {
    /// Misses are redirected to the ingress of `upcall`. Flows past `capacity` stay in userspace.
    pub fn load(upcall: DeviceIndex, capacity: u32) -> Result<Self> {
        let mut object = EbpfLoader::new()
            .btf(None)
            .override_global("upcall_ifindex", &u32::from(upcall.0), true)
            .map_max_entries("verdicts", capacity)
            .map_max_entries("counters", capacity)
            .load(include_bytes_aligned!("../../bpf/cache.o"))
            .map_err(explain_failed_probe)?;
        load_program(&mut object)?;
        let verdicts = object
            .take_map("verdicts")
            .context("the object lacks verdicts")?
            .try_into()?;
        let counters = map_counters(&object, capacity)?;
        Ok(Self {
            object,
            verdicts,
            counters,
            capacity,
            upcall,
        })
    }

    pub fn program(&self) -> Result<BorrowedFd<'_>> {
        let program = self
            .object
            .program(PROGRAM_NAME)
            .context("the object lacks its program")?;
        Ok(program.fd()?.as_fd())
    }

    /// Adds or atomically replaces an entry. Returns false if the kernel has no memory for it.
    pub(super) fn insert(&mut self, key: &Key, slot: u32, outputs: &[Output]) -> bool {
        let mut verdict: Verdict = [0; _];
        verdict[..SLOT_NUMBER_BYTES].copy_from_slice(&slot.to_ne_bytes());
        let places = verdict[SLOT_NUMBER_BYTES..].chunks_exact_mut(OUTPUT_BYTES);
        for (place, output) in places.zip(outputs) {
            let (passage, priority) = place.split_at_mut(size_of::<Key>());
            passage.copy_from_slice(&output.passage);
            priority.copy_from_slice(&packet_priority(output.queue).to_ne_bytes());
        }
        self.verdicts.insert(key, verdict, 0).is_ok()
    }

    pub(super) fn remove(&mut self, key: &Key) {
        // The only failure is that the entry is not there.
        let _ = self.verdicts.remove(key);
    }

    /// All that has ever been counted in `slot`.
    pub(super) fn counted(&self, slot: u32) -> Traffic {
        let offset = slot as usize * size_of::<Counter>();
        let address = self.counters.range(offset, size_of::<Counter>());
        // SAFETY: the range is mapped and aligned, and the kernel changes it only atomically.
        let counter = unsafe { &*address.cast::<Counter>() };
        Traffic {
            packets: counter.packets.load(Ordering::Relaxed),
            bytes: counter.bytes.load(Ordering::Relaxed),
        }
    }
}
