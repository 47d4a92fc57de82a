//! The page through which processes share an event. `docs/formats.md` gives its layouts.

use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Flock, FlockType};
use rustix::thread::futex;

use super::{Peer, SharedFile, invalid_handle, poll};
use crate::{Error, ErrorKind, Result};

/// How often a sleeping waiter checks that the exporter is alive.
const LIVENESS_PERIOD: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// The word that holds the latest recording's number.
const LATEST: usize = 0;
/// With [`Writer::Host`], the word that says up to which recording all are complete.
const SETTLED: usize = 1;
/// With [`Writer::Host`], the word that holds the first recording that failed, or 0.
const FAILED: usize = 2;

/// What marks a recording complete in an [`EventPage`]. Exporter and importer must name the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Writer {
    /// A thread, which calls [`EventPage::finish`].
    Host,
    /// A device, which writes the recording's number to its [`EventPage::slot`].
    Device,
}

impl Writer {
    /// The words that are slots. A device can only store a number, so its page has little else.
    fn slots(self) -> std::ops::Range<usize> {
        match self {
            Self::Host => 3..259,
            Self::Device => 1..511,
        }
    }

    /// A thread can wake waiters, so its page ends with a word for them to sleep on.
    fn page_bytes(self) -> usize {
        (self.slots().end + usize::from(self == Self::Host)) * size_of::<u64>()
    }
}

/// The state of an [`IpcEvent`](crate::IpcEvent), in memory that other processes can open.
///
/// Each recording of the event gets the next number, from 1. Recordings on different streams finish
/// in any order, so each has a *slot* in a ring, where its number is written when it completes.
/// An importer reads the latest number, and then watches that slot.
///
/// The page leaves no file behind, and an importer gets [`PeerLost`](ErrorKind::PeerLost) for a
/// recording whose exporter has exited. Both must belong to one user and share a PID namespace.
///
/// ```
/// use gpu_core::support::{EventPage, Writer};
///
/// let page = EventPage::create(Writer::Host)?;
/// page.record(|_recording| Ok(()))?; // A backend gives the number to its stream here.
/// assert!(!page.is_complete(page.latest())?);
/// page.finish(1, true); // The stream has reached it.
/// page.wait(page.latest())?;
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Debug)]
pub struct EventPage {
    start: NonNull<AtomicU64>,
    writer: Writer,
    file: SharedFile,
    /// `None` in the process that made the page.
    exporter: Option<Peer>,
    /// Held while a recording is numbered and enqueued.
    recording: Mutex<()>,
    /// The recordings that have finished ahead of an earlier one.
    finished_early: Mutex<BTreeSet<u64>>,
}

// SAFETY: the page holds only atomics, and stays mapped while this value lives.
unsafe impl Send for EventPage {}
// SAFETY: as for `Send`.
unsafe impl Sync for EventPage {}

impl EventPage {
    /// The page of an event that was never recorded, and so counts as complete.
    pub fn create(writer: Writer) -> Result<Self> {
        let file = SharedFile::create("gpu-ipc-event", writer.page_bytes() as u64)?;
        if writer == Writer::Host {
            // This layout promises importers a lock for as long as the page has a writer.
            rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)
                .map_err(|cause| Error::io("lock an event's shared page", cause))?;
        }
        Self::map(writer, file, None)
    }

    /// Opens the page that another process's [`handle`](Self::handle) describes.
    ///
    /// # Errors
    ///
    /// [`InvalidHandle`](ErrorKind::InvalidHandle) if that is no such page, or has been dropped.
    pub fn open(writer: Writer, handle: &[u8]) -> Result<Self> {
        let (file, exporter) = SharedFile::open_and_watch(handle)?;
        if file.bytes() != writer.page_bytes() as u64 {
            return Err(invalid_handle("the handle is not an event's"));
        }
        Self::map(writer, file, Some(exporter))
    }

    fn map(writer: Writer, file: SharedFile, exporter: Option<Peer>) -> Result<Self> {
        let (anywhere, bytes) = (std::ptr::null_mut(), writer.page_bytes());
        let access = if exporter.is_some() { ProtFlags::empty() } else { ProtFlags::WRITE };
        let access = access | ProtFlags::READ;
        // SAFETY: a new mapping replaces nothing.
        let start =
            unsafe { rustix::mm::mmap(anywhere, bytes, access, MapFlags::SHARED, &file, 0) }
                .and_then(|start| NonNull::new(start.cast()).ok_or(Errno::NOMEM))
                .map_err(|cause| Error::io("map an event's shared page", cause))?;
        let (recording, finished_early) = Default::default();
        Ok(Self { start, writer, file, exporter, recording, finished_early })
    }

    /// 24 bytes that describe the page to other processes, for as long as this value lives.
    pub fn handle(&self) -> Vec<u8> {
        self.file.handle()
    }

    /// The page's bytes, for a backend to make them reachable by its device.
    pub fn memory(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.start.cast(), self.writer.page_bytes())
    }

    /// The number of the latest recording, or 0 before the first.
    pub fn latest(&self) -> u64 {
        self.word(LATEST).load(SeqCst)
    }

    /// Makes a recording. `enqueue` gets its number, and has a stream mark it complete later.
    /// If that succeeds, the recording becomes the latest.
    ///
    /// # Errors
    ///
    /// [`InvalidOperation`](ErrorKind::InvalidOperation) for an imported page.
    pub fn record(&self, enqueue: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        if self.exporter.is_some() {
            let message = "only the process that made an IPC event can record it";
            return Err(Error::new(ErrorKind::InvalidOperation, message));
        }
        let _one_at_a_time = self.recording.lock().unwrap_or_else(PoisonError::into_inner);
        let recording = self.latest().wrapping_add(1);
        enqueue(recording).map(|()| self.word(LATEST).store(recording, SeqCst))
    }

    /// The offset in [`memory`](Self::memory) at which a device must write `recording`, as a `u64`.
    /// It is `None` while the slot's previous recording, some 500 earlier, is still pending.
    pub fn slot(&self, recording: u64) -> Option<usize> {
        let previous = recording.saturating_sub(self.writer.slots().len() as u64);
        self.is_marked(previous).then(|| self.slot_word(recording) * size_of::<u64>())
    }

    /// Tells every waiter that a stream has reached `recording`, or else that it never will.
    /// It does nothing unless this process made the page, for [`Writer::Host`].
    pub fn finish(&self, recording: u64, is_reached: bool) {
        let Some(changes) = self.changes().filter(|_| self.exporter.is_none()) else { return };
        let mut early = self.finished_early.lock().unwrap_or_else(PoisonError::into_inner);
        let has_earlier_failure = (1..recording).contains(&self.word(FAILED).load(SeqCst));
        if is_reached {
            self.word(self.slot_word(recording)).fetch_max(recording, SeqCst);
            // Nothing settles beyond a failure, so there it is not worth remembering.
            early.extend((!has_earlier_failure).then_some(recording));
            while early.remove(&self.word(SETTLED).load(SeqCst).wrapping_add(1)) {
                self.word(SETTLED).fetch_add(1, SeqCst);
            }
        } else if !has_earlier_failure {
            self.word(FAILED).store(recording, SeqCst);
        }
        changes.fetch_add(1, SeqCst);
        let _ = futex::wake(changes, futex::Flags::empty(), i32::MAX as u32);
    }

    /// Whether `recording` is complete. Never blocks.
    ///
    /// # Errors
    ///
    /// If it never will be: [`PeerLost`](ErrorKind::PeerLost) in an importer, and
    /// [`DeviceLost`](ErrorKind::DeviceLost) in the exporter.
    pub fn is_complete(&self, recording: u64) -> Result<bool> {
        let is_complete = || {
            // A recording is marked before its writer leaves, so the mark is read second.
            let failure = self.failure(recording);
            if self.is_marked(recording) { Ok(true) } else { failure.map_or(Ok(false), Err) }
        };
        match &self.exporter {
            _ if self.is_marked(recording) => Ok(true),
            Some(exporter) => exporter.completes(is_complete),
            None => is_complete(),
        }
    }

    /// Blocks until `recording` is complete, or fails as [`is_complete`](Self::is_complete) does.
    pub fn wait(&self, recording: u64) -> Result<()> {
        let Some(changes) = self.changes() else {
            return poll::until(|| self.is_complete(recording));
        };
        loop {
            let seen = changes.load(SeqCst);
            if self.is_complete(recording)? {
                return Ok(());
            }
            // A change, a time-out and a signal all mean the same: look again.
            let _ = futex::wait(changes, futex::Flags::empty(), seen, Some(&LIVENESS_PERIOD));
        }
    }

    fn is_marked(&self, recording: u64) -> bool {
        let slot = self.word(self.slot_word(recording)).load(SeqCst);
        match self.writer {
            Writer::Host => slot == recording || self.word(SETTLED).load(SeqCst) >= recording,
            // A device's slot is given out again only when its recording is complete.
            Writer::Device => slot >= recording,
        }
    }

    /// What a writer on the host has said, or shown, about never reaching `recording`.
    fn failure(&self, recording: u64) -> Option<Error> {
        if self.writer != Writer::Host {
            return None;
        }
        let is_imported = self.exporter.is_some();
        // A process that replaces its program lives on, but loses its streams and its lock.
        let is_unlocked = || {
            let lock = rustix::process::fcntl_getlk(&self.file, &Flock::from(FlockType::WriteLock));
            matches!(lock, Ok(None))
        };
        let message = if (1..=recording).contains(&self.word(FAILED).load(SeqCst)) {
            "the stream that recorded the event failed before reaching it"
        } else if is_imported && is_unlocked() {
            "the exporting process has exited, or replaced its program"
        } else {
            return None;
        };
        let kind = if is_imported { ErrorKind::PeerLost } else { ErrorKind::DeviceLost };
        Some(Error::new(kind, message))
    }

    fn slot_word(&self, recording: u64) -> usize {
        let slots = self.writer.slots();
        slots.start + (recording % slots.len() as u64) as usize
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: every index in this file is below the slots' end, so within the mapping, which
        // all processes reach only through atomics.
        unsafe { self.start.add(index).as_ref() }
    }

    /// The counter that waiters sleep on, if the page has one.
    fn changes(&self) -> Option<&AtomicU32> {
        // SAFETY: this layout has a word after its slots, which is only ever used at this size.
        let counter = || unsafe { self.start.add(self.writer.slots().end).cast().as_ref() };
        (self.writer == Writer::Host).then(counter)
    }
}

impl Drop for EventPage {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it. Unmapping all of one cannot fail.
        let _ = unsafe { rustix::mm::munmap(self.start.as_ptr().cast(), self.writer.page_bytes()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(writer: Writer, times: u64) -> EventPage {
        let page = EventPage::create(writer).unwrap();
        (0..times).for_each(|_| page.record(|_| Ok(())).unwrap());
        page
    }

    /// What a device does when it reaches a recording.
    fn write_as_device(page: &EventPage, recording: u64) {
        page.word(page.slot(recording).unwrap() / 8).store(recording, SeqCst);
    }

    /// The page's size, and the offset and value of each word that is not zero.
    fn contents(page: &EventPage) -> (usize, Vec<(usize, u64)>) {
        // SAFETY: nothing writes to the page meanwhile.
        let bytes = unsafe { page.memory().as_ref() };
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        (bytes.len(), (0..).step_by(8).zip(words).filter(|word| word.1 != 0).collect())
    }

    #[test]
    fn both_layouts_are_those_of_handle_format_1() {
        let host = recorded(Writer::Host, 4);
        [(1, true), (3, true), (4, false)].into_iter().for_each(|it| host.finish(it.0, it.1));
        let expected = vec![(0, 4), (8, 1), (16, 4), (32, 1), (48, 3), (2072, 3)];
        assert_eq!(contents(&host), (2080, expected));

        let device = recorded(Writer::Device, 511);
        [1, 2, 511].into_iter().for_each(|recording| write_as_device(&device, recording));
        assert_eq!(contents(&device), (4088, vec![(0, 511), (16, 511), (24, 2)]));
    }

    #[test]
    fn a_devices_slot_is_given_out_again_only_when_its_recording_is_complete() {
        let page = recorded(Writer::Device, 2);
        write_as_device(&page, 2);
        assert_eq!([0, 1, 2].map(|it| page.is_complete(it).unwrap()), [true, false, true]);
        assert_eq!(page.slot(511), None);
        write_as_device(&page, 512);
        assert_eq!([2, 512].map(|it| page.is_complete(it).unwrap()), [true; 2]);
    }

    #[test]
    fn a_slow_recording_stays_pending_however_many_overtake_it() {
        let page = recorded(Writer::Host, 1000);
        (2..=1000).for_each(|recording| page.finish(recording, true));
        assert_eq!([1, 1000].map(|it| page.is_complete(it).unwrap()), [false, true]);
        page.finish(1, true);
        assert!((0..=1000).all(|recording| page.is_complete(recording).unwrap()));
    }

    #[test]
    fn a_recording_that_is_never_reached_fails_its_waiters() {
        let page = recorded(Writer::Host, 2);
        page.finish(2, false);
        assert!(!page.is_complete(1).unwrap());
        assert_eq!(page.wait(2).unwrap_err().kind(), ErrorKind::DeviceLost);
    }

    #[test]
    fn a_recording_that_was_not_enqueued_does_not_become_the_latest() {
        let page = recorded(Writer::Device, 1);
        assert!(page.record(|_| Err(invalid_handle("refused"))).is_err());
        assert_eq!(page.latest(), 1);
    }
}
