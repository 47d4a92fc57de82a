//! HIP's own events between processes, for exchange with programs that do not use this library.

use std::ptr::null_mut;
use std::sync::Arc;

use gpu_core::support::Peer;
use gpu_core::{CompileRequest, DeviceInfo, Error, ErrorKind, Event, EventKind, Module, Result};
use hip_runtime_sys::*;

use crate::context::{Context, call_in, query_in};
use crate::error::{check, report};
use crate::event::RocmEvent;
use crate::hip_event_file as file;
use crate::module::RocmModule;
use crate::stream::RocmStream;

pub(crate) struct HipIpcEvent {
    context: Arc<Context>,
    pub(crate) raw: hipEvent_t,
    pub(crate) handle: [u8; 64],
    /// In the process that made it, an ordinary event that is recorded with it.
    local: Option<RocmEvent>,
    /// The process that records an imported event, where its handle tells.
    producer: Option<Peer>,
}

impl HipIpcEvent {
    pub(crate) fn new(context: &Arc<Context>, info: &DeviceInfo) -> Result<Self> {
        let local = Some(RocmEvent::new(context, EventKind::Ordering)?);
        let (mut raw, flags) =
            (hipEvent_t::default(), hipEventInterprocess | hipEventDisableTiming);
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipEventCreateWithFlags(&mut raw, flags))? };
        let mut event =
            Self { context: context.clone(), raw, handle: [0; 64], local, producer: None };
        if context.api.version().0 == 6 {
            event.make_recordings_visible(info)?;
        }
        let mut handle = hipIpcEventHandle_t::default();
        // SAFETY: the event is alive, and the pointer is to a local.
        unsafe { call_in!(context, hipIpcGetEventHandle(&mut handle, raw))? };
        event.handle = handle.reserved.map(|byte| byte.to_ne_bytes()[0]);
        file::own(&event.handle);
        Ok(event)
    }

    /// HIP 6.3 tells other processes of a recording only if the event has once been a launch's stop
    /// event. Otherwise they see it as always complete.
    fn make_recordings_visible(&self, info: &DeviceInfo) -> Result<()> {
        let launch = self.context.api.hip.hipExtModuleLaunchKernel.ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "HIP's own IPC events need ROCm 6.1 or newer")
        })?;
        let mut request = CompileRequest::default();
        request.text = r#"extern "C" __global__ void nothing() {}"#.into();
        let compiler = crate::compiler::compiler(&info.architecture)?.ok_or_else(|| {
            Error::new(ErrorKind::CompilerUnavailable, "HIP's own IPC events need hiprtc")
        })?;
        let context = &self.context;
        // SAFETY: the code is that of the source above.
        let module = unsafe { RocmModule::load(context, info, &compiler.compile(&request)?.code)? };
        let kernel = hipFunction_t(module.kernel("nothing")?.raw().as_ptr());
        let (stream, none, start) = (context.side_stream()?, null_mut(), hipEvent_t::default());
        // SAFETY: the kernel takes nothing, and its module is kept until it has run.
        unsafe {
            context.api.scope(Some(context.ordinal), |hip| {
                let status =
                    launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, none, none, start, self.raw, 0);
                check(hip, "hipExtModuleLaunchKernel", status)
            })?;
            call_in!(context, hipStreamSynchronize(stream))
        }
    }

    /// # Safety
    ///
    /// `handle` came from `hipIpcGetEventHandle`.
    pub(crate) unsafe fn import(context: &Arc<Context>, handle: [u8; 64]) -> Result<Self> {
        let (mut raw, producer) = (hipEvent_t::default(), file::producer(&handle)?);
        let theirs = hipIpcEventHandle_t { reserved: handle.map(|byte| byte as _) };
        // SAFETY: the caller vouches for the handle.
        unsafe { call_in!(context, hipIpcOpenEventHandle(&mut raw, theirs)) }.map_err(|error| {
            error.reclassify(ErrorKind::InvalidHandle, "HIP does not accept the event's handle")
        })?;
        Ok(Self { context: context.clone(), raw, handle, local: None, producer })
    }

    pub(crate) fn local(&self) -> Option<&RocmEvent> {
        self.local.as_ref()
    }

    pub(crate) fn record_on(&self, stream: &RocmStream) -> Result<()> {
        // SAFETY: both are alive.
        unsafe { call_in!(&self.context, hipEventRecord(self.raw, stream.raw))? };
        self.local.iter().try_for_each(|local| local.record_on(stream))
    }

    pub(crate) fn is_complete(&self) -> Result<bool> {
        if let Some(local) = &self.local {
            return local.is_complete();
        }
        // SAFETY: the event is alive.
        let query = || unsafe { query_in!(&self.context, hipEventQuery(self.raw)) };
        let Some(producer) = &self.producer else { return query() };
        producer.completes(query).inspect_err(|error| {
            if error.kind() == ErrorKind::PeerLost {
                file::remove(&self.handle);
            }
        })
    }
}

impl Drop for HipIpcEvent {
    fn drop(&mut self) {
        let is_orphan = self.producer.as_ref().is_some_and(|producer| producer.check().is_err());
        if self.local.is_some() || is_orphan {
            file::remove(&self.handle);
        }
        if self.local.is_none() && !matches!(self.is_complete(), Ok(true)) {
            // HIP's destructor waits for the event, for ever if its producer was killed.
            return tracing::debug!("leaking another process's pending event");
        }
        // SAFETY: the event is ours.
        let destroy = || unsafe { call_in!(&self.context, hipEventDestroy(self.raw)) };
        report("destroy an event", file::keep_during(&self.handle, destroy));
    }
}
