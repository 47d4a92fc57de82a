//! What keeps a stream that has fallen behind from pinning ever more memory.

use std::sync::{Arc, Weak};

use gpu_core::Result;

use super::engine::SMALLEST_CHUNK;
use super::host_pool::Loan;
use super::{Engine, pinned_allocation};
use crate::device::Device;
use crate::memory::Allocation;
use crate::process;
use crate::progress::{Cost, Progress, Stamps, Timeline};
use crate::sync::{Mutex, rank};

/// The most pieces that a download through the shared chunk has. Each is a copy and a host function,
/// and CUDA makes the caller wait once 56 such pairs are pending.
const MOST_PIECES: usize = 24;

/// One stream's use of pinned chunks.
pub(crate) struct Ration {
    timeline: Arc<Timeline>,
    growth: Mutex<rank::Growth, Growth>,
    /// The chunk that its pending host functions empty. Locked while a download is enqueued.
    shared_chunk: Mutex<rank::SharedChunk, Weak<Allocation>>,
}

/// What a stream has had pinned for it after its operation `since`.
#[derive(Default)]
struct Growth {
    since: u64,
    bytes: usize,
}

impl Ration {
    pub(crate) fn new(timeline: &Arc<Timeline>) -> Self {
        Self {
            timeline: timeline.clone(),
            growth: Mutex::default(),
            shared_chunk: Mutex::default(),
        }
    }

    /// Whether all of `work` is this stream's own.
    pub(super) fn accounts_for(&self, work: &Stamps) -> bool {
        work.iter().all(|stamp| Arc::ptr_eq(&stamp.timeline, &self.timeline))
    }

    /// Call before pinning `bytes` more for it. Each time that comes to `allowance`, it waits for
    /// the stream to reach the previous such time.
    pub(super) fn wait_to_pin(&self, bytes: usize, allowance: usize) -> Result<()> {
        let (timeline, mut growth) = (&self.timeline, self.growth.lock());
        if growth.bytes + bytes > allowance {
            timeline.block(growth.since)?;
        }
        if timeline.is_known_finished(growth.since) {
            *growth = Growth { since: timeline.enqueued(), bytes: 0 };
        }
        growth.bytes += bytes;
        Ok(())
    }

    /// Lends `enqueue` a chunk for a download of `bytes`. Earlier work of this stream may still
    /// use it, so the host may touch it only from a host function.
    pub(crate) fn with_shared_chunk(
        &self,
        device: &Device,
        bytes: usize,
        enqueue: impl FnOnce(&Arc<Allocation>) -> Result<()>,
    ) -> Result<()> {
        let usual = device.part::<Engine>().chunk_bytes(bytes.max(SMALLEST_CHUNK));
        let bytes = usual.max(bytes.div_ceil(MOST_PIECES).next_multiple_of(SMALLEST_CHUNK));
        let found = self.shared_chunk.lock().upgrade().filter(|chunk| chunk.bytes >= bytes);
        let chunk = found.map_or_else(|| pinned_allocation(device, bytes, None), Ok)?;
        let mut shared = self.shared_chunk.lock();
        *shared = Arc::downgrade(&chunk);
        let enqueued = enqueue(&chunk);
        // Held until then, so that later downloads find it.
        chunk.retire(Cost::Free, chunk.clone());
        enqueued
    }
}

/// A chunk that holds a whole download. Its loan lasts until it is both dropped and idle.
pub(crate) struct LentChunk {
    loan: Option<Loan>,
    chunk: Arc<Allocation>,
}

impl LentChunk {
    /// A chunk of `bytes`, unless unclaimed downloads already have their share of the limit.
    pub(crate) fn new(device: &Device, bytes: usize) -> Result<Option<Self>> {
        let loan = device.part::<Engine>().pinned.lend(bytes);
        let lend =
            |loan| Ok(Self { loan: Some(loan), chunk: pinned_allocation(device, bytes, None)? });
        loan.map(lend).transpose()
    }

    pub(crate) fn chunk(&self) -> &Arc<Allocation> {
        &self.chunk
    }
}

impl Drop for LentChunk {
    fn drop(&mut self) {
        if !process::stopped() && !self.chunk.usage.pending(true).is_empty() {
            self.chunk.retire(Cost::Free, (self.loan.take(), self.chunk.clone()));
        }
    }
}
