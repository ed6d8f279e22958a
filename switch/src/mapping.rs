//! Memory that is shared with the kernel, and unmapped when it is dropped.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

pub(crate) struct Mapping {
    start: NonNull<c_void>,
    length: usize,
}

// SAFETY: a mapping belongs to the process, not to the thread that made it.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(
        fd: BorrowedFd,
        length: NonZeroUsize,
        protection: ProtFlags,
        flags: MapFlags,
    ) -> nix::Result<Self> {
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        let start = unsafe { mmap(None, length, protection, flags, fd, 0) }?;
        Ok(Self {
            start,
            length: length.get(),
        })
    }

    /// The address of `length` mapped bytes at `offset`.
    pub fn range(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset + length <= self.length, "range outside the mapping");
        self.start.as_ptr().cast::<u8>().wrapping_add(offset)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}
