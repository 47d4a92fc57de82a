//! Pages from the operating system.

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr;

use gpu_core::{DevicePtr, Error, ErrorKind, Protection, Result};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
pub(crate) use rustix::param::page_size;

use crate::residency;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const UNBACKED: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
/// From here on, huge pages save more in faults than they waste.
const HUGE_PAGES_FROM: usize = 4 << 20;

/// `bytes` rounded up to pages; a size that no one can allocate if that overflows.
pub(crate) fn whole_pages(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(page_size()).unwrap_or(usize::MAX)
}

/// Whole pages, unmapped when dropped.
pub(crate) struct Mapping(Range<usize>);

impl Mapping {
    pub(crate) fn zeroed(bytes: usize) -> Result<Self> {
        // SAFETY: the system picks the address.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, READ_WRITE, MapFlags::PRIVATE) };
        let mapping = Self::of(start, bytes)?;
        if bytes >= HUGE_PAGES_FROM {
            // SAFETY: this advice changes no contents.
            let _ = unsafe { mm::madvise(mapping.at(0), bytes, mm::Advice::LinuxHugepage) };
        }
        Ok(mapping)
    }

    /// Addresses that cannot be touched until they are [opened](Self::set_access).
    pub(crate) fn reserved(bytes: usize) -> Result<Self> {
        // SAFETY: the system picks the address.
        Self::of(
            unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, ProtFlags::empty(), UNBACKED) },
            bytes,
        )
    }

    pub(crate) fn of_file(file: BorrowedFd<'_>, offset: u64, bytes: usize) -> Result<Self> {
        // SAFETY: the system picks the address.
        let start =
            unsafe { mm::mmap(ptr::null_mut(), bytes, READ_WRITE, MapFlags::SHARED, file, offset) };
        Self::of(start, bytes)
    }

    /// The part of a vast, sparse file whose offset is the mapping's own address.
    pub(crate) fn mirroring(file: BorrowedFd<'_>, bytes: usize) -> Result<Self> {
        let mapping = Self::reserved(bytes)?;
        let (flags, offset) = (MapFlags::SHARED | MapFlags::FIXED, mapping.address().0);
        // SAFETY: it replaces only the pages just reserved.
        unsafe { mm::mmap(mapping.at(0), bytes, READ_WRITE, flags, file, offset) }
            .map_err(|cause| refused(bytes, cause))?;
        Ok(mapping)
    }

    fn of(start: rustix::io::Result<*mut c_void>, bytes: usize) -> Result<Self> {
        let start = start.map_err(|cause| refused(bytes, cause))?.expose_provenance();
        Ok(Self(start..start + whole_pages(bytes)))
    }

    /// # Safety
    ///
    /// `addresses` are whole pages from [`into_addresses`](Self::into_addresses) that nothing else
    /// owns or will use.
    pub(crate) unsafe fn from_addresses(addresses: Range<usize>) -> Self {
        Self(addresses)
    }

    pub(crate) fn into_addresses(self) -> Range<usize> {
        std::mem::ManuallyDrop::new(self).addresses()
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }

    /// The addresses of `bytes` of it from `offset` on.
    pub(crate) fn part(&self, offset: usize, bytes: usize) -> Range<usize> {
        self.0.start + offset..self.0.start + offset + bytes
    }

    pub(crate) fn address(&self) -> DevicePtr {
        DevicePtr(self.0.start as u64)
    }

    pub(crate) fn avoid_huge_pages(&self) {
        // SAFETY: this advice changes no contents.
        let _ = unsafe { mm::madvise(self.at(0), self.0.len(), mm::Advice::LinuxNoHugepage) };
    }

    fn at(&self, offset: usize) -> *mut c_void {
        self.address().offset(offset).as_ptr()
    }

    /// # Safety
    ///
    /// The part lies within the mapping. If it is being closed, nothing relies on reaching it.
    pub(crate) unsafe fn set_access(
        &self,
        offset: usize,
        bytes: usize,
        is_open: bool,
    ) -> Result<()> {
        let flags = if is_open {
            MprotectFlags::READ | MprotectFlags::WRITE
        } else {
            MprotectFlags::empty()
        };
        // SAFETY: the caller's rule.
        unsafe { mm::mprotect(self.at(offset), bytes, flags) }
            .map_err(|cause| refused(bytes, cause))
    }

    /// # Safety
    ///
    /// Nothing writes it while it is read-only.
    pub(crate) unsafe fn protect(&self, protection: Protection) -> Result<()> {
        let flags = MprotectFlags::from_bits_retain(allowed(protection).bits());
        // SAFETY: the caller's rule.
        unsafe { mm::mprotect(self.at(0), self.0.len(), flags) }
            .map_err(|cause| refused(self.0.len(), cause))
    }

    /// Puts the start of `file` behind a part.
    ///
    /// # Safety
    ///
    /// The part lies within the mapping, and nothing uses it.
    pub(crate) unsafe fn place_file(
        &self,
        offset: usize,
        bytes: usize,
        file: BorrowedFd<'_>,
        protection: Protection,
    ) -> Result<()> {
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the caller's rule.
        let placed =
            unsafe { mm::mmap(self.at(offset), bytes, allowed(protection), flags, file, 0) };
        placed.map(drop).map_err(|cause| refused(bytes, cause))
    }

    /// Frees a part's memory, and leaves its addresses [reserved](Self::reserved).
    ///
    /// # Safety
    ///
    /// The part lies within the mapping, and nothing uses it.
    pub(crate) unsafe fn discard(&self, offset: usize, bytes: usize) -> Result<()> {
        residency::forget(self.part(offset, bytes));
        let flags = UNBACKED | MapFlags::FIXED;
        // SAFETY: the caller's rule.
        let replaced =
            unsafe { mm::mmap_anonymous(self.at(offset), bytes, ProtFlags::empty(), flags) };
        replaced.map(drop).map_err(|cause| refused(bytes, cause))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        residency::forget(self.addresses());
        // SAFETY: the pages are this value's own.
        if let Err(cause) = unsafe { mm::munmap(self.at(0), self.0.len()) } {
            tracing::warn!(%cause, "cannot unmap memory");
        }
    }
}

fn allowed(protection: Protection) -> ProtFlags {
    match protection {
        Protection::ReadOnly => ProtFlags::READ,
        Protection::ReadWrite => READ_WRITE,
    }
}

fn refused(bytes: usize, cause: Errno) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the system refuses to map {bytes} bytes: {cause}"))
}
