//! Events that processes share, through an [`EventPage`] that the streams' threads write to.

use std::sync::Arc;
use std::time::Duration;

use gpu_core::support::{EventPage, Writer};
use gpu_core::{Event, IpcEvent, RawHandle, Result};

use crate::command::Command;
use crate::event::keeps_no_time;
use crate::queue::Queue;

/// One recording of an event, which a later one does not change.
pub(crate) struct Recording {
    page: Arc<EventPage>,
    number: u64,
}

impl Recording {
    fn is_complete(&self) -> Result<bool> {
        self.page.is_complete(self.number)
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.page.wait(self.number)
    }
}

/// Completes a recording. If it is dropped unused, waiters get an error in place of hanging.
pub(crate) struct Signal {
    recording: Recording,
    is_reached: bool,
}

impl Signal {
    pub(crate) fn succeed(mut self) {
        self.is_reached = true;
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.recording.page.finish(self.recording.number, self.is_reached);
    }
}

pub(crate) struct CpuIpcEvent(Arc<EventPage>);

impl CpuIpcEvent {
    pub(crate) fn create() -> Result<Self> {
        Ok(Self(Arc::new(EventPage::create(Writer::Host)?)))
    }

    pub(crate) fn import(handle: &[u8]) -> Result<Self> {
        Ok(Self(Arc::new(EventPage::open(Writer::Host, handle)?)))
    }

    pub(crate) fn record(&self, queue: &Arc<Queue>) -> Result<()> {
        self.0.record(|number| {
            // A stream that has failed already must not spoil the event for the others.
            queue.has_reached(u64::MAX)?;
            let recording = Recording { page: self.0.clone(), number };
            queue.push(Command::Signal(Signal { recording, is_reached: false })).map(drop)
        })
    }

    /// What a stream must do to wait for it, if anything.
    pub(crate) fn waiting_command(&self) -> Option<Command> {
        let latest = self.latest();
        (!matches!(latest.is_complete(), Ok(true))).then(|| Command::WaitForSignal(latest))
    }

    fn latest(&self) -> Recording {
        Recording { page: self.0.clone(), number: self.0.latest() }
    }
}

// SAFETY: a recording is published by its stream's thread, after the work before it.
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
        Ok(self.0.handle())
    }
}
