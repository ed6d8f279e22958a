//! The eBPF program and its two maps.

#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow, bail};
use aya::maps::{HashMap, Map, MapData};
use aya::programs::{ProgramError, SchedClassifier};
use aya::{Ebpf, EbpfError, EbpfLoader, include_bytes_aligned};
use nix::sys::mman::{MapFlags, ProtFlags};
use testbed_openflow::Traffic;

use super::key::Key;
use crate::DeviceIndex;
use crate::mapping::Mapping;

pub(super) const MAX_OUTPUTS: usize = 6;
const COUNTER_BYTES: usize = 16;

/// `struct verdict`: the counter's slot, then the outputs.
type Verdict = [u8; 4 + MAX_OUTPUTS * size_of::<Key>()];

/// The kernel's half of the flow cache. Attach [`Self::program`] to the ingress of every port.
pub struct KernelCache {
    object: Ebpf,
    verdicts: HashMap<MapData, Key, Verdict>,
    /// Mapped, so that reading a counter costs no system call.
    counters: Mapping,
    pub(super) capacity: u32,
    pub(crate) upcall: DeviceIndex,
}

/// aya probes for global data, drops the probe's error, and later misses the data. Every supported
/// kernel has the feature.
fn blaming_a_failed_probe(error: EbpfError) -> anyhow::Error {
    match error {
        EbpfError::RelocationError(_) if !aya::features().bpf_global_data() => {
            anyhow!(
                "a probe of the kernel failed, likely for lack of descriptors; see `ulimit -Hn`"
            )
        }
        other => other.into(),
    }
}

/// The verifier's log takes many lines, and explains nothing if the machine has run out of something.
fn without_idle_log(error: ProgramError) -> anyhow::Error {
    const SHORTAGES: [i32; 3] = [libc::EMFILE, libc::ENFILE, libc::ENOMEM];
    match error {
        ProgramError::LoadError { io_error, .. }
            if io_error
                .raw_os_error()
                .is_some_and(|code| SHORTAGES.contains(&code)) =>
        {
            io_error.into()
        }
        other => other.into(),
    }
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
            .map_err(blaming_a_failed_probe)?;
        let program = object
            .program_mut("forward")
            .context("the object lacks its program")?;
        <&mut SchedClassifier>::try_from(program)?
            .load()
            .map_err(without_idle_log)?;
        let verdicts = object
            .take_map("verdicts")
            .context("the object lacks verdicts")?
            .try_into()?;
        let Some(Map::Array(counters)) = object.map("counters") else {
            bail!("the object lacks counters");
        };
        let length = NonZeroUsize::new(capacity as usize * COUNTER_BYTES).context("no capacity")?;
        let counters = Mapping::new(
            counters.fd().as_fd(),
            length,
            ProtFlags::PROT_READ,
            MapFlags::MAP_SHARED,
        )?;
        Ok(Self {
            object,
            verdicts,
            counters,
            capacity,
            upcall,
        })
    }

    pub fn program(&self) -> Result<BorrowedFd<'_>> {
        Ok(self
            .object
            .program("forward")
            .context("the object lacks its program")?
            .fd()?
            .as_fd())
    }

    /// Adds or atomically replaces an entry. False if the kernel has no memory for it.
    pub(super) fn set(&mut self, key: &Key, slot: u32, outputs: &[Key]) -> bool {
        let (mut verdict, outputs): (Verdict, _) = ([0; _], outputs.as_flattened());
        verdict[..4].copy_from_slice(&slot.to_ne_bytes());
        verdict[4..4 + outputs.len()].copy_from_slice(outputs);
        self.verdicts.insert(key, verdict, 0).is_ok()
    }

    pub(super) fn unset(&mut self, key: &Key) {
        // The only failure is that the entry is not there.
        let _ = self.verdicts.remove(key);
    }

    /// All that has ever been counted in `slot`.
    pub(super) fn counted(&self, slot: u32) -> Traffic {
        let counter = self
            .counters
            .range(slot as usize * COUNTER_BYTES, COUNTER_BYTES);
        // SAFETY: the range is mapped and aligned, and the kernel changes it only atomically.
        let [packets, bytes] = unsafe { &*counter.cast::<[AtomicU64; 2]>() };
        Traffic {
            packets: packets.load(Ordering::Relaxed),
            bytes: bytes.load(Ordering::Relaxed),
        }
    }
}
