//! Events in a page that processes share. Each recording is a numbered generation.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use gpu_core::support::{SharedFile, invalid_handle};
use gpu_core::{Error, ErrorKind, Event, IpcEvent, RawHandle, Result};
use parking_lot::Mutex;
use rustix::thread::futex;

use crate::command::Command;
use crate::event::keeps_no_time;
use crate::mapping::Mapping;
use crate::memory::open_exported;
use crate::queue::Queue;

/// How often a waiter checks that the exporter is alive.
const LIVENESS_PERIOD: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
const RECENT: usize = 256;

/// All zeros is an event that was never recorded.
#[repr(C)]
struct Page {
    /// The latest generation.
    recorded: AtomicU64,
    /// Every generation up to this one is complete.
    settled: AtomicU64,
    /// The first generation whose stream failed before reaching it, or 0.
    failed: AtomicU64,
    /// Recently completed generations. One on a quick stream may overtake one on a slow stream.
    recent: [AtomicU64; RECENT],
    /// The futex.
    changes: AtomicU32,
}

struct Shared {
    file: SharedFile,
    mapping: Mapping,
    /// In the exporter only.
    recordings: Option<Mutex<Recordings>>,
}

#[derive(Default)]
struct Recordings {
    issued: u64,
    unfinished: BTreeSet<u64>,
}

impl Shared {
    fn page(&self) -> &Page {
        // SAFETY: the mapping is aligned and large enough, and all processes use only atomics.
        unsafe { &*self.mapping.address().as_ptr() }
    }
}

#[derive(Clone)]
pub(crate) struct Generation {
    event: Arc<Shared>,
    number: u64,
}

impl Generation {
    fn slot(&self) -> &AtomicU64 {
        &self.event.page().recent[self.number as usize % RECENT]
    }

    fn is_complete(&self) -> Result<bool> {
        let page = self.event.page();
        let is_done =
            || page.settled.load(SeqCst) >= self.number || self.slot().load(SeqCst) == self.number;
        if is_done() {
            Ok(true)
        } else if (1..=self.number).contains(&page.failed.load(SeqCst)) {
            let kind = if self.event.recordings.is_some() {
                ErrorKind::DeviceLost
            } else {
                ErrorKind::PeerLost
            };
            Err(Error::new(kind, "the stream that recorded the event failed before reaching it"))
        } else if self.event.recordings.is_some() {
            Ok(false)
        } else {
            // The exporter may have finished just before it left.
            let is_there = self.event.file.check_claim();
            if is_done() { Ok(true) } else { is_there.map(|()| false) }
        }
    }

    pub(crate) fn wait(&self) -> Result<()> {
        let changes = &self.event.page().changes;
        loop {
            let seen = changes.load(SeqCst);
            if self.is_complete()? {
                return Ok(());
            }
            // A change, a time-out and a signal all mean the same: look again.
            let _ = futex::wait(changes, futex::Flags::empty(), seen, Some(&LIVENESS_PERIOD));
        }
    }
}

/// Completes a generation. If it is dropped unused, waiters get an error in place of hanging.
pub(crate) struct Signal(Generation);

impl Signal {
    pub(crate) fn succeed(self) {
        let Generation { event, number } = &self.0;
        if let Some(mut recordings) = event.recordings.as_ref().map(Mutex::lock) {
            recordings.unfinished.remove(number);
            let settled =
                recordings.unfinished.first().map_or(recordings.issued, |first| first - 1);
            event.page().settled.store(settled, SeqCst);
            self.0.slot().fetch_max(*number, SeqCst);
        }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        let Generation { event, number } = &self.0;
        let page = event.page();
        if event.recordings.as_ref().is_some_and(|all| all.lock().unfinished.contains(number)) {
            let earlier = |first| (first == 0 || first > *number).then_some(*number);
            let _ = page.failed.fetch_update(SeqCst, SeqCst, earlier);
        }
        page.changes.fetch_add(1, SeqCst);
        let _ = futex::wake(&page.changes, futex::Flags::empty(), i32::MAX as u32);
    }
}

pub(crate) struct CpuIpcEvent(Arc<Shared>);

impl CpuIpcEvent {
    pub(crate) fn create() -> Result<Self> {
        let file = SharedFile::create("gpu-ipc-event", size_of::<Page>() as u64)?;
        file.claim()?;
        Self::map(file, Some(Mutex::default()))
    }

    pub(crate) fn import(handle: &[u8]) -> Result<Self> {
        Self::map(open_exported(handle)?, None)
    }

    fn map(file: SharedFile, recordings: Option<Mutex<Recordings>>) -> Result<Self> {
        if file.bytes() != size_of::<Page>() as u64 {
            return Err(invalid_handle("the handle is not an event's"));
        }
        let mapping = Mapping::of_file(file.as_fd(), 0, size_of::<Page>())?;
        Ok(Self(Arc::new(Shared { file, mapping, recordings })))
    }

    pub(crate) fn record(&self, queue: &Arc<Queue>) -> Result<()> {
        let mut recordings = self.0.recordings.as_ref().map(Mutex::lock).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidOperation,
                "only the process that made an event records it",
            )
        })?;
        queue.has_reached(u64::MAX)?;
        recordings.issued += 1;
        let number = recordings.issued;
        recordings.unfinished.insert(number);
        drop(recordings);
        queue.push(Command::Signal(Signal(Generation { event: self.0.clone(), number })))?;
        self.0.page().recorded.fetch_max(number, SeqCst);
        Ok(())
    }

    /// What a stream must do to wait for it, if anything.
    pub(crate) fn waiting_command(&self) -> Option<Command> {
        let latest = self.latest();
        (!matches!(latest.is_complete(), Ok(true))).then(|| Command::WaitForSignal(latest))
    }

    fn latest(&self) -> Generation {
        Generation { event: self.0.clone(), number: self.0.page().recorded.load(SeqCst) }
    }
}

// SAFETY: a generation is published by its stream's thread, after the work before it.
unsafe impl Event for CpuIpcEvent {
    fn is_complete(&self) -> Result<bool> {
        self.latest().is_complete()
    }

    fn synchronize(&self) -> Result<()> {
        self.latest().wait()
    }

    fn elapsed_since(&self, _: &dyn Event) -> Result<Duration> {
        Err(keeps_no_time())
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(Arc::as_ptr(&self.0))
    }
}

// SAFETY: every process reads the same page.
unsafe impl IpcEvent for CpuIpcEvent {
    fn export(&self) -> Result<Vec<u8>> {
        Ok(self.0.file.handle())
    }
}
