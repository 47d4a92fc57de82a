//! Events that processes share.
//!
//! HIP 6's own do not wait in the importing process, break after 32 recordings, hang in their
//! destructor when the producer is killed, and leave two files behind each. Ours use the mechanism
//! that HIP's are built on, a stream's write to a registered shared page, over a [`Timeline`].

use std::sync::Arc;
use std::time::Duration;

use gpu_core::support::{handle_bytes, poll};
use gpu_core::{Error, ErrorKind, Event, EventKind, IpcEvent, Memory, RawHandle, Result};
use parking_lot::Mutex;

use crate::context::{Context, call_in};
use crate::event::RocmEvent;
use crate::hip_ipc_event::HipIpcEvent;
use crate::memory::HostMemory;
use crate::stream::RocmStream;
use crate::timeline::Timeline;

pub(crate) enum RocmIpcEvent {
    Created(Producer),
    Imported(Timeline),
    Hip(HipIpcEvent),
}

pub(crate) struct Producer {
    /// Recorded with each recording, so that this process's streams can wait without the host.
    local: RocmEvent,
    /// Declared before the timeline, so that it is unregistered before the page is unmapped.
    registration: HostMemory,
    timeline: Timeline,
    recording: Mutex<()>,
}

impl Producer {
    /// After a fault the page is never written, and only HIP's own event tells of it.
    fn has_reached(&self, recording: u64) -> Result<bool> {
        Ok(self.timeline.has_reached(recording)? || self.local.is_complete().map(|_| false)?)
    }
}

impl RocmIpcEvent {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        let timeline = Timeline::create()?;
        let local = RocmEvent::new(context, EventKind::Ordering)?;
        // SAFETY: the page outlives the registration.
        let registration =
            unsafe { HostMemory::register(context, timeline.start(), Timeline::BYTES)? };
        Ok(Self::Created(Producer { local, registration, timeline, recording: Mutex::new(()) }))
    }

    /// # Safety
    ///
    /// A handle of the right length came from [`IpcEvent::export`] or from HIP.
    pub(crate) unsafe fn import(context: &Arc<Context>, handle: &[u8]) -> Result<Self> {
        let handle = handle_bytes(handle)?;
        if Timeline::recognises(&handle) {
            return Timeline::open(handle).map(Self::Imported);
        }
        // SAFETY: the caller vouches for the handle.
        unsafe { HipIpcEvent::import(context, handle) }.map(Self::Hip)
    }

    pub(crate) fn record_on(&self, stream: &RocmStream) -> Result<()> {
        let producer @ Producer { local, registration, timeline, recording } = match self {
            Self::Created(producer) => producer,
            Self::Hip(event) if event.local().is_some() => return event.record_on(stream),
            _ => {
                let message = "only the process that made an IPC event can record it";
                return Err(Error::new(ErrorKind::InvalidOperation, message));
            }
        };
        let _one_at_a_time = recording.lock();
        let number = timeline.latest() + 1;
        poll::until(|| producer.has_reached(Timeline::predecessor(number)))?;
        let slot = registration.address().offset(Timeline::offset(number)).as_ptr();
        local.record_on(stream)?;
        // SAFETY: the slot is in the registered page, which is kept until the write has run.
        unsafe { call_in!(&stream.context, hipStreamWriteValue64(stream.raw, slot, number, 0))? };
        timeline.publish(number);
        Ok(())
    }

    /// Makes `stream`'s later work wait for the event.
    pub(crate) fn hold_back(&self, stream: &RocmStream) -> Result<()> {
        let local = match self {
            Self::Created(producer) => Some(&producer.local),
            Self::Imported(_) => None,
            Self::Hip(event) => event.local(),
        };
        match local {
            Some(local) => local.hold_back(stream),
            // A wait on the device could never be ended if the producer were killed.
            None => self.synchronize(),
        }
    }
}

// SAFETY: HIP releases earlier writes to the whole system before it writes a stream's value.
unsafe impl Event for RocmIpcEvent {
    fn is_complete(&self) -> Result<bool> {
        match self {
            Self::Created(producer) => producer.has_reached(producer.timeline.latest()),
            Self::Imported(timeline) => timeline.has_reached(timeline.latest()),
            Self::Hip(event) => event.is_complete(),
        }
    }

    fn synchronize(&self) -> Result<()> {
        match self {
            Self::Created(producer) => {
                let recording = producer.timeline.latest();
                poll::until(|| producer.has_reached(recording))
            }
            Self::Imported(timeline) => {
                let recording = timeline.latest();
                poll::until(|| timeline.has_reached(recording))
            }
            Self::Hip(event) => poll::until(|| event.is_complete()),
        }
    }

    fn elapsed_since(&self, _start: &dyn Event) -> Result<Duration> {
        Err(Error::new(ErrorKind::InvalidArgument, "an IPC event keeps no time"))
    }

    fn raw(&self) -> RawHandle {
        match self {
            Self::Created(producer) => producer.local.raw(),
            Self::Imported(_) => RawHandle::from_ptr(std::ptr::null::<()>()),
            Self::Hip(event) => RawHandle::from_ptr(event.raw.0),
        }
    }
}

// SAFETY: every process reads the same page.
unsafe impl IpcEvent for RocmIpcEvent {
    fn export(&self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Created(Producer { timeline, .. }) | Self::Imported(timeline) => {
                timeline.handle()
            }
            Self::Hip(event) => event.handle,
        }
        .into())
    }
}
