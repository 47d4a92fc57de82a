use std::any::Any;
use std::sync::Arc;

use gpu_core::support::with_argument_pointers;
use gpu_core::{
    Device, Event, Fill, Graph, HostFunction, Launch, Pattern, Priority, RawHandle, Recording,
    Result, Stream, Transfer, Transfer2d, downcast,
};
use hip_runtime_sys::{hipMemcpyDefault, hipStream_t};
use parking_lot::RwLock;

use crate::context::{Context, call_in};
use crate::device::RocmDevice;
use crate::error::report;
use crate::event::RocmEvent;
use crate::graph::{RocmGraph, RocmRecording};
use crate::ipc_event::RocmIpcEvent;
use crate::module::RocmKernel;
use crate::{host_function, region};

/// What a stream's events need to know about it. HIP 6 reads the stream whenever one of its events
/// is queried, even after it is destroyed, and such a query breaks a capture.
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
    pub(crate) phase: Arc<RwLock<Phase>>,
    ownership: Ownership,
}

impl RocmStream {
    pub(crate) fn new(context: &Arc<Context>, priority: Priority) -> Result<Self> {
        let priority = match priority {
            Priority::Low => context.priorities()?.0,
            Priority::High => context.priorities()?.1,
            _ => 0,
        };
        Ok(Self::wrap(context, context.create_stream(priority)?, Ownership::Owned))
    }

    pub(crate) fn wrap(context: &Arc<Context>, raw: hipStream_t, ownership: Ownership) -> Self {
        let phase = Arc::new(RwLock::new(Phase::Running));
        Self { context: context.clone(), raw, phase, ownership }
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
        if let Some(row) = region::on_host(transfer) {
            // SAFETY: the caller vouches for both ranges.
            return unsafe {
                host_function::copy(self, Transfer2d::new(row, 1, row.bytes, row.bytes))
            };
        }
        let Self { context, raw, .. } = self;
        region::split_copy(transfer).try_for_each(|piece| {
            let (to, from) = (piece.destination.as_ptr(), piece.source.as_ptr());
            // SAFETY: the caller vouches for both ranges.
            unsafe {
                call_in!(context, hipMemcpyAsync(to, from, piece.bytes, hipMemcpyDefault, *raw))
            }
        })
    }

    unsafe fn copy_2d(&self, transfer: Transfer2d) -> Result<()> {
        let Transfer2d { row, rows, source_pitch, destination_pitch, .. } = transfer;
        if let Some(row) = region::on_host(row) {
            let rows = Transfer2d::new(row, rows, source_pitch, destination_pitch);
            // SAFETY: the caller vouches for every row.
            return unsafe { host_function::copy(self, rows) };
        }
        if region::crosses_mappings(&transfer) {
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
        let (here, there) = (self.context.ordinal, downcast::<RocmDevice>(peer)?.context.ordinal);
        let Self { context, raw, .. } = self;
        region::split_copy(transfer).try_for_each(|piece| {
            let (to, from) = (piece.destination.as_ptr(), piece.source.as_ptr());
            // SAFETY: the caller vouches for both ranges.
            unsafe {
                call_in!(context, hipMemcpyPeerAsync(to, here, from, there, piece.bytes, *raw))
            }
        })
    }

    unsafe fn fill(&self, fill: Fill) -> Result<()> {
        if let Some(start) = region::pinned(fill.destination) {
            // SAFETY: the caller vouches for the range.
            return unsafe { host_function::fill(self, start, fill) };
        }
        let Self { context, raw, .. } = self;
        region::split_fill(fill).try_for_each(|Fill { destination, pattern, count, .. }| {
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
        RawHandle::from_ptr(self.raw.0)
    }

    unsafe fn launch_graph(&self, graph: &dyn Graph) -> Result<()> {
        let executable = downcast::<RocmGraph>(graph)?.executable;
        // SAFETY: the caller vouches for all that the graph names.
        unsafe { call_in!(&self.context, hipGraphLaunch(executable, self.raw)) }
    }

    unsafe fn capture_foreign(&self, enqueue: &mut dyn FnMut()) -> Result<Box<dyn Recording>> {
        *self.phase.write() = Phase::Capturing;
        // SAFETY: the caller has the stream to itself.
        let recording = unsafe { RocmRecording::capture(self, enqueue) };
        *self.phase.write() = Phase::Running;
        Ok(Box::new(recording?))
    }
}

impl Drop for RocmStream {
    fn drop(&mut self) {
        let has_events = Arc::strong_count(&self.phase) > 1;
        if self.ownership == Ownership::Borrowed && !has_events {
            return;
        }
        // After a failed wait the work may still be running, so its events must go on asking HIP.
        if let Err(error) = self.synchronize() {
            return report("finish a stream", Err(error));
        }
        *self.phase.write() = Phase::Finished;
        if self.ownership == Ownership::Owned {
            // SAFETY: the stream is ours, and its events no longer lead HIP to it.
            unsafe { self.context.retire_stream(self.raw) };
        }
    }
}
