use std::any::Any;
use std::sync::Arc;

use crate::{
    Blocks, Capability, Device, DevicePtr, ElementFill, Error, ErrorKind, Event, Fill, Graph,
    Launch, RawHandle, Recording, Result, Transfer, Transfer2d,
};

/// How urgently a stream's work is scheduled. A device without
/// [`Capability::StreamPriorities`] treats all alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The least that the device has. On CUDA that is the same as `Normal`.
    Low,
    /// The device's default.
    #[default]
    Normal,
    /// The most that the device has.
    High,
}

/// Host code that runs in stream order. It does not unwind, and calls nothing of the backend.
pub type HostFunction = Box<dyn FnOnce() + Send>;

/// Host code that works on the device's memory, through the addresses that it is given. It may run
/// many times, and calls nothing of the backend.
pub type HostTask = Arc<dyn Fn(&[DevicePtr]) -> Result<()> + Send + Sync>;

/// A queue of work that runs in order, and asynchronously.
///
/// Each operation starts after all earlier ones on the stream have finished, and sees their
/// writes. Enqueueing does not wait for earlier work, except for back-pressure once hundreds of
/// operations are pending. An operation that returns an error was not enqueued. No size, count or
/// extent is 0.
///
/// After a kernel faults, waiting on its stream gives [`ErrorKind::DeviceLost`].
///
/// Dropping a stream lets its work finish.
///
/// # Safety
///
/// Work runs in order, touches only the bytes that it names, and is reported complete only when it
/// is.
///
/// The `unsafe` methods share one rule for their caller: all memory, kernels and graphs that an
/// operation names are this device's and stay alive until it has finished, and no other stream or
/// thread races with it. Memory is anything that a [`Device`] or its pools gave, or any host memory
/// with [`Capability::HostAddressable`].
pub unsafe trait Stream: Any + Send + Sync {
    /// Runs a kernel. The argument bytes are copied before the call returns.
    ///
    /// Dynamic shared memory up to [`KernelLimits::dynamic_shared_memory`](crate::KernelLimits)
    /// works with no further step.
    ///
    /// # Safety
    ///
    /// The trait's rule; the arguments fit the kernel; and the kernel itself is sound.
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;

    /// Copies between ranges that do not overlap, at any alignment.
    ///
    /// # Safety
    ///
    /// The trait's rule.
    unsafe fn copy(&self, transfer: Transfer) -> Result<()>;

    /// Repeats a pattern. The address is aligned to the pattern's size.
    ///
    /// # Safety
    ///
    /// The trait's rule.
    unsafe fn fill(&self, fill: Fill) -> Result<()>;

    /// Makes `event` stand for all work enqueued so far, in place of what it stood for.
    fn record(&self, event: &dyn Event) -> Result<()>;

    /// Makes later work wait for what `event` stands for now. Recording the event again, or
    /// dropping it, does not change the wait.
    ///
    /// The host does not block, unless `event` was imported from another process.
    fn wait(&self, event: &dyn Event) -> Result<()>;

    /// Runs `function` once, on some other thread; later work waits until it returns. After a
    /// fault it may never run.
    fn host_function(&self, function: HostFunction) -> Result<()>;

    /// Blocks until all work enqueued so far has finished.
    fn synchronize(&self) -> Result<()>;

    /// The vendor's handle.
    fn raw(&self) -> RawHandle;

    /// Copies `source`, of at most [`Limits::inline_write_bytes`](crate::Limits), in stream order.
    /// Whatever memory `source` is in, it has been read by the time the call returns.
    ///
    /// # Safety
    ///
    /// The trait's rule, for `destination`.
    unsafe fn write(&self, destination: DevicePtr, source: &[u8]) -> Result<()> {
        let _ = (destination, source);
        Err(Error::new(ErrorKind::Unsupported, "the device has no inline writes"))
    }

    /// Copies rows, leaving the gaps between them alone. After an error, some rows may be enqueued.
    ///
    /// # Safety
    ///
    /// The trait's rule.
    unsafe fn copy_2d(&self, transfer: Transfer2d) -> Result<()> {
        // SAFETY: each row is part of what the caller vouched for.
        transfer.each_row().try_for_each(|row| unsafe { self.copy(row) })
    }

    /// Makes many copies, in any order among themselves. After an error, some may be enqueued.
    ///
    /// # Safety
    ///
    /// The trait's rule, and no destination overlaps a source.
    unsafe fn copy_batch(&self, transfers: &[Transfer]) -> Result<()> {
        // SAFETY: the caller vouched for each.
        transfers.iter().try_for_each(|&transfer| unsafe { self.copy(transfer) })
    }

    /// As [`copy_batch`](Self::copy_batch), for a backend that can start sooner from the user's own list.
    ///
    /// # Safety
    ///
    /// As for [`copy_batch`](Self::copy_batch).
    unsafe fn copy_blocks(&self, blocks: Blocks<'_>) -> Result<()> {
        // SAFETY: they are the same copies.
        unsafe { self.copy_batch(&Vec::from_iter(blocks.each_block())) }
    }

    /// Repeats an element of any size, at any alignment. After an error, part of it may be enqueued.
    ///
    /// # Safety
    ///
    /// The trait's rule.
    unsafe fn fill_elements(&self, fill: ElementFill<'_>) -> Result<()> {
        // SAFETY: each step is within what the caller vouched for.
        unsafe { fill.by_doubling(|piece| self.fill(piece), |copy| self.copy(copy)) }
    }

    /// Copies from `peer`'s memory into this device's.
    ///
    /// # Safety
    ///
    /// The trait's rule, with the source on `peer`, for which [`Device::connect_peer`] gave `true`.
    unsafe fn copy_from_peer(&self, peer: &dyn Device, transfer: Transfer) -> Result<()> {
        let _ = (peer, transfer);
        Err(Error::new(ErrorKind::Unsupported, "the device has no peers"))
    }

    /// Runs a graph as one operation.
    ///
    /// # Safety
    ///
    /// The trait's rule, for everything that the graph names.
    unsafe fn launch_graph(&self, graph: &dyn Graph) -> Result<()> {
        let _ = graph;
        Err(Error::unsupported(Capability::NativeGraphs))
    }

    /// Whether another library is recording this stream into a graph of its own, so that what is
    /// enqueued now would not run. Asking does not disturb that capture.
    fn is_capturing(&self) -> Result<bool> {
        Ok(false)
    }

    /// Calls `enqueue` once, and records in place of running whatever it gives this stream's
    /// [raw](Self::raw) handle. Afterwards the stream runs work again, even after an error.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotCapturable`] when `enqueue` did something that cannot be recorded.
    ///
    /// # Safety
    ///
    /// Nothing else uses the stream during the call, and `enqueue` does not unwind.
    unsafe fn capture_foreign(&self, enqueue: &mut dyn FnMut()) -> Result<Box<dyn Recording>> {
        let _ = enqueue;
        Err(Error::unsupported(Capability::ForeignCapture))
    }

    /// As [`Device::while_current`], for a `body` that only enqueues work. That cannot break another
    /// library's graph capture, so a backend need not guard against it.
    fn lend(&self, device: &dyn Device, body: &mut dyn FnMut()) -> Result<()> {
        device.while_current(body)
    }

    /// Enqueues what [`capture_foreign`](Self::capture_foreign) recorded on this device. Only a device
    /// that has [`Capability::ForeignCapture`] without [`Capability::NativeGraphs`] is asked.
    ///
    /// # Safety
    ///
    /// The trait's rule, for everything that the recording names.
    unsafe fn replay_foreign(&self, recording: &dyn Recording) -> Result<()> {
        let _ = recording;
        Err(Error::unsupported(Capability::ForeignCapture))
    }

    /// Runs `task` as a kernel would be run, on a device whose memory is the host's. It gets
    /// `addresses` in a form that it may follow. If it fails or panics, waits for it and for later
    /// work give the error.
    ///
    /// # Safety
    ///
    /// The trait's rule, for the memory that `task` touches.
    unsafe fn host_task(&self, addresses: &[DevicePtr], task: HostTask) -> Result<()> {
        let _ = (addresses, task);
        Err(Error::new(ErrorKind::Unsupported, "the host cannot work on this device's memory"))
    }
}
