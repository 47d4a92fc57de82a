use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use gpu_core::{DevicePtr, MemoryKind, Result};
use smallvec::SmallVec;

use super::extents::Extent;
use super::free_lists::FreeLists;
use super::recovery::{Effort, ran_out};
use super::state::Block;
use super::{PoolState, SizeClass};
use crate::device::Device;
use crate::gate::{Command, Gate, Operation};
use crate::memory::{Allocation, Backing, Region, Usage};
use crate::process;
use crate::progress::{Stamp, Stamps, unique_id};
use crate::sync::{AtomicU64, BriefMutex, rank};

/// A stream waits for other streams to finish with its freed blocks, rather than take more memory,
/// once they have this many of them and this many times the request. That keeps a pipeline full.
const PIPELINE_DEPTH: usize = 4;
/// It never waits for the sake of less memory than this.
const PIPELINE_BYTES: u64 = 32 << 20;
/// After so many visited blocks that are still in use, the younger ones are not asked about.
const MOST_BUSY_QUERIES: usize = 4;

/// One stream's freed blocks of one pool.
///
/// Each stream has its own, so two threads that allocate never write to the same memory. A cached
/// block refers to its cache, so the cache must be [closed](Self::close).
#[repr(align(128))]
pub(crate) struct Cache {
    lists: BriefMutex<FreeLists>,
    gate: Arc<Gate>,
    pool: Arc<PoolState>,
    pub(super) id: u64,
    /// The count of the latest free that it put on its own stream.
    last_free: AtomicU64,
}

/// A block of a pool, ready as of operation `born` of the cache's stream.
pub(crate) struct Pooled {
    pub(crate) cache: Arc<Cache>,
    pub(crate) born: u64,
    /// Its [span](Extent::span), unless it came from the backend's pool.
    span: Option<u64>,
}

impl Backing for Pooled {
    fn release(self: Box<Self>, allocation: &Allocation) {
        let Self { cache, span, .. } = *self;
        cache.free(allocation, span);
    }
}

impl Cache {
    pub(crate) fn new(pool: &Arc<PoolState>, gate: &Arc<Gate>) -> Arc<Self> {
        let cache = Arc::new(Self {
            lists: BriefMutex::default(),
            gate: gate.clone(),
            pool: pool.clone(),
            id: unique_id(),
            last_free: AtomicU64::new(0),
        });
        pool.add_cache(&cache);
        cache
    }

    #[inline]
    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub(crate) fn pool(&self) -> &Arc<PoolState> {
        &self.pool
    }

    /// Whether its stream still has a handle.
    pub(crate) fn is_open(&self) -> bool {
        !self.lists.lock().closed
    }

    pub(super) fn bytes(&self) -> u64 {
        self.lists.lock().bytes
    }

    /// A block that is ready for `bytes`, if it has one.
    #[inline]
    pub(crate) fn take(&self, bytes: usize) -> Option<Arc<Allocation>> {
        self.lists.lock().take(bytes)
    }

    /// Takes a buffer's reference to a block. If it was the last, the block goes back to its cache.
    fn recycle(allocation: Arc<Allocation>) {
        // Pooled memory has no weak references, so no other can appear.
        if Arc::strong_count(&allocation) > 1 {
            return;
        }
        std::sync::atomic::fence(Acquire);
        let Some(Pooled { cache, .. }) = allocation.backing() else { return };
        if !allocation.usage.is_private() {
            allocation.usage.forget_aliases();
            // Looking forgets the visitors that are known to have finished.
            allocation.usage.visitors();
        }
        let bytes = allocation.bytes;
        if SizeClass::block_for(bytes) == bytes && cache.pool.wants_more_cached() {
            // SAFETY: this spares counting a reference to the cache. The block keeps the cache alive
            // until it is listed; after that the cache's stream does, which closes the lists under
            // this lock before it lets go.
            let mut lists = unsafe { &*std::ptr::from_ref(&cache.lists) }.lock();
            let unwanted = if lists.closed { Some(allocation) } else { lists.put(allocation) };
            drop(lists);
            drop(unwanted);
        }
    }

    /// Allocates in full, where [`take`](Self::take) is the short cut.
    pub(crate) fn allocate(
        self: &Arc<Self>,
        device: &Device,
        bytes: usize,
    ) -> Result<Arc<Allocation>> {
        rank::assert_none_held("memory is found");
        let moving = self.pool.accounts.moving();
        let (mut lists, mut unused) = (self.lists.lock(), SmallVec::<[_; 2]>::new());
        lists.note_miss(bytes, &mut unused);
        let (ready, (visited, _)) = (lists.take(bytes), lists.visited());
        drop(lists);
        drop((unused, moving));
        if let Some(block) = ready {
            return Ok(block);
        }
        if visited > 0
            && self.collect_visited(Stamps::is_empty) > 0
            && let Some(block) = self.take(bytes)
        {
            return Ok(block);
        }
        match self.allocate_block(device, SizeClass::block_for(bytes), Effort::Usual) {
            // An empty buffer always fits.
            result if ran_out(&result) && bytes == 0 => {
                Ok(Arc::new(Allocation::new(device, MemoryKind::Device, DevicePtr::default(), 0)))
            }
            // Rounding up must never be why memory runs out.
            result if ran_out(&result) => {
                let exact = |effort| self.allocate_block(device, bytes.max(1), effort);
                self.pool.retry_when_out_of_memory(device, bytes, Some(self), exact)
            }
            result => result,
        }
    }

    fn allocate_block(
        self: &Arc<Self>,
        device: &Device,
        bytes: usize,
        effort: Effort,
    ) -> Result<Arc<Allocation>> {
        self.pool.check_size(bytes)?;
        let _moving = self.pool.accounts.moving();
        self.pool.accounts.charge(bytes as u64)?;
        let found = match self.pool.raw() {
            None => self.carve(device, bytes as u64, effort).map(|(kind, extent)| {
                (kind, DevicePtr(extent.range.start), extent.count, Some(extent.span))
            }),
            Some(raw) => {
                let (mut address, _) =
                    (DevicePtr::default(), self.make_room(device, bytes as u64, || None::<()>));
                let command = Command::Allocate(raw, bytes, &mut address);
                // SAFETY: allocating touches no memory.
                let born = unsafe { self.gate.submit(Operation::new(command, &[])) };
                born.map(|born| (MemoryKind::Device, address, born, None))
            }
        };
        let (kind, address, born, span) =
            found.inspect_err(|_| self.pool.accounts.refund(bytes as u64))?;
        let mut allocation = Allocation::new(device, kind, address, bytes);
        allocation.usage = Usage::born(Some(self.gate.timeline().clone()), born);
        allocation.recycle = Some(Self::recycle);
        Ok(allocation.backed_by(Pooled { cache: self.clone(), born, span }))
    }

    /// Takes a block from the pool's heap, which grows only if no cache can help.
    fn carve(&self, device: &Device, bytes: u64, effort: Effort) -> Result<(MemoryKind, Extent)> {
        let (timeline, bytes) = (self.gate.timeline(), Block::padded(bytes));
        let take = || {
            let mut heap = self.pool.heap.lock();
            Some((heap.supply.kind(), heap.take(timeline, bytes)?))
        };
        match take().or_else(|| self.make_room(device, bytes, take)) {
            Some(found) => Ok(found),
            None => self.pool.grow(timeline, bytes, effort),
        }
    }

    /// Gives cached blocks back to the pool, those that cost least first, until `take` finds something.
    fn make_room<T>(&self, device: &Device, bytes: u64, take: impl Fn() -> Option<T>) -> Option<T> {
        let headroom = self.pool.headroom(bytes);
        self.collect_visited(Stamps::poll);
        if let Some(found) = self.evict(headroom).then(&take).flatten() {
            return Some(found);
        }
        if let Some(found) = self.pool.evict_from_others(self, headroom).then(&take).flatten() {
            return Some(found);
        }
        loop {
            let mut lists = self.lists.lock();
            let (count, busy) = lists.visited();
            let is_far_ahead = count >= PIPELINE_DEPTH
                && busy >= PIPELINE_BYTES.max(bytes.saturating_mul(PIPELINE_DEPTH as u64));
            let oldest = is_far_ahead.then(|| lists.take_visited(0)).flatten()?;
            drop(lists);
            // A stream that waits for another process fails if that dies, and so would this one.
            if self.pool.context.peer_waits.any() && oldest.usage.visitors().depend_on_a_peer() {
                return None;
            }
            self.take_over(device, oldest).ok()?;
            if let Some(found) = take() {
                return Some(found);
            }
        }
    }

    /// Makes ready, oldest first, the visited blocks whose visitors `have_finished`. Returns how many.
    pub(super) fn collect_visited(&self, have_finished: impl Fn(&Stamps) -> bool) -> usize {
        let _moving = self.pool.accounts.moving();
        let (mut busy, mut collected) = (0, 0);
        while busy < MOST_BUSY_QUERIES {
            let Some(block) = self.lists.lock().take_visited(busy) else { break };
            let visitors = block.usage.visitors();
            if have_finished(&visitors) {
                Self::recycle(block);
                collected += 1;
            } else if !visitors.is_abandoned() {
                let _unwanted = self.lists.lock().put_back_visited(busy, block);
                busy += 1;
            }
        }
        collected
    }

    /// Makes this stream wait for `work`, and gives a point of its own that comes after that.
    fn wait_for(&self, device: &Device, work: &Stamps) -> Result<Stamp> {
        let nothing =
            Arc::new(Allocation::new(device, MemoryKind::Device, DevicePtr::default(), 0));
        nothing.usage.assume_written_by(work);
        self.gate.order(&[Region::whole(&nothing).write()])
    }

    /// Frees a block of any cache of this pool so that this stream can have its memory at once.
    fn take_over(&self, device: &Device, block: Arc<Allocation>) -> Result<()> {
        let uses = block.usage.pending(true);
        let after = (!uses.is_abandoned()).then(|| self.wait_for(device, &uses)).transpose()?;
        if let (Some(after), Some(mut block)) = (after, Arc::into_inner(block))
            && let Some(&Pooled { span, .. }) = block.backing()
        {
            let _freed_here = block.backing.take();
            block.usage = Usage::born(Some(after.timeline), after.count);
            self.free(&block, span);
        }
        Ok(())
    }

    /// Makes this stream wait for all work on the pool's freed memory, so that it can have any of it.
    pub(super) fn take_over_all(&self, device: &Device) -> Result<()> {
        let _moving = self.pool.accounts.moving();
        for cache in self.pool.caches() {
            let next = || cache.lists.lock().take_visited(0);
            let (count, _) = cache.lists.lock().visited();
            std::iter::from_fn(next).take(count).try_for_each(|it| self.take_over(device, it))?;
        }
        let work = self.pool.heap.lock().pending();
        let work: Stamps = work.iter().filter(|it| !it.timeline.is_abandoned()).cloned().collect();
        if !work.is_empty() {
            let after = self.wait_for(device, &work)?;
            self.pool.heap.lock().hand_over(&work, &after);
        }
        Ok(())
    }

    /// Gives a block back to the pool without waiting. If only this stream may still be using it, this
    /// stream can have the memory again at once.
    fn free(&self, allocation: &Allocation, span: Option<u64>) {
        let block = Block { address: allocation.address, bytes: allocation.bytes as u64, span };
        let uses = allocation.usage.pending(true);
        if uses.iter().all(|it| Arc::ptr_eq(&it.timeline, self.gate.timeline())) {
            if let Some(extent) = block.extent() {
                self.pool.heap.lock().put(extent, uses.iter().next());
                return self.pool.accounts.refund(block.bytes);
            }
            // A drop must not wait for room in the driver's queue.
            if let Some(raw) = self.pool.raw()
                && self.is_open()
                && !self.gate.may_be_full()
                && self.pool.context.check().is_ok()
                // SAFETY: every use has finished or is on this stream.
                && let Some(count) = unsafe { self.gate.try_free(Command::Free(raw, block.address)) }
            {
                self.last_free.fetch_max(count, Relaxed);
                return self.pool.accounts.refund(block.bytes);
            }
        }
        self.pool.free_after(uses, block);
    }

    /// Frees ready blocks until it has at most `keep` bytes of them. Says whether it freed any.
    pub(super) fn evict(&self, keep: u64) -> bool {
        let _moving = self.pool.accounts.moving();
        let evicted = self.lists.lock().evict(keep);
        !evicted.is_empty()
    }

    /// Frees at least `bytes` of its blocks if it has that many, the visited ones last. Returns how
    /// many it freed.
    pub(super) fn shrink_by(&self, bytes: u64) -> u64 {
        let _moving = self.pool.accounts.moving();
        let mut lists = self.lists.lock();
        let (before, keep) = (lists.bytes, lists.ready_bytes().saturating_sub(bytes));
        let mut evicted = lists.evict(keep);
        while before - lists.bytes < bytes
            && let Some(block) = lists.take_visited(0)
        {
            evicted.push(block);
        }
        let freed = before - lists.bytes;
        drop(lists);
        freed
    }

    /// Frees every block, and from now on keeps none.
    pub(crate) fn close(&self) {
        let _moving = self.pool.accounts.moving();
        self.pool.remove_cache(self);
        let _blocks = self.lists.lock().close();
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if !process::stopped() {
            self.pool.outlast(self.gate.timeline().at(self.last_free.load(Relaxed)));
        }
    }
}
