use std::sync::Arc;
use std::time::Duration;

use gpu_core::support::poll;
use gpu_core::{Error, ErrorKind, Event, EventKind, RawHandle, Result, downcast};
use hip_runtime_sys::{hipEvent_t, hipEventDefault, hipEventDisableTiming};
use parking_lot::{Mutex, RwLock};

use crate::context::{Context, call_in};
use crate::error::{is_ready, report};
use crate::stream::{Phase, RocmStream};

pub(crate) struct RocmEvent {
    context: Arc<Context>,
    raw: hipEvent_t,
    kind: EventKind,
    /// The phase of the stream that last recorded it.
    recorder: Mutex<Option<Arc<RwLock<Phase>>>>,
}

impl RocmEvent {
    pub(crate) fn new(context: &Arc<Context>, kind: EventKind) -> Result<Self> {
        let flags = if kind == EventKind::Timing { hipEventDefault } else { hipEventDisableTiming };
        let mut raw = hipEvent_t::default();
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipEventCreateWithFlags(&mut raw, flags))? };
        Ok(Self { context: context.clone(), raw, kind, recorder: Mutex::new(None) })
    }

    pub(crate) fn record_on(&self, stream: &RocmStream) -> Result<()> {
        if stream.context.ordinal != self.context.ordinal {
            return Err(Error::new(ErrorKind::WrongDevice, "the event belongs to another device"));
        }
        let mut recorder = self.recorder.lock();
        // SAFETY: both are alive.
        unsafe { call_in!(&self.context, hipEventRecord(self.raw, stream.raw))? };
        if !recorder.as_ref().is_some_and(|phase| Arc::ptr_eq(phase, &stream.phase)) {
            *recorder = Some(stream.phase.clone());
        }
        Ok(())
    }

    /// Makes `stream`'s later work wait for the event.
    pub(crate) fn hold_back(&self, stream: &RocmStream) -> Result<()> {
        let (context, event) = (&stream.context, self.raw);
        poll::until(|| {
            self.in_phase(|phase| match phase {
                Phase::Finished => Ok(true),
                // HIP refuses until the capture has ended, which waits for no work.
                Phase::Capturing => Ok(false),
                // SAFETY: the event, the stream and the stream that recorded the event are alive.
                Phase::Running => unsafe {
                    call_in!(context, hipStreamWaitEvent(stream.raw, event, 0)).map(|()| true)
                },
            })
        })
    }

    /// Runs `action` while the recording stream stays in one phase.
    fn in_phase<T>(&self, action: impl FnOnce(Phase) -> T) -> T {
        let recorder = self.recorder.lock();
        // Another library may have recorded it through the raw handle, so HIP is always asked.
        let phase = recorder.as_ref().map(|phase| phase.read());
        action(phase.as_deref().copied().unwrap_or(Phase::Running))
    }
}

// SAFETY: HIP reports an event complete only after a system-wide release of earlier writes.
unsafe impl Event for RocmEvent {
    fn is_complete(&self) -> Result<bool> {
        let hip = &self.context.api.hip;
        self.in_phase(|phase| match phase {
            Phase::Finished => Ok(true),
            Phase::Capturing => Ok(false),
            Phase::Running => {
                // SAFETY: the event and the stream that recorded it are alive.
                is_ready(hip, "hipEventQuery", unsafe { (hip.hipEventQuery)(self.raw) })
            }
        })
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
        let is_timed =
            |event: &Self| event.kind == EventKind::Timing && event.recorder.lock().is_some();
        if !is_timed(self) || !is_timed(start) {
            return Err(untimed());
        }
        let mut milliseconds = 0.0;
        // SAFETY: both are alive, and the pointer is to a local.
        unsafe {
            call_in!(&self.context, hipEventElapsedTime(&mut milliseconds, start.raw, self.raw))?;
        }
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
