use std::any::Any;
use std::sync::Arc;

use gpu_core::support::{copy_on_host, with_argument_pointers};
use gpu_core::{
    Device, Error, ErrorKind, Event, Fill, Graph, HostFunction, Launch, MemoryKind, Pattern,
    Priority, RawHandle, Recording, Result, Stream, Transfer, Transfer2d, downcast,
};
use hip_runtime_sys::{
    hipErrorStreamCaptureImplicit, hipMemcpyDefault, hipStream_t, hipStreamCaptureStatusNone,
};
use parking_lot::RwLock;

use crate::context::{Context, call_in};
use crate::device::RocmDevice;
use crate::error::{is_status, report};
use crate::event::RocmEvent;
use crate::graph::{RocmGraph, RocmRecording};
use crate::ipc_event::RocmIpcEvent;
use crate::module::RocmKernel;
use crate::peer::{self, Relays};
use crate::transfer::{self, Mappings};
use crate::{exit, host_function};

/// The handle `hipStreamLegacy`, another name for the null stream.
const LEGACY: usize = 1;
/// The handle `hipStreamPerThread`.
const PER_THREAD: usize = 2;

/// What the events of a stream of ours need to know about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    Capturing,
    /// All its work is done, and its handle may be gone.
    Finished,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    Owned,
    Borrowed,
}

pub(crate) struct RocmStream {
    pub(crate) context: Arc<Context>,
    pub(crate) raw: hipStream_t,
    /// The handle as its owner knows it.
    handle: RawHandle,
    /// `None` for a stream that is not ours to destroy.
    pub(crate) phase: Option<Arc<RwLock<Phase>>>,
    pub(crate) relays: Relays,
}

impl RocmStream {
    pub(crate) fn new(context: &Arc<Context>, priority: Priority) -> Result<Self> {
        let priority = match priority {
            Priority::Low => context.priorities()?.0,
            Priority::High => context.priorities()?.1,
            _ => 0,
        };
        Ok(Self::owned(context, context.create_stream(priority)?))
    }

    fn owned(context: &Arc<Context>, raw: hipStream_t) -> Self {
        let phase = Some(Arc::new(RwLock::new(Phase::Running)));
        Self {
            context: context.clone(),
            raw,
            handle: RawHandle::from_ptr(raw.0),
            phase,
            relays: Relays::default(),
        }
    }

    /// Wraps a stream that something else made.
    pub(crate) fn wrap(
        context: &Arc<Context>,
        handle: RawHandle,
        ownership: Ownership,
    ) -> Result<Self> {
        let raw = hipStream_t(handle.as_ptr());
        let borrowed = |raw| Self {
            context: context.clone(),
            raw,
            handle,
            phase: None,
            relays: Relays::default(),
        };
        match (handle.as_ptr().addr(), ownership) {
            (PER_THREAD, _) => Err(Error::new(
                ErrorKind::InvalidArgument,
                "the per-thread stream is a different stream on each thread, so its work cannot \
                 be tracked",
            )),
            // Nothing can destroy the null stream. HIP 6.3 takes its other name for an address
            // when it records an event.
            (0 | LEGACY, _) => Ok(borrowed(hipStream_t::default())),
            (_, Ownership::Borrowed) => Ok(borrowed(raw)),
            (_, Ownership::Owned) => {
                exit::add_stream(raw);
                Ok(Self::owned(context, raw))
            }
        }
    }

    fn set_phase(&self, new: Phase) {
        if let Some(phase) = &self.phase {
            *phase.write() = new;
        }
    }
}

// SAFETY: a HIP stream runs its work in order.
unsafe impl Stream for RocmStream {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let function = downcast::<RocmKernel>(launch.kernel)?.raw;
        let none = std::ptr::null_mut();
        let &Launch { grid: g, block: b, shared_memory: shared, .. } = launch;
        let Self { context, raw, .. } = self;
        // SAFETY: the caller vouches for the kernel and its arguments, which HIP copies.
        with_argument_pointers(launch, |arguments| unsafe {
            if launch.cooperative {
                call_in!(
                    context,
                    hipModuleLaunchCooperativeKernel(
                        function, g.x, g.y, g.z, b.x, b.y, b.z, shared, *raw, arguments
                    )
                )
            } else {
                call_in!(
                    context,
                    hipModuleLaunchKernel(
                        function, g.x, g.y, g.z, b.x, b.y, b.z, shared, *raw, arguments, none
                    )
                )
            }
        })
    }

    unsafe fn copy(&self, transfer: Transfer) -> Result<()> {
        let transfer = transfer::with_kinds(&self.context, transfer);
        let one_row = Transfer2d::new(transfer, 1, transfer.bytes, transfer.bytes);
        // SAFETY: the caller vouches for both ranges, and on ROCm the host may touch managed memory
        // at any time.
        if let Some(enqueued) = unsafe { copy_on_host(self, one_row) } {
            return enqueued;
        }
        let Self { context, raw, .. } = self;
        context.split_copy(transfer).try_for_each(|piece| {
            let (to, from) = (piece.destination.as_ptr(), piece.source.as_ptr());
            // SAFETY: the caller vouches for both ranges.
            unsafe {
                call_in!(context, hipMemcpyAsync(to, from, piece.bytes, hipMemcpyDefault, *raw))
            }
        })
    }

    unsafe fn copy_2d(&self, mut transfer: Transfer2d) -> Result<()> {
        transfer.row = transfer::with_kinds(&self.context, transfer.row);
        // SAFETY: as in `copy`, for every row.
        if let Some(enqueued) = unsafe { copy_on_host(self, transfer) } {
            return enqueued;
        }
        let Transfer2d { row, rows, source_pitch, destination_pitch, .. } = transfer;
        if self.context.is_crossed_by(&transfer) {
            // SAFETY: the caller vouches for every row.
            return transfer.each_row().try_for_each(|row| unsafe { self.copy(row) });
        }
        // SAFETY: the caller vouches for every row.
        unsafe {
            call_in!(
                &self.context,
                hipMemcpy2DAsync(
                    row.destination.as_ptr(),
                    destination_pitch,
                    row.source.as_ptr(),
                    source_pitch,
                    row.bytes,
                    rows,
                    hipMemcpyDefault,
                    self.raw,
                )
            )
        }
    }

    unsafe fn copy_from_peer(&self, peer: &dyn Device, transfer: Transfer) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { peer::copy(self, &downcast::<RocmDevice>(peer)?.context, transfer) }
    }

    unsafe fn fill(&self, mut fill: Fill) -> Result<()> {
        fill.kind = transfer::kind_at(&self.context, fill.destination, fill.kind);
        let is_pinned = matches!(fill.kind, MemoryKind::Pinned { .. });
        if let Some(start) = fill.kind.host_address(fill.destination).filter(|_| is_pinned) {
            // SAFETY: the caller vouches for the range.
            return unsafe { host_function::fill(self, start, fill) };
        }
        let Self { context, raw, .. } = self;
        context.split_fill(fill).try_for_each(|Fill { destination, pattern, count, .. }| {
            let to = destination.as_ptr();
            // SAFETY: the caller vouches for the range.
            unsafe {
                match pattern {
                    Pattern::U8(bits) => call_in!(context, hipMemsetD8Async(to, bits, count, *raw)),
                    Pattern::U16(bits) => {
                        call_in!(context, hipMemsetD16Async(to, bits, count, *raw))
                    }
                    Pattern::U32(bits) => {
                        call_in!(context, hipMemsetD32Async(to, bits.cast_signed(), count, *raw))
                    }
                }
            }
        })
    }

    fn record(&self, event: &dyn Event) -> Result<()> {
        match (event as &dyn Any).downcast_ref::<RocmIpcEvent>() {
            Some(event) => event.record_on(self),
            None => downcast::<RocmEvent>(event)?.record_on(self),
        }
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        match (event as &dyn Any).downcast_ref::<RocmIpcEvent>() {
            Some(event) => event.hold_back(self),
            None => downcast::<RocmEvent>(event)?.hold_back(self),
        }
    }

    fn host_function(&self, function: HostFunction) -> Result<()> {
        host_function::enqueue(self, function)
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call_in!(&self.context, hipStreamSynchronize(self.raw)) }
    }

    fn raw(&self) -> RawHandle {
        self.handle
    }

    fn is_capturing(&self) -> Result<bool> {
        let mut status = hipStreamCaptureStatusNone;
        // SAFETY: the stream is alive, and the pointer is to a local.
        match unsafe { call_in!(&self.context, hipStreamIsCapturing(self.raw, &mut status)) } {
            // This is the null stream, and a stream that it waits for is being captured.
            Err(error) if is_status(&error, hipErrorStreamCaptureImplicit) => Ok(true),
            outcome => outcome.map(|()| status != hipStreamCaptureStatusNone),
        }
    }

    unsafe fn launch_graph(&self, graph: &dyn Graph) -> Result<()> {
        // SAFETY: the caller vouches for all that the graph names.
        unsafe { downcast::<RocmGraph>(graph)?.launch(self) }
    }

    unsafe fn capture_foreign(&self, enqueue: &mut dyn FnMut()) -> Result<Box<dyn Recording>> {
        self.set_phase(Phase::Capturing);
        // SAFETY: the caller has the stream to itself.
        let recording = unsafe { RocmRecording::capture(self, enqueue) };
        self.set_phase(Phase::Running);
        Ok(Box::new(recording?))
    }
}

impl Drop for RocmStream {
    fn drop(&mut self) {
        if self.phase.is_none() {
            return;
        }
        // After a failed wait the work may still be running, so its events must go on asking HIP.
        if let Err(error) = self.synchronize() {
            return report("finish a stream", Err(error));
        }
        self.set_phase(Phase::Finished);
        // SAFETY: the stream is ours, and its events no longer lead HIP to it.
        unsafe { self.context.retire_stream(self.raw) };
    }
}
