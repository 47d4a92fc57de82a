//! Pinned memory for tables that are too long for a launch's parameters.

use std::sync::Arc;

use crate::sys::CUstream;
use gpu_core::{DevicePtr, Event, EventKind, Memory, Result};
use parking_lot::Mutex;

use crate::context::Context;
use crate::event::CudaEvent;
use crate::memory::CudaMemory;

pub(super) const SLATE_BYTES: usize = 64 << 10;
const SLATES: usize = 8;

/// A few *slates*, each of which the host writes and one launch then reads.
pub(super) struct Slates {
    /// For each, the event that follows its last reader. One whose event failed is not used again.
    last_reads: Vec<Mutex<Option<CudaEvent>>>,
    memory: CudaMemory,
}

impl Slates {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        let event = |_| CudaEvent::new(context, EventKind::Ordering).map(|it| Mutex::new(Some(it)));
        let last_reads = (0..SLATES).map(event).collect::<Result<_>>()?;
        Ok(Self { last_reads, memory: CudaMemory::pinned(context, SLATES * SLATE_BYTES)? })
    }

    /// Writes `table` to an idle slate, whose address `launch` gets. It gives `None` rather than wait
    /// for a slate.
    ///
    /// # Safety
    ///
    /// `stream` is live and is not being captured, and only what `launch` puts on it reads the slate.
    pub(super) unsafe fn lend(
        &self,
        stream: CUstream,
        table: &[[u64; 2]],
        launch: impl FnOnce(DevicePtr) -> Result<()>,
    ) -> Option<Result<()>> {
        if size_of_val(table) > SLATE_BYTES {
            return None;
        }
        let (index, mut slot, event) =
            self.last_reads.iter().enumerate().find_map(|(index, slot)| {
                let mut slot = slot.try_lock()?;
                let event = slot.take_if(|event| event.is_complete().unwrap_or(false))?;
                Some((index, slot, event))
            })?;
        let slate = self.memory.address().offset(index * SLATE_BYTES);
        // SAFETY: the table fits the slate, which nothing is reading, and we hold its lock.
        unsafe { slate.as_ptr::<[u64; 2]>().copy_from_nonoverlapping(table.as_ptr(), table.len()) };
        let launched = launch(slate);
        let recorded = CudaEvent::handle(&event).and_then(|event| {
            // SAFETY: both handles are live.
            self.memory.context.enqueue(|cu| unsafe { (cu.cuEventRecord)(event, stream) })
        });
        *slot = recorded.is_ok().then_some(event);
        Some(launched.and(recorded))
    }
}

impl Drop for Slates {
    fn drop(&mut self) {
        // After a failure the device is lost, and reads nothing more.
        self.last_reads.iter_mut().flat_map(Mutex::get_mut).for_each(|it| _ = it.synchronize());
    }
}
