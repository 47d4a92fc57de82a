use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use gpu_core::{DevicePtr, ErrorKind, MemoryKind, Result};

use super::free_lists::FreeLists;
use super::{PoolState, SizeClass};
use crate::device::Device;
use crate::gate::{Command, Gate, Operation};
use crate::memory::{Allocation, Backing, Usage};
use crate::process;
use crate::progress::unique_id;
use crate::sync::{AtomicU64, BriefMutex};

/// Reusing a block that another stream is still using makes this stream wait for that one. It is
/// done only once so many such blocks of a size exist: enough to keep a pipeline full.
const PIPELINE_DEPTH: usize = 4;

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

/// A block of a pool, allocated as operation `born` of the cache's stream.
pub(crate) struct Pooled {
    pub(crate) cache: Arc<Cache>,
    pub(crate) born: u64,
}

impl Backing for Pooled {
    fn release(self: Box<Self>, allocation: &Allocation) {
        // This is a drop, which must not wait for room in the driver's queue.
        self.cache.free(allocation, self.cache.is_open() && !self.cache.gate.may_be_full());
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

    /// A block that is ready for `bytes`, if there is one of exactly that class.
    #[inline]
    pub(crate) fn take(&self, bytes: usize) -> Option<Arc<Allocation>> {
        self.lists.lock().take(SizeClass::of(bytes))
    }

    /// Takes a buffer's reference to a block. If it was the last, the block goes back to its cache.
    fn recycle(allocation: Arc<Allocation>) {
        // Pooled memory has no weak references, so no other can appear.
        if Arc::strong_count(&allocation) > 1 {
            return;
        }
        std::sync::atomic::fence(Acquire);
        let Some(Pooled { cache, .. }) = allocation.backing() else { return };
        let class = SizeClass::of(allocation.bytes);
        if !allocation.usage.is_private() {
            allocation.usage.forget_aliases();
            // Looking forgets the visitors that are known to have finished.
            allocation.usage.visitors();
        }
        if class.bytes == allocation.bytes && cache.pool.wants_more_cached() {
            // SAFETY: this spares counting a reference to the cache. The block keeps the cache alive
            // until it is listed; after that the cache's stream does, which closes the lists under
            // this lock before it lets go.
            let mut lists = unsafe { &*std::ptr::from_ref(&cache.lists) }.lock();
            if !lists.closed {
                lists.put(class, allocation);
            }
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
                self.pool.retry_when_out_of_memory(device, bytes, self.pool.limit(), exact)
            }
            result => result,
        }
    }

    fn reuse(&self, class: SizeClass) -> Option<Arc<Allocation>> {
        let mut lists = self.lists.lock();
        let (expired, ready) = (lists.expired(), lists.take_similar(class));
        let visited = ready.is_none().then(|| lists.take_visited(class)).flatten();
        drop(lists);
        self.free_all(expired, true);
        let Some((allocation, candidates)) = visited else { return ready };
        let visitors = allocation.usage.visitors();
        if visitors.poll() || candidates >= PIPELINE_DEPTH && !visitors.is_abandoned() {
            return Some(allocation);
        }
        if !visitors.is_abandoned() {
            self.lists.lock().put_back_visited(allocation);
        }
        None
    }

    fn allocate_new(self: &Arc<Self>, device: &Device, bytes: usize) -> Result<Arc<Allocation>> {
        self.pool.charge(bytes as u64)?;
        let mut address = DevicePtr::default();
        let command = Command::Allocate(&**self.pool.raw, bytes, &mut address);
        // SAFETY: allocating touches no memory.
        let born = unsafe { self.gate.submit(Operation::new(command, &[])) }
            .inspect_err(|_| self.pool.refund(bytes as u64))?;
        let mut allocation = Allocation::new(device, MemoryKind::Device, address, bytes);
        allocation.usage = Usage::born(Some(self.gate.timeline().clone()), born);
        allocation.recycle = Some(Self::recycle);
        Ok(allocation.backed_by(Pooled { cache: self.clone(), born }))
    }

    /// Gives a block back to the backend's pool, without making any stream wait. The free goes
    /// `on_own_stream` if that is allowed and possible, since that stream can then reuse the memory at
    /// once.
    fn free(&self, block: &Allocation, on_own_stream: bool) {
        self.pool.refund(block.bytes as u64);
        if on_own_stream && self.pool.context.check().is_ok() && block.usage.visitors().poll() {
            let free = Command::Free(&**self.pool.raw, block.address);
            // SAFETY: every use has finished or is on this stream.
            if let Some(count) = unsafe { self.gate.try_free(free) } {
                self.last_free.fetch_max(count, Relaxed);
                return;
            }
        }
        self.pool.free_after(block.usage.pending(true), block.address);
    }

    /// Frees blocks that were in the lists, and returns their size. Only a caller that `may_wait` for
    /// room in the driver's queue puts frees on a stream that is far behind.
    fn free_all(&self, blocks: Vec<Arc<Allocation>>, may_wait: bool) -> u64 {
        let free = |mut block: Allocation| {
            let _freed_here = block.backing.take();
            self.free(&block, may_wait || !self.gate.may_be_full());
            block.bytes as u64
        };
        blocks.into_iter().filter_map(Arc::into_inner).map(free).sum()
    }

    /// Frees at least `bytes` of its blocks if it has that many. Returns how many it freed.
    pub(super) fn evict(&self, bytes: u64) -> u64 {
        let evicted = self.lists.lock().evict(bytes);
        self.free_all(evicted, true)
    }

    /// Frees the [stale](FreeLists::stale) blocks.
    pub(super) fn evict_stale(&self, inspected: bool) {
        let stale = self.lists.lock().stale(inspected);
        self.free_all(stale, true);
    }

    /// Frees every block, and from now on keeps none.
    pub(crate) fn close(&self) {
        self.pool.remove_cache(self);
        let blocks = self.lists.lock().close();
        self.free_all(blocks, false);
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if !process::stopped() {
            self.pool.outlast(self.gate.timeline().at(self.last_free.load(Relaxed)));
        }
    }
}
