//! What keeps a stream that has fallen behind from pinning ever more memory.

use std::sync::{Arc, Weak};

use gpu_core::Result;
use parking_lot::Mutex;

use super::engine::SMALLEST_CHUNK;
use super::host_pool::Loan;
use crate::memory::Allocation;
use crate::order::{Cost, Progress};
use crate::{Stream, process};

/// One stream's use of pinned chunks.
#[derive(Default)]
pub(crate) struct Staging {
    growth: Mutex<Growth>,
    /// The chunk that its pending host functions empty. Locked while a download is enqueued.
    shared_chunk: Mutex<Weak<Allocation>>,
}

/// What a stream has had pinned for it after its operation `since`.
#[derive(Default)]
struct Growth {
    since: u64,
    bytes: usize,
}

impl Stream {
    /// Call before pinning `bytes` more for it. Each time that comes to `allowance`, it waits for
    /// the stream to reach the previous such time.
    pub(super) fn wait_to_pin(&self, bytes: usize, allowance: usize) -> Result<()> {
        let (timeline, mut growth) = (self.timeline(), self.staging().growth.lock());
        if growth.bytes + bytes > allowance {
            timeline.block(growth.since)?;
        }
        if timeline.has_passed(growth.since) {
            *growth = Growth { since: timeline.now().count, bytes: 0 };
        }
        growth.bytes += bytes;
        Ok(())
    }

    /// Lends `enqueue` a chunk for a download of `bytes`. Earlier work of this stream may still
    /// use it, so the host may touch it only from a host function.
    pub(super) fn with_shared_chunk(
        &self,
        bytes: usize,
        enqueue: impl FnOnce(&Arc<Allocation>) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.device().0.engine.chunk_bytes(bytes.max(SMALLEST_CHUNK));
        let mut shared = self.staging().shared_chunk.lock();
        let chunk = match shared.upgrade().filter(|chunk| chunk.bytes >= bytes) {
            Some(chunk) => chunk,
            None => self.device().pinned_allocation(bytes, None)?,
        };
        *shared = Arc::downgrade(&chunk);
        let enqueued = enqueue(&chunk);
        // Held until then, so that later downloads find it.
        self.context().retire(chunk.usage.pending(true), Cost::Free, chunk);
        enqueued
    }
}

/// A chunk that holds a whole download. Its loan lasts until it is both dropped and idle.
pub(super) struct LentChunk {
    loan: Option<Loan>,
    chunk: Arc<Allocation>,
}

impl LentChunk {
    pub(super) fn new(loan: Loan, chunk: Arc<Allocation>) -> Self {
        Self { loan: Some(loan), chunk }
    }

    pub(super) fn chunk(&self) -> &Arc<Allocation> {
        &self.chunk
    }
}

impl Drop for LentChunk {
    fn drop(&mut self) {
        if process::stopped() {
            return;
        }
        let copy = self.chunk.usage.pending(true);
        if !copy.have_passed() {
            let both = (self.loan.take(), self.chunk.clone());
            self.chunk.device.context().retire(copy, Cost::Free, both);
        }
    }
}
