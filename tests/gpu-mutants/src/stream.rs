use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpu_core::{
    Capability, Device, DevicePtr, ErrorKind, Event, Fill, Graph, HostFunction, Launch, RawHandle,
    Recording, Result, Stream, Transfer, Transfer2d, downcast,
};

use crate::device::WrappedDevice;
use crate::event::WrappedEvent;
use parking_lot::Mutex;

use crate::graph::{HollowRecording, Step, WrappedGraph, enqueue};
use crate::module::WrappedKernel;
use crate::plan::Graphs;
use crate::strict::{Checked, Ledger, require};
use crate::token::Token;
use crate::{Flaw, Plan};

pub(crate) struct WrappedStream {
    pub(crate) inner: Arc<dyn Stream>,
    pub(crate) is_borrowed: bool,
    /// What [`Flaw::MissedFlush`] keeps back until the stream's next graph or synchronisation.
    pub(crate) held: Mutex<Vec<Step>>,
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
    /// Counts a call, has a strict plan `check` it, and forwards it.
    fn call(
        &self,
        method: &'static str,
        check: impl FnOnce(&mut Ledger) -> Checked,
        call: impl FnOnce(&dyn Stream) -> Result<()>,
    ) -> Result<()> {
        self.plan.call(method)?;
        if self.plan.ignores(method) {
            return Ok(());
        }
        self.plan.audit(method, check)?;
        hide_fault(&self.plan, call(&*self.inner), ())
    }
}

impl Drop for WrappedStream {
    fn drop(&mut self) {
        self.plan.release_or_leak(&self.inner);
    }
}

// SAFETY: as for the device.
unsafe impl Stream for WrappedStream {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let (mut launch, kernel) = (*launch, downcast::<WrappedKernel>(launch.kernel)?);
        launch.kernel = &*kernel.inner;
        if self.plan.has(Flaw::FlatGrid) {
            launch.grid.z = 1;
        }
        let check = |ledger: &mut Ledger| ledger.launch(&self.plan, &kernel.plan, &launch);
        // SAFETY: the caller's rule.
        self.call("Stream::launch", check, |inner| unsafe { inner.launch(&launch) })
    }

    unsafe fn copy(&self, mut transfer: Transfer) -> Result<()> {
        if self.plan.has(Flaw::ShortCopy) && transfer.bytes > 1 {
            transfer.bytes &= !1;
        }
        let check = |ledger: &mut Ledger| ledger.copy(&self.plan, &[transfer]);
        // SAFETY: the caller's rule.
        self.call("Stream::copy", check, |inner| unsafe { inner.copy(transfer) })
    }

    unsafe fn fill(&self, mut fill: Fill) -> Result<()> {
        fill.count += usize::from(self.plan.has(Flaw::LongFill));
        let check = |ledger: &mut Ledger| ledger.fill(&self.plan, fill);
        // SAFETY: the caller's rule.
        self.call("Stream::fill", check, |inner| unsafe { inner.fill(fill) })
    }

    fn record(&self, event: &dyn Event) -> Result<()> {
        let event = match downcast::<WrappedEvent>(event) {
            Err(_) if self.plan.has(Flaw::AcceptedStranger) => return Ok(()),
            event => event?,
        };
        if event.was_recorded.swap(true, Relaxed) && self.plan.has(Flaw::StaleEvent) {
            return Ok(());
        }
        let check = |ledger: &mut Ledger| {
            require!(!event.is_imported, MakerRecords, "this event is imported");
            ledger.record(&self.plan, &event.plan)
        };
        self.call("Stream::record", check, |inner| inner.record(&*event.inner))
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        let event = downcast::<WrappedEvent>(event)?;
        let flaws: &[_] = if event.is_imported {
            &[Flaw::IgnoredIpcWait, Flaw::IpcAlwaysReady]
        } else {
            &[Flaw::IgnoredWait]
        };
        if flaws.iter().any(|&flaw| self.plan.has(flaw)) {
            return Ok(());
        }
        let check = |ledger: &mut Ledger| ledger.wait(&self.plan, &event.plan);
        self.call("Stream::wait", check, |inner| inner.wait(&*event.inner))
    }

    fn host_function(&self, mut function: HostFunction) -> Result<()> {
        if self.plan.has(Flaw::InlineHostFunction) {
            return self.inner.synchronize().map(|()| function());
        }
        let method = "Stream::host_function";
        if let Some(earlier) = self.plan.audit(method, |ledger| ledger.mark(&self.plan))? {
            let plan = Arc::clone(&self.plan);
            function = Box::new(move || {
                plan.note(|ledger| ledger.finish(&earlier));
                plan.run_host_function(function);
            });
        }
        self.call(method, |_| Ok(()), |inner| inner.host_function(function))
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: they were launched, and have not been waited for.
        unsafe { enqueue(&std::mem::take(&mut *self.held.lock()), &*self.inner)? };
        if self.plan.has(Flaw::EarlyStreamSynchronize) {
            return Ok(());
        }
        let method = "Stream::synchronize";
        let work = self.plan.audit(method, |ledger| ledger.mark(&self.plan))?;
        self.call(method, |_| Ok(()), |inner| inner.synchronize())?;
        work.and_then(|work| self.plan.note(|ledger| ledger.finish(&work)));
        Ok(())
    }

    fn raw(&self) -> RawHandle {
        // Equal handles would give the flaw away too cheaply.
        if self.plan.has(Flaw::SharedQueue) { RawHandle::from_ptr(self) } else { self.inner.raw() }
    }

    unsafe fn write(&self, destination: DevicePtr, source: &[u8]) -> Result<()> {
        let late = Transfer::new(DevicePtr::from_ptr(source.as_ptr()), destination, source.len());
        let check = |ledger: &mut Ledger| ledger.write(&self.plan, destination, source.len());
        // SAFETY: the caller's rule.
        self.call("Stream::write", check, |inner| unsafe {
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
        let check = |ledger: &mut Ledger| ledger.copy_2d(&self.plan, transfer);
        // SAFETY: the caller's rule.
        self.call("Stream::copy_2d", check, |inner| unsafe { inner.copy_2d(transfer) })
    }

    unsafe fn copy_batch(&self, mut transfers: &[Transfer]) -> Result<()> {
        if self.plan.has(Flaw::ShortBatch) {
            transfers.split_off_last();
        }
        let check = |ledger: &mut Ledger| ledger.copy(&self.plan, transfers);
        // SAFETY: the caller's rule.
        self.call("Stream::copy_batch", check, |inner| unsafe { inner.copy_batch(transfers) })
    }

    unsafe fn copy_from_peer(&self, peer: &dyn Device, transfer: Transfer) -> Result<()> {
        let peer = downcast::<WrappedDevice>(peer)?;
        let check = |ledger: &mut Ledger| ledger.copy_from_peer(&self.plan, &peer.plan, transfer);
        // SAFETY: the caller's rule.
        self.call("Stream::copy_from_peer", check, |inner| unsafe {
            inner.copy_from_peer(&*peer.inner, transfer)
        })
    }

    unsafe fn launch_graph(&self, graph: &dyn Graph) -> Result<()> {
        let run = |steps: &[Step]| {
            let held = self
                .plan
                .has(Flaw::MissedFlush)
                .then(|| std::mem::replace(&mut *self.held.lock(), steps.to_vec()));
            // SAFETY: the caller's rule.
            unsafe { enqueue(held.as_deref().unwrap_or(steps), &*self.inner) }
        };
        let result = downcast::<WrappedGraph>(graph)?.launch(&self.plan, run);
        hide_fault(&self.plan, result, ())
    }

    fn is_capturing(&self) -> Result<bool> {
        let method = "Stream::is_capturing";
        self.plan.call(method)?;
        self.plan.audit(method, |ledger| ledger.tick(&self.plan))?;
        Ok(self.is_borrowed && self.plan.is_capturing() || self.inner.is_capturing()?)
    }

    unsafe fn capture_foreign(&self, enqueue: &mut dyn FnMut()) -> Result<Box<dyn Recording>> {
        let method = "Stream::capture_foreign";
        self.plan.check_thread(method)?;
        self.plan.audit(method, |ledger| {
            self.plan
                .check_claims(Capability::ForeignCapture)
                .and_then(|()| ledger.tick(&self.plan))
        })?;
        if self.plan.graphs != Graphs::Hollow {
            // SAFETY: the caller's rule.
            return unsafe { self.inner.capture_foreign(enqueue) };
        }
        self.plan.note(|ledger| ledger.set_capturer(&self.plan, Some(std::thread::current().id())));
        self.plan.run_callback(method, enqueue);
        self.plan.note(|ledger| ledger.set_capturer(&self.plan, None));
        Ok(Box::new(HollowRecording(self.plan.child("recording"))))
    }
}
