//! Events, which must work whatever becomes of the stream that recorded them.
//!
//! HIP 6 reads that stream whenever an event is queried, even if it has been destroyed, and ruins
//! any capture that is under way on it. We know what state a stream of our own is in. Of a borrowed
//! one we know nothing, so its events are never queried: the stream raises a [`Flag`] instead.

use std::sync::Arc;
use std::time::Duration;

use gpu_core::support::poll;
use gpu_core::{Error, ErrorKind, Event, EventKind, RawHandle, Result, Stream, downcast};
use hip_runtime_sys::{
    hipErrorStreamCaptureIsolation, hipEvent_t, hipEventDefault, hipEventDisableTiming,
};
use parking_lot::{Mutex, RwLock};

use crate::context::{Context, call_in, query_in};
use crate::error::{is_status, report};
use crate::flag::Flag;
use crate::stream::{Phase, RocmStream};

pub(crate) struct RocmEvent {
    context: Arc<Context>,
    raw: hipEvent_t,
    kind: EventKind,
    recorder: Mutex<Recorder>,
}

/// The stream that last recorded an event.
enum Recorder {
    None,
    Owned(Arc<RwLock<Phase>>),
    Borrowed(Flag),
}

impl RocmEvent {
    pub(crate) fn new(context: &Arc<Context>, kind: EventKind) -> Result<Self> {
        let flags = if kind == EventKind::Timing { hipEventDefault } else { hipEventDisableTiming };
        let mut raw = hipEvent_t::default();
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipEventCreateWithFlags(&mut raw, flags))? };
        Ok(Self { context: context.clone(), raw, kind, recorder: Mutex::new(Recorder::None) })
    }

    pub(crate) fn record_on(&self, stream: &RocmStream) -> Result<()> {
        if stream.context.ordinal != self.context.ordinal {
            return Err(Error::new(ErrorKind::WrongDevice, "the event belongs to another device"));
        }
        let mut recorder = self.recorder.lock();
        let new = match &stream.phase {
            Some(phase) => Recorder::Owned(phase.clone()),
            // HIP would put the event in the owner's graph, but raise the flag at once.
            None if stream.is_capturing()? => {
                let message = "the stream's owner is capturing it into a graph";
                return Err(Error::new(ErrorKind::NotCapturable, message));
            }
            // The flag goes first, so that it is raised before any work that waits for the event.
            None => Recorder::Borrowed(Flag::enqueue(stream)?),
        };
        // SAFETY: both are alive.
        unsafe { call_in!(&self.context, hipEventRecord(self.raw, stream.raw))? };
        *recorder = new;
        Ok(())
    }

    /// Makes `stream`'s later work wait for the event.
    pub(crate) fn hold_back(&self, stream: &RocmStream) -> Result<()> {
        let enqueue_wait = || {
            // SAFETY: the event and the stream are alive. Here HIP checks that the recording stream
            // still exists before it reads it.
            match unsafe { call_in!(&stream.context, hipStreamWaitEvent(stream.raw, self.raw, 0)) }
            {
                // Another library is capturing that stream, so HIP refuses. We try again until the
                // capture has ended or the event is complete.
                Err(error) if is_status(&error, hipErrorStreamCaptureIsolation) => Ok(false),
                outcome => outcome.map(|()| true),
            }
        };
        poll::until(|| match &*self.recorder.lock() {
            Recorder::None => enqueue_wait(),
            Recorder::Owned(phase) => while_running(phase, enqueue_wait),
            Recorder::Borrowed(flag) => Ok(flag.is_raised() || enqueue_wait()?),
        })
    }
}

/// Gives the answer of `ask_hip`, keeping the stream running meanwhile. For a stream that is not
/// running, the answer is whether it has finished. A capture of ours waits for no work, so whoever
/// polls will soon get through.
fn while_running(phase: &RwLock<Phase>, ask_hip: impl FnOnce() -> Result<bool>) -> Result<bool> {
    match *phase.read() {
        Phase::Running => ask_hip(),
        Phase::Capturing => Ok(false),
        Phase::Finished => Ok(true),
    }
}

// SAFETY: HIP reports an event complete, or writes a flag, only after a system-wide release of earlier writes.
unsafe impl Event for RocmEvent {
    fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is alive, and so is any stream that it was recorded on.
        let query = || unsafe { query_in!(&self.context, hipEventQuery(self.raw)) };
        match &*self.recorder.lock() {
            // Another library may have recorded it through the raw handle.
            Recorder::None => query(),
            Recorder::Owned(phase) => while_running(phase, query),
            Recorder::Borrowed(flag) if flag.is_raised() => Ok(true),
            // After a fault the flag is never raised, but then every call into HIP fails.
            // SAFETY: it calls nothing.
            Recorder::Borrowed(_) => unsafe { self.context.api.scope(None, |_| Ok(false)) },
        }
    }

    fn synchronize(&self) -> Result<()> {
        // `hipEventSynchronize` holds the event's lock while it waits, which would block every
        // query of the event, and every stream that is told to wait for it.
        poll::until(|| self.is_complete())
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let untimed = || {
            Error::new(ErrorKind::InvalidArgument, "elapsed time needs two recorded timing events")
        };
        if (start as &dyn std::any::Any).is::<crate::ipc_event::RocmIpcEvent>() {
            return Err(untimed());
        }
        let start = downcast::<Self>(start)?;
        let is_timed = |event: &Self| {
            event.kind == EventKind::Timing && !matches!(*event.recorder.lock(), Recorder::None)
        };
        if !is_timed(self) || !is_timed(start) {
            return Err(untimed());
        }
        let mut milliseconds = 0.0;
        // A flag is raised a moment before HIP has the event's time.
        poll::until(|| {
            let were_complete = start.is_complete()? && self.is_complete()?;
            let (from, to) = (start.raw, self.raw);
            // SAFETY: both are alive, and the pointer is to a local.
            match unsafe {
                query_in!(&self.context, hipEventElapsedTime(&mut milliseconds, from, to))?
            } {
                false if !were_complete => {
                    let message = "an event has no time until it is complete";
                    Err(Error::new(ErrorKind::InvalidOperation, message))
                }
                has_time => Ok(has_time),
            }
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self.raw.0)
    }
}

impl Drop for RocmEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        report("destroy an event", unsafe { call_in!(&self.context, hipEventDestroy(self.raw)) });
    }
}
