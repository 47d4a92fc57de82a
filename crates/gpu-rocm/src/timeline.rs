//! A page that tells other processes which recordings of an event have completed.
//!
//! Recording number `n` owns slot `n % SLOTS`, and is complete once the slot holds `n` or more. Each
//! has its own slot because recordings on different streams finish in any order.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpu_core::support::{SharedFile, invalid_handle};
use gpu_core::{Error, Result};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::Pid;

use crate::peer::Peer;

/// How many recordings can be pending before the next one waits.
const SLOTS: usize = 510;
const MAGIC: [u8; 8] = *b"gpuline1";
/// Where a handle, which is as long as HIP's, describes the page's file.
const FILE: Range<usize> = 8..32;

#[repr(C)]
struct Page {
    latest: AtomicU64,
    slots: [AtomicU64; SLOTS],
}

pub(crate) struct Timeline {
    page: NonNull<Page>,
    /// Importers open it through this descriptor.
    _file: SharedFile,
    producer: Peer,
    handle: [u8; 64],
}

// SAFETY: the page holds only atomics, and stays mapped while the timeline lives.
unsafe impl Send for Timeline {}
// SAFETY: as for `Send`.
unsafe impl Sync for Timeline {}

impl Timeline {
    pub(crate) const BYTES: usize = size_of::<Page>();

    pub(crate) fn create() -> Result<Self> {
        let (file, mut handle) =
            (SharedFile::create("gpu-ipc-event", Self::BYTES as u64)?, [0; 64]);
        handle[..FILE.start].copy_from_slice(&MAGIC);
        handle[FILE].copy_from_slice(&file.handle());
        Self::map(file, Peer::default(), handle, ProtFlags::READ | ProtFlags::WRITE)
    }

    /// Whether `handle` came from [`Self::handle`].
    pub(crate) fn recognises(handle: &[u8; 64]) -> bool {
        handle.starts_with(&MAGIC)
    }

    pub(crate) fn open(handle: [u8; 64]) -> Result<Self> {
        let process = SharedFile::exporter(&handle[FILE])?.try_into().ok().and_then(Pid::from_raw);
        let producer =
            Peer::watch(process.ok_or_else(|| invalid_handle("the handle names no process"))?)?;
        let file = SharedFile::open(&handle[FILE])?;
        if file.bytes() != Self::BYTES as u64 {
            return Err(invalid_handle("the handle is not an event's"));
        }
        Self::map(file, producer, handle, ProtFlags::READ)
    }

    fn map(file: SharedFile, producer: Peer, handle: [u8; 64], access: ProtFlags) -> Result<Self> {
        let anywhere = std::ptr::null_mut();
        // SAFETY: a new mapping replaces nothing.
        let page =
            unsafe { rustix::mm::mmap(anywhere, Self::BYTES, access, MapFlags::SHARED, &file, 0) }
                .and_then(|page| NonNull::new(page.cast()).ok_or(Errno::NOMEM))
                .map_err(|cause| Error::io("map an event's shared page", cause))?;
        Ok(Self { page, _file: file, producer, handle })
    }

    fn page(&self) -> &Page {
        // SAFETY: the mapping lives as long as `self`, and any bytes are a valid `Page`.
        unsafe { self.page.as_ref() }
    }

    pub(crate) fn handle(&self) -> [u8; 64] {
        self.handle
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.page.cast()
    }

    /// The number of the latest recording; 0 before the first.
    pub(crate) fn latest(&self) -> u64 {
        self.page().latest.load(Acquire)
    }

    /// Makes `recording` the latest. Only the process that made the timeline may.
    pub(crate) fn publish(&self, recording: u64) {
        self.page().latest.store(recording, Release);
    }

    /// Where in the page `recording` must be written when it completes.
    pub(crate) fn offset(recording: u64) -> usize {
        std::mem::offset_of!(Page, slots) + recording as usize % SLOTS * size_of::<u64>()
    }

    /// The recording that last had `recording`'s slot, and must complete before it is used again.
    pub(crate) fn predecessor(recording: u64) -> u64 {
        recording.saturating_sub(SLOTS as u64)
    }

    pub(crate) fn has_reached(&self, recording: u64) -> Result<bool> {
        let slot = &self.page().slots[recording as usize % SLOTS];
        self.producer.completes(|| Ok(slot.load(Acquire) >= recording))
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        if let Err(cause) = unsafe { rustix::mm::munmap(self.page.as_ptr().cast(), Self::BYTES) } {
            tracing::warn!(%cause, "cannot unmap an event's page");
        }
    }
}

#[cfg(test)]
mod tests {
    use gpu_core::ErrorKind;

    use super::*;

    /// What the device does when it reaches a recording.
    fn complete(timeline: &Timeline, recording: u64) {
        // SAFETY: the offset is that of a slot in the page.
        let slot = unsafe {
            timeline.start().add(Timeline::offset(recording)).cast::<AtomicU64>().as_ref()
        };
        slot.store(recording, Release);
    }

    #[test]
    fn recordings_complete_in_any_order_and_stay_complete_when_their_slot_is_reused() {
        let producer = Timeline::create().unwrap();
        let consumer = Timeline::open(producer.handle()).unwrap();
        assert!(consumer.has_reached(consumer.latest()).unwrap());
        producer.publish(2);
        complete(&producer, 2);
        assert!(consumer.has_reached(consumer.latest()).unwrap());
        assert!(!consumer.has_reached(1).unwrap());

        let again = 2 + SLOTS as u64;
        assert_eq!(Timeline::predecessor(again), 2);
        assert!(!consumer.has_reached(again).unwrap());
        complete(&producer, again);
        assert!(consumer.has_reached(again).unwrap() && consumer.has_reached(2).unwrap());
    }

    #[test]
    fn a_handle_does_not_open_a_later_event_behind_the_same_descriptor() {
        let stale = Timeline::create().unwrap().handle();
        let _later = Timeline::create().unwrap();
        assert_eq!(Timeline::open(stale).err().unwrap().kind(), ErrorKind::InvalidHandle);
    }
}
