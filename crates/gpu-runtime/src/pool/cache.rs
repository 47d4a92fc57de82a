use std::sync::Arc;

use gpu_core::{ErrorKind, Result};

use super::shelves::Shelves;
use super::{PoolState, SizeClass};
use crate::Device;
use crate::memory::{Allocation, Backing};
use crate::order::{Cost, Pace, Stamps, Timeline, Usage, Work};
use crate::process;
use crate::sync::BriefMutex;

/// Reusing a block that another stream is still using makes this stream wait for that one. It is
/// done only once so many such blocks of a size exist: enough to keep a pipeline full.
const PIPELINE_DEPTH: usize = 4;

/// One stream's freed blocks of one pool.
///
/// A hit writes to nothing that another stream's hit does. A shelved block refers to its cache, so
/// the cache must be [closed](Self::close).
#[repr(align(128))]
pub(crate) struct Cache {
    shelves: BriefMutex<Shelves>,
    timeline: Arc<Timeline>,
    pool: Arc<PoolState>,
}

impl Cache {
    pub(crate) fn new(pool: &Arc<PoolState>, timeline: &Arc<Timeline>) -> Arc<Self> {
        let cache = Arc::new(Self {
            shelves: BriefMutex::default(),
            timeline: timeline.clone(),
            pool: pool.clone(),
        });
        pool.add_cache(&cache);
        cache
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    pub(crate) fn pool(&self) -> &Arc<PoolState> {
        &self.pool
    }

    pub(super) fn bytes(&self) -> u64 {
        self.shelves.lock().bytes
    }

    #[inline]
    pub(crate) fn take(&self, bytes: usize) -> Option<Arc<Allocation>> {
        self.shelves.lock().take(SizeClass::of(bytes))
    }

    /// Gives a pooled block that nothing else refers to back to its cache, or else frees it.
    #[inline]
    pub(crate) fn put(allocation: Arc<Allocation>) {
        let Backing::Pooled { cache, .. } = &allocation.backing else { return };
        let class = SizeClass::of(allocation.bytes);
        if !allocation.usage.is_private() {
            allocation.usage.forget_aliases();
            // Looking forgets the visitors that are known to have finished.
            allocation.usage.visitors();
        }
        if class.bytes == allocation.bytes && cache.pool.wants_more_cached() {
            // SAFETY: this spares counting a reference to the cache. The block keeps the cache alive
            // until it is shelved; after that the cache's stream does, which closes the shelves
            // under this lock before it lets go.
            let mut shelves = unsafe { &*std::ptr::from_ref(&cache.shelves) }.lock();
            if !shelves.closed {
                return shelves.put(class, allocation);
            }
        }
        if cache.timeline.may_be_full() {
            let context = cache.timeline.context.clone();
            context.retire(allocation.usage.pending(true), Cost::Free, allocation);
        }
    }

    /// Allocates in full, where [`take`](Self::take) is the short cut.
    pub(crate) fn allocate(
        self: &Arc<Self>,
        device: &Device,
        bytes: usize,
    ) -> Result<Arc<Allocation>> {
        let class = SizeClass::of(bytes);
        if let Some(allocation) = self.reuse(class) {
            return Ok(allocation);
        }
        self.pool.make_room(self, class.bytes as u64);
        match self.allocate_new(device, class.bytes) {
            // Rounding up must never be why memory runs out.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let exact = || self.allocate_new(device, bytes.max(1));
                self.pool.with_relief(device, bytes, self.pool.limit(), exact)
            }
            result => result,
        }
    }

    fn reuse(&self, class: SizeClass) -> Option<Arc<Allocation>> {
        let mut shelves = self.shelves.lock();
        let (expired, ready) = (shelves.expired(), shelves.take_similar(class));
        let visited = ready.is_none().then(|| shelves.take_visited(class)).flatten();
        drop(shelves);
        drop(expired);
        let Some((allocation, candidates)) = visited else { return ready };
        if allocation.usage.visitors().are_reached() || candidates >= PIPELINE_DEPTH {
            return Some(allocation);
        }
        self.shelves.lock().put_back_visited(allocation);
        None
    }

    fn allocate_new(self: &Arc<Self>, device: &Device, bytes: usize) -> Result<Arc<Allocation>> {
        self.pool.charge(bytes as u64)?;
        let mut address = Default::default();
        let born = self
            .timeline
            .submit(Work::unnamed(Pace::Plain, &[]), |raw| {
                self.pool.raw.allocate(raw, bytes).map(|it| address = it)
            })
            .inspect_err(|_| self.pool.refund(bytes as u64))?;
        let mut allocation =
            Allocation::new(device, address, bytes, Backing::Pooled { cache: self.clone(), born });
        allocation.usage = Usage::born(Some(self.timeline.clone()), born);
        Ok(Arc::new(allocation))
    }

    /// Gives a block back to the backend's pool, without blocking or making any stream wait.
    pub(crate) fn free(&self, allocation: &Allocation) {
        let (pool, context, address) = (&self.pool, &self.timeline.context, allocation.address);
        pool.refund(allocation.bytes as u64);
        let freed = context.check().is_ok()
            && allocation.usage.visitors().are_reached()
            && self.timeline.try_submit(|raw| {
                // SAFETY: every use is finished or on this stream.
                !self.timeline.is_closed() && unsafe { pool.raw.free(raw, address) }.is_ok()
            });
        if !freed {
            let pool = pool.clone();
            context.defer(allocation.usage.pending(true), Cost::Free, move || {
                // SAFETY: every use is finished.
                let result =
                    pool.context.on_service_stream(|raw| unsafe { pool.raw.free(raw, address) });
                if let Err(error) = result {
                    tracing::warn!(%error, ?address, "cannot free a block");
                }
            });
        }
    }

    /// Frees at least `bytes` of its blocks if it has that many. Returns how many it freed.
    pub(super) fn evict(&self, bytes: u64) -> u64 {
        let evicted = self.shelves.lock().evict(bytes);
        evicted.iter().map(|allocation| allocation.bytes as u64).sum()
    }

    /// Frees the [stale](Shelves::stale) blocks.
    pub(super) fn evict_stale(&self, inspected: bool) {
        let _stale = self.shelves.lock().stale(inspected);
    }

    /// Frees every block, and from now on keeps none.
    pub(crate) fn close(&self) {
        self.shelves.lock().closed = true;
        self.evict(u64::MAX);
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // The pool must outlast the frees that are still on the stream.
        let frees = Stamps::from(self.timeline.now());
        if !process::stopped() && (!frees.have_passed() || self.timeline.context.is_lost()) {
            self.timeline.context.retire(frees, Cost::Free, self.pool.clone());
        }
    }
}
