use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpu_core::{
    Device, DevicePtr, ErrorKind, Event, Fill, Graph, HostFunction, Launch, RawHandle, Recording,
    Result, Stream, Transfer, Transfer2d, downcast,
};

use crate::device::WrappedDevice;
use crate::event::WrappedEvent;
use crate::graph::HollowGraph;
use crate::module::WrappedKernel;
use crate::plan::Token;
use crate::{Flaw, Plan};

pub(crate) struct WrappedStream {
    pub(crate) inner: Arc<dyn Stream>,
    pub(crate) plan: Token,
}

pub(crate) fn inner_stream(stream: &dyn Stream) -> Result<&dyn Stream> {
    Ok(&*downcast::<WrappedStream>(stream)?.inner)
}

/// Answers `instead` of a lost device, under [`Flaw::SwallowedFault`].
pub(crate) fn hide_fault<T>(plan: &Plan, result: Result<T>, instead: T) -> Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::DeviceLost && plan.has(Flaw::SwallowedFault) => {
            Ok(instead)
        }
        result => result,
    }
}

impl WrappedStream {
    fn call(
        &self,
        method: &'static str,
        call: impl FnOnce(&dyn Stream) -> Result<()>,
    ) -> Result<()> {
        self.plan.call(method)?;
        if self.plan.ignores(method) {
            return Ok(());
        }
        hide_fault(&self.plan, call(&*self.inner), ())
    }

    fn skip_if(
        &self,
        is_skipped: bool,
        method: &'static str,
        call: impl FnOnce(&dyn Stream) -> Result<()>,
    ) -> Result<()> {
        if is_skipped { Ok(()) } else { self.call(method, call) }
    }
}

// SAFETY: as for the device.
unsafe impl Stream for WrappedStream {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let mut launch = *launch;
        launch.kernel = &*downcast::<WrappedKernel>(launch.kernel)?.inner;
        if self.plan.has(Flaw::FlatGrid) {
            launch.grid.z = 1;
        }
        // SAFETY: the caller's rule.
        self.call("Stream::launch", |inner| unsafe { inner.launch(&launch) })
    }

    unsafe fn copy(&self, mut transfer: Transfer) -> Result<()> {
        if self.plan.has(Flaw::ShortCopy) && transfer.bytes > 1 {
            transfer.bytes &= !1;
        }
        // SAFETY: the caller's rule.
        self.call("Stream::copy", |inner| unsafe { inner.copy(transfer) })
    }

    unsafe fn fill(&self, mut fill: Fill) -> Result<()> {
        fill.count += usize::from(self.plan.has(Flaw::LongFill));
        // SAFETY: the caller's rule.
        self.call("Stream::fill", |inner| unsafe { inner.fill(fill) })
    }

    fn record(&self, event: &dyn Event) -> Result<()> {
        let event = match downcast::<WrappedEvent>(event) {
            Err(_) if self.plan.has(Flaw::AcceptedStranger) => return Ok(()),
            event => event?,
        };
        let is_skipped = event.was_recorded.swap(true, Relaxed) && self.plan.has(Flaw::StaleEvent);
        self.skip_if(is_skipped, "Stream::record", |inner| inner.record(&*event.inner))
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        let event = downcast::<WrappedEvent>(event)?;
        let flaws: &[_] = if event.is_imported {
            &[Flaw::IgnoredIpcWait, Flaw::IpcAlwaysReady]
        } else {
            &[Flaw::IgnoredWait]
        };
        let is_skipped = flaws.iter().any(|&flaw| self.plan.has(flaw));
        self.skip_if(is_skipped, "Stream::wait", |inner| inner.wait(&*event.inner))
    }

    fn host_function(&self, function: HostFunction) -> Result<()> {
        match self.plan.has(Flaw::InlineHostFunction) {
            true => self.inner.synchronize().map(|()| function()),
            false => self.call("Stream::host_function", |inner| inner.host_function(function)),
        }
    }

    fn synchronize(&self) -> Result<()> {
        self.skip_if(self.plan.has(Flaw::EarlyStreamSynchronize), "Stream::synchronize", |inner| {
            inner.synchronize()
        })
    }

    fn raw(&self) -> RawHandle {
        // Equal handles would give the flaw away too cheaply.
        if self.plan.has(Flaw::SharedQueue) { RawHandle::from_ptr(self) } else { self.inner.raw() }
    }

    unsafe fn write(&self, destination: DevicePtr, source: &[u8]) -> Result<()> {
        let late = Transfer::new(DevicePtr::from_ptr(source.as_ptr()), destination, source.len());
        // SAFETY: the caller's rule.
        self.call("Stream::write", |inner| unsafe {
            if self.plan.has(Flaw::BorrowedWrite) {
                inner.copy(late)
            } else {
                inner.write(destination, source)
            }
        })
    }

    unsafe fn copy_2d(&self, mut transfer: Transfer2d) -> Result<()> {
        if self.plan.has(Flaw::IgnoredPitch) {
            transfer.destination_pitch = transfer.row.bytes;
        }
        // SAFETY: the caller's rule.
        self.call("Stream::copy_2d", |inner| unsafe { inner.copy_2d(transfer) })
    }

    unsafe fn copy_batch(&self, mut transfers: &[Transfer]) -> Result<()> {
        if self.plan.has(Flaw::ShortBatch) {
            transfers.split_off_last();
        }
        // SAFETY: the caller's rule.
        self.call("Stream::copy_batch", |inner| unsafe { inner.copy_batch(transfers) })
    }

    unsafe fn copy_from_peer(&self, peer: &dyn Device, transfer: Transfer) -> Result<()> {
        let peer = &*downcast::<WrappedDevice>(peer)?.inner;
        // SAFETY: the caller's rule.
        self.call("Stream::copy_from_peer", |inner| unsafe { inner.copy_from_peer(peer, transfer) })
    }

    unsafe fn launch_graph(&self, graph: &dyn Graph) -> Result<()> {
        downcast::<HollowGraph>(graph)?.0.call("Stream::launch_graph")
    }

    unsafe fn capture_foreign(&self, enqueue: &mut dyn FnMut()) -> Result<Box<dyn Recording>> {
        if !self.plan.has_hollow_graphs {
            // SAFETY: the caller's rule.
            return unsafe { self.inner.capture_foreign(enqueue) };
        }
        enqueue();
        Ok(Box::new(HollowGraph(self.plan.token("recording"))))
    }
}
