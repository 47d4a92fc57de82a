//! Events that processes share.
//!
//! HIP 6's own do not wait in the importing process, break after 32 recordings, hang in their
//! destructor when the producer is killed, and leave two files behind each. Ours use the mechanism
//! that HIP's are built on, a stream's write to a registered shared page, an [`EventPage`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use gpu_core::support::{EventPage, Writer, handle_bytes, poll};
use gpu_core::{Error, ErrorKind, Event, EventKind, IpcEvent, Memory, RawHandle, Result};

use crate::context::{Context, call_in};
use crate::event::RocmEvent;
use crate::hip_ipc_event::HipIpcEvent;
use crate::memory::HostMemory;
use crate::stream::RocmStream;

/// How a handle of ours starts. It is as long as HIP's, and this tells them apart.
const MAGIC: [u8; 8] = *b"gpuline1";
/// Where such a handle describes the page.
const PAGE: Range<usize> = 8..32;

pub(crate) enum RocmIpcEvent {
    Created(Producer),
    Imported { page: EventPage, handle: [u8; 64] },
    Hip(HipIpcEvent),
}

pub(crate) struct Producer {
    /// Recorded with each recording, so that this process's streams can wait without the host.
    local: RocmEvent,
    /// Declared before the page, so that the page is unregistered before it is unmapped.
    registration: HostMemory,
    page: EventPage,
}

impl Producer {
    /// After a fault the page is never written, and only HIP's own event tells of it.
    fn check_device(&self) -> Result<()> {
        self.local.is_complete().map(drop)
    }

    fn is_complete(&self, recording: u64) -> Result<bool> {
        Ok(self.page.is_complete(recording)? || self.check_device().map(|()| false)?)
    }

    fn record_on(&self, stream: &RocmStream) -> Result<()> {
        self.page.record(|recording| {
            let mut slot = None;
            poll::until(|| {
                slot = self.page.slot(recording);
                Ok(slot.is_some() || self.check_device().map(|()| false)?)
            })?;
            let slot = self.registration.address().offset(slot.unwrap_or_default()).as_ptr();
            self.local.record_on(stream)?;
            // SAFETY: the slot is in the registered page, which is kept until the write has run.
            unsafe {
                call_in!(&stream.context, hipStreamWriteValue64(stream.raw, slot, recording, 0))
            }
        })
    }
}

impl RocmIpcEvent {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        let page = EventPage::create(Writer::Device)?;
        let (local, memory) = (RocmEvent::new(context, EventKind::Ordering)?, page.memory());
        // SAFETY: the page outlives the registration.
        let registration = unsafe { HostMemory::register(context, memory.cast(), memory.len())? };
        Ok(Self::Created(Producer { local, registration, page }))
    }

    /// # Safety
    ///
    /// A handle of the right length came from [`IpcEvent::export`] or from HIP.
    pub(crate) unsafe fn import(context: &Arc<Context>, handle: &[u8]) -> Result<Self> {
        let handle = handle_bytes(handle)?;
        if handle.starts_with(&MAGIC) {
            let page = EventPage::open(Writer::Device, &handle[PAGE])?;
            return Ok(Self::Imported { page, handle });
        }
        // SAFETY: the caller vouches for the handle.
        unsafe { HipIpcEvent::import(context, handle) }.map(Self::Hip)
    }

    pub(crate) fn record_on(&self, stream: &RocmStream) -> Result<()> {
        match self {
            Self::Created(producer) => producer.record_on(stream),
            Self::Hip(event) if event.local().is_some() => event.record_on(stream),
            _ => {
                let message = "only the process that made an IPC event can record it";
                Err(Error::new(ErrorKind::InvalidOperation, message))
            }
        }
    }

    /// Makes `stream`'s later work wait for the event.
    pub(crate) fn hold_back(&self, stream: &RocmStream) -> Result<()> {
        let local = match self {
            Self::Created(producer) => Some(&producer.local),
            Self::Imported { .. } => None,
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
            Self::Created(producer) => producer.is_complete(producer.page.latest()),
            Self::Imported { page, .. } => page.is_complete(page.latest()),
            Self::Hip(event) => event.is_complete(),
        }
    }

    fn synchronize(&self) -> Result<()> {
        match self {
            Self::Created(producer) => {
                let recording = producer.page.latest();
                poll::until(|| producer.is_complete(recording))
            }
            Self::Imported { page, .. } => page.wait(page.latest()),
            Self::Hip(event) => poll::until(|| event.is_complete()),
        }
    }

    fn elapsed_since(&self, _start: &dyn Event) -> Result<Duration> {
        Err(Error::new(ErrorKind::InvalidArgument, "an IPC event keeps no time"))
    }

    fn raw(&self) -> RawHandle {
        match self {
            Self::Created(producer) => producer.local.raw(),
            Self::Imported { .. } => RawHandle::from_ptr(std::ptr::null::<()>()),
            Self::Hip(event) => RawHandle::from_ptr(event.raw.0),
        }
    }
}

// SAFETY: every process reads the same page.
unsafe impl IpcEvent for RocmIpcEvent {
    fn export(&self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Created(producer) => {
                let mut handle = [0; 64];
                handle[..PAGE.start].copy_from_slice(&MAGIC);
                handle[PAGE].copy_from_slice(&producer.page.handle());
                handle
            }
            Self::Imported { handle, .. } => *handle,
            Self::Hip(event) => event.handle,
        }
        .into())
    }
}
