//! HIP's own events between processes, for exchange with programs that do not use this library.

use std::ptr::null_mut;
use std::sync::Arc;

use gpu_core::support::{Peer, invalid_handle};
use gpu_core::{CompileRequest, DeviceInfo, Error, ErrorKind, Event, EventKind, Module, Result};
use hip_runtime_sys::*;

use crate::context::{Context, call_in, query_in};
use crate::error::{check, report};
use crate::event::RocmEvent;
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

const NAME_FILE: &str = "/tmp/";
const SHARED_FILE: &str = "/dev/shm/hip_";

/// What follows `/hip_` in the name of an event's shared file, if it has one. On HIP 6 that is
/// `event` and six letters, and on HIP 7 the producer's process id, `_` and a count. Releases after
/// 7.2 put other fields before it.
fn name(handle: &[u8; 64]) -> Option<&str> {
    const START: &[u8] = b"/hip_";
    let rest =
        &handle[handle.windows(START.len()).position(|bytes| bytes == START)? + START.len()..];
    let name = str::from_utf8(rest.split(|&byte| byte == 0).next()?).ok()?;
    (name.starts_with("event") && !name.contains('/') || process_in(name).is_some()).then_some(name)
}

/// The process id in a name of HIP 7's.
fn process_in(name: &str) -> Option<u32> {
    let (process, count) = name.split_once('_')?;
    count.parse::<u32>().and(process.parse()).ok()
}

/// The event's producer. On HIP 6 its process id is the third word of the shared file.
fn producer(handle: &[u8; 64]) -> Result<Option<Peer>> {
    let Some(name) = name(handle) else { return Ok(None) };
    let path = format!("{SHARED_FILE}{name}");
    // HIP would make a missing file anew, and read the event as complete.
    let page = std::fs::read(&path)
        .map_err(|cause| invalid_handle(format!("the event is gone: {path}: {cause}")))?;
    let in_page = || page.as_chunks().0.get(2).map(|&word| u32::from_ne_bytes(word));
    let id = process_in(name).or_else(in_page).filter(|&id| id > 0);
    id.map(|id| Peer::watch(id, None)).transpose()
}

/// Calls `destroy`, and puts the event's file back if others still have the event. HIP 7.2 removes
/// it with any import, after which the handle would open for no one.
fn keeping_file(name: &str, destroy: impl FnOnce() -> Result<()>) -> Result<()> {
    let path = format!("{SHARED_FILE}{name}");
    let spare =
        format!("{path}.{}.{}", std::process::id(), rustix::thread::gettid().as_raw_nonzero());
    if std::fs::hard_link(&path, &spare).is_err() {
        return destroy();
    }
    let destroyed = destroy();
    // The file's first word counts those that have the event. The last lowers it and then removes
    // the file, and we do the opposite, so one of us sees the other.
    let is_unused = || std::fs::read(&spare).is_ok_and(|page| page.starts_with(&[0; 4]));
    if std::fs::hard_link(&spare, &path).is_ok() && is_unused() {
        _ = std::fs::remove_file(&path);
    }
    destroyed.and(std::fs::remove_file(&spare).map_err(|cause| Error::io("remove a link", cause)))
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
        // HIP 6 makes this file only to get a unique name.
        if name(&event.handle).is_some_and(|name| process_in(name).is_none()) {
            event.remove_file(NAME_FILE);
        }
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

    /// Removes a file that HIP may never remove.
    fn remove_file(&self, prefix: &str) {
        if let Some(path) = name(&self.handle).map(|name| format!("{prefix}{name}"))
            && let Err(cause) = std::fs::remove_file(&path)
        {
            tracing::debug!(%cause, "cannot remove {path}");
        }
    }

    /// # Safety
    ///
    /// `handle` came from `hipIpcGetEventHandle`.
    pub(crate) unsafe fn import(context: &Arc<Context>, handle: [u8; 64]) -> Result<Self> {
        let (mut raw, producer) = (hipEvent_t::default(), producer(&handle)?);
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
        self.producer.as_ref().map_or_else(query, |producer| producer.completes(query))
    }
}

impl Drop for HipIpcEvent {
    fn drop(&mut self) {
        if self.local.is_some() {
            self.remove_file(SHARED_FILE);
        } else if !matches!(self.is_complete(), Ok(true)) {
            // HIP's destructor waits for the event, for ever if its producer was killed.
            return tracing::debug!("leaking another process's pending event");
        }
        // SAFETY: the event is ours.
        let destroy = || unsafe { call_in!(&self.context, hipEventDestroy(self.raw)) };
        report(
            "destroy an event",
            match (&self.producer, name(&self.handle)) {
                (Some(producer), Some(name))
                    if process_in(name).is_some() && producer.check().is_ok() =>
                {
                    keeping_file(name, destroy)
                }
                _ => destroy(),
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_hip_makes_lead_to_a_file() {
        let of = |text: &str| {
            let mut handle = [0; 64];
            handle[..text.len()].copy_from_slice(text.as_bytes());
            name(&handle).map(String::from)
        };
        assert_eq!(of("/hip_eventAb3xYz").unwrap(), "eventAb3xYz");
        assert_eq!(of("/hip_4711_0").unwrap(), "4711_0");
        assert_eq!(of("\x01\0\0\0\x67\x12\0\0/hip_4711_12").unwrap(), "4711_12");
        for other in ["", "/hip_", "/hip_event/../x", "/hip_1_2/../x", "/hip_4711", "/other_1_2"] {
            assert_eq!(of(other), None, "{other}");
        }
    }
}
