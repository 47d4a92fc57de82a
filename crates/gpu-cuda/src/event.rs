use std::sync::Arc;
use std::time::Duration;

use crate::sys::{CUevent, CUevent_flags, CUipcEventHandle};
use gpu_core::support::handle_bytes;
use gpu_core::{ErrorKind, Event, EventKind, IpcEvent, RawHandle, Result, downcast};

use crate::context::{Context, Handle};
use crate::error::Status;

const NO_TIMING: u32 = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;

pub(crate) struct CudaEvent {
    context: Arc<Context>,
    raw: Handle<CUevent>,
}

impl CudaEvent {
    pub(crate) fn new(context: &Arc<Context>, kind: EventKind) -> Result<Self> {
        Self::with_flags(context, if kind == EventKind::Timing { 0 } else { NO_TIMING })
    }

    pub(crate) fn shared(context: &Arc<Context>) -> Result<Self> {
        Self::with_flags(context, NO_TIMING | CUevent_flags::CU_EVENT_INTERPROCESS as u32)
    }

    fn with_flags(context: &Arc<Context>, flags: u32) -> Result<Self> {
        // SAFETY: the output is a handle.
        let raw = unsafe { context.get(|cu, out| (cu.cuEventCreate)(out, flags))? };
        Ok(Self { context: context.clone(), raw: Handle(raw) })
    }

    /// # Safety
    ///
    /// As for [`gpu_core::Device::import_event`].
    pub(crate) unsafe fn import(context: &Arc<Context>, handle: &[u8]) -> Result<Self> {
        let handle = CUipcEventHandle { reserved: handle_bytes(handle)?.map(|byte| byte as _) };
        // SAFETY: the caller vouches for the handle, and the output is a handle.
        let raw = unsafe { context.get(|cu, out| (cu.cuIpcOpenEventHandle)(out, handle)) }
            .map_err(|error| error.reclassify(ErrorKind::InvalidHandle, "cannot open the event"))?;
        Ok(Self { context: context.clone(), raw: Handle(raw) })
    }

    #[inline]
    pub(crate) fn handle(event: &dyn Event) -> Result<CUevent> {
        Ok(downcast::<Self>(event)?.raw.0)
    }
}

// SAFETY: CUDA events keep these promises.
unsafe impl Event for CudaEvent {
    fn is_complete(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        match self.context.status(|cu| unsafe { (cu.cuEventQuery)(self.raw.0) }) {
            Status::NOT_READY => Ok(false),
            status => status.check(self.context.driver).map(|()| true),
        }
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.context.call(|cu| unsafe { (cu.cuEventSynchronize)(self.raw.0) })
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let start = Self::handle(start)?;
        // SAFETY: both handles are live, and the output is a number.
        let milliseconds =
            unsafe { self.context.get(|cu, out| (cu.cuEventElapsedTime)(out, start, self.raw.0))? };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self.raw.0)
    }
}

// SAFETY: as for `Event`.
unsafe impl IpcEvent for CudaEvent {
    fn export(&self) -> Result<Vec<u8>> {
        // SAFETY: the handle is live, and the output is bytes.
        let handle =
            unsafe { self.context.get(|cu, out| (cu.cuIpcGetEventHandle)(out, self.raw.0))? };
        Ok(handle.reserved.map(|byte| byte.to_ne_bytes()[0]).to_vec())
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver keeps a pending one until it completes.
        self.context.destroy("an event", |cu| unsafe { (cu.cuEventDestroy_v2)(self.raw.0) });
    }
}
