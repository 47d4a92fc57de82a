use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use gpu_core::{DevicePtr, Error, ErrorKind, MemPool, MemoryKind, Result, Sharing};

use super::accounts::Accounts;
use super::extents::Extent;
use super::heap::Heap;
use super::recovery::{Effort, ran_out, settle};
use super::supply::Supply;
use super::{Cache, PoolStats, SizeClass};
use crate::device::Device;
use crate::gate::{Command, Gates, Operation};
use crate::process;
use crate::progress::{Context, Cost, Stamp, Stamps, Timeline, unique_id};
use crate::sync::{AtomicU64, Mutex, rank};

/// What a cache may keep when a small block is missing. Taking that little more memory does no harm.
const HEADROOM_BYTES: u64 = 8 << 20;
/// How many other streams' caches one miss looks at. The next miss goes on from there.
const MOST_CACHES: usize = 32;

/// Where a pool's blocks come from, and the caches over that.
pub(crate) struct PoolState {
    pub(crate) id: u64,
    pub(crate) sharing: Sharing,
    /// The backend's pool has the same, if there is one.
    pub(super) threshold: AtomicU64,
    /// How many threads are finding memory for an allocation that has failed.
    pub(super) recoveries: AtomicU64,
    pub(super) accounts: Accounts,
    pub(super) heap: Mutex<rank::Blocks, Heap>,
    /// The backend's pool. Once there is one, new blocks come from it and not from the heap.
    raw: ManuallyDrop<OnceLock<Box<dyn MemPool>>>,
    /// Whether it may be given one.
    may_expose: bool,
    caches: Mutex<rank::Leaf, Caches>,
    /// The frees that may still be on some stream. The backend's pool is dropped after them.
    frees: Mutex<rank::Leaf, Stamps>,
    pub(super) gates: Arc<Gates>,
    pub(crate) context: Arc<Context>,
}

#[derive(Default)]
struct Caches {
    /// By id, those that are open.
    open: BTreeMap<u64, Weak<Cache>>,
    /// The id at which the next miss starts looking.
    next: u64,
}

/// What a pool needs to know to take a block back.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) address: DevicePtr,
    pub(super) bytes: u64,
    /// Absent for a block of the backend's pool.
    pub(super) span: Option<u64>,
}

impl Block {
    /// What `bytes` take in a heap, where every block is aligned as the backend's are.
    pub(super) fn padded(bytes: u64) -> u64 {
        bytes.next_multiple_of(256)
    }

    pub(super) fn extent(self) -> Option<Extent> {
        Some(Extent::idle(self.address.0..self.address.0 + Self::padded(self.bytes), self.span?))
    }
}

impl PoolState {
    pub(super) fn of_heap(device: &Device, supply: Supply, may_expose: bool) -> Self {
        Self {
            id: unique_id(),
            sharing: Sharing::Private,
            threshold: AtomicU64::new(u64::MAX),
            recoveries: AtomicU64::new(0),
            accounts: Accounts::new(),
            heap: Mutex::new(Heap::new(supply)),
            raw: ManuallyDrop::default(),
            may_expose,
            caches: Mutex::default(),
            frees: Mutex::default(),
            gates: device.part::<Arc<Gates>>().clone(),
            context: device.context().clone(),
        }
    }

    pub(super) fn of_backend(
        device: &Device,
        raw: Box<dyn MemPool>,
        sharing: Sharing,
    ) -> Result<Self> {
        let mut state = Self::of_heap(device, Supply::plain(), true);
        (state.threshold, state.sharing) = (raw.release_threshold()?.into(), sharing);
        state.raw.get_or_init(|| raw);
        Ok(state)
    }

    /// The backend's pool, if it has one.
    pub(crate) fn raw(&self) -> Option<&dyn MemPool> {
        self.raw.get().map(|raw| &**raw)
    }

    /// The backend's pool, which is made now if need be, for a user who wants its handle.
    pub(crate) fn expose(&self) -> Result<&dyn MemPool> {
        if let Some(raw) = self.raw() {
            return Ok(raw);
        }
        if !self.may_expose {
            return Err(Error::new(ErrorKind::Unsupported, "a plain pool has no vendor's handle"));
        }
        let raw = self.context.raw.create_pool(Sharing::Private)?;
        raw.set_release_threshold(self.threshold.load(Relaxed))?;
        Ok(&**self.raw.get_or_init(|| raw))
    }

    pub(super) fn add_cache(&self, cache: &Arc<Cache>) {
        self.caches.lock().open.insert(cache.id, Arc::downgrade(cache));
    }

    pub(super) fn remove_cache(&self, cache: &Cache) {
        self.caches.lock().open.remove(&cache.id);
    }

    pub(super) fn caches(&self) -> Vec<Arc<Cache>> {
        self.caches.lock().open.values().filter_map(Weak::upgrade).collect()
    }

    /// Keeps the backend's pool until the frees up to `stamp` have run.
    pub(super) fn outlast(&self, stamp: Stamp) {
        self.frees.lock().add(&stamp.timeline, stamp.count);
    }

    /// Takes a block back once `uses` have finished. Until then it counts against the limit.
    pub(super) fn free_after(self: &Arc<Self>, uses: Stamps, block: Block) {
        let Block { address, bytes, .. } = block;
        if let (Some(raw), Some(gate), None) = (self.raw(), self.gates.existing_service(), block.span)
            && uses.are_known_finished()
            && self.context.check().is_ok()
            // SAFETY: every use has finished.
            && let Some(count) = unsafe { gate.try_free(Command::Free(raw, address)) }
        {
            self.accounts.refund(bytes);
            return self.outlast(gate.timeline().at(count));
        }
        self.accounts.begin_retiring(bytes);
        let pool = self.clone();
        self.context.defer(uses, Cost::Free, move || {
            if let Some(extent) = block.extent() {
                pool.heap.lock().put(extent, None);
            // SAFETY: every use has finished.
            } else if let Err(error) = unsafe { pool.free_on_service_stream(address) } {
                tracing::warn!(%error, ?address, "cannot free a block");
            }
            pool.accounts.end_retiring(bytes);
        });
    }

    /// # Safety
    ///
    /// `address` is a block of the backend's pool, whose uses have finished or are on that stream.
    unsafe fn free_on_service_stream(&self, address: DevicePtr) -> Result<()> {
        let (gate, free) = (self.gates.service()?, Command::Free(self.expose()?, address));
        // SAFETY: the caller says so.
        let count = unsafe { gate.submit(Operation::new(free, &[]))? };
        self.outlast(gate.timeline().at(count));
        Ok(())
    }

    /// Refuses at once what no amount of freeing could make room for.
    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        let fits = bytes as u64 <= self.context.info.total_memory;
        fits.then_some(())
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "more than the device has"))
    }

    /// Has the heap take memory from the device, and gives a block of that.
    pub(super) fn grow(
        &self,
        timeline: &Arc<Timeline>,
        bytes: u64,
        effort: Effort,
    ) -> Result<(MemoryKind, Extent)> {
        let mut heap = self.heap.lock();
        // In the end, holes that cannot be given back are no reason to refuse what is within the limit.
        let limit = self.accounts.limit().filter(|_| effort == Effort::Usual);
        let limit = limit.map(|it| it.saturating_sub(self.accounts.mapped()));
        let most = limit.and_then(|it| it.checked_next_multiple_of(heap.supply.unit()));
        let block = match heap.take_or_grow(timeline, bytes, most.unwrap_or(u64::MAX)) {
            result if ran_out(&result) && effort == Effort::Last => {
                heap.take_any(timeline, bytes).map_or(result, Ok)
            }
            result => result,
        }?;
        Ok((heap.supply.kind(), block))
    }

    /// Takes memory from the device, so that a later allocation of `bytes` need not.
    pub(super) fn reserve(&self, bytes: usize, effort: Effort) -> Result<()> {
        self.check_size(bytes)?;
        let Some(raw) = self.raw() else {
            // That stream owns no block, so the heap gives it only memory that is idle.
            let timeline = self.gates.service()?.timeline();
            let (_, block) = self.grow(timeline, Block::padded(bytes as u64), effort)?;
            let mut heap = self.heap.lock();
            heap.supply.open_to_all(&block);
            heap.put(block, None);
            return Ok(());
        };
        let (gate, mut address) = (self.gates.service()?, DevicePtr::default());
        // SAFETY: allocating touches no memory, and is the block's only use.
        unsafe {
            gate.submit(Operation::new(Command::Allocate(raw, bytes, &mut address), &[]))?;
            self.free_on_service_stream(address)?;
        }
        gate.timeline().synchronize()
    }

    /// Whether a freed block should be kept. Another process may still map an exportable one.
    #[inline]
    pub(super) fn wants_more_cached(&self) -> bool {
        let threshold = self.threshold.load(Relaxed);
        self.sharing == Sharing::Private
            && self.recoveries.load(Relaxed) == 0
            && (threshold == u64::MAX || self.accounts.held() <= threshold)
    }

    /// How much a cache may keep when the pool is about to take more memory for a block of `bytes`.
    pub(super) fn headroom(&self, bytes: u64) -> u64 {
        match self.raw() {
            // The backend's pool cannot say whether it needs more, so we get here on every miss.
            Some(_) => (self.accounts.held() / 4).max(HEADROOM_BYTES),
            None if bytes <= SizeClass::LARGEST_SMALL as u64 => HEADROOM_BYTES,
            None => 0,
        }
    }

    /// Has some caches other than `asker` keep at most `keep` bytes. Says whether they freed any.
    pub(super) fn evict_from_others(&self, asker: &Cache, keep: u64) -> bool {
        let mut caches = self.caches.lock();
        let in_turn = caches.open.range(caches.next..).chain(caches.open.range(..caches.next));
        let others = in_turn.filter(|(id, _)| **id != asker.id).filter_map(|it| it.1.upgrade());
        let others: Vec<_> = others.take(MOST_CACHES).collect();
        caches.next = others.last().map_or(0, |cache| cache.id + 1);
        drop(caches);
        others.iter().fold(false, |any, cache| {
            // Only the heap is about to grow, which is worth the driver's queries.
            cache.collect_visited(|visitors| {
                visitors.is_empty() || self.raw().is_none() && visitors.poll()
            });
            cache.evict(keep) || any
        })
    }

    /// Empties the caches until at most `keep` bytes are held, if they can do that much.
    pub(crate) fn shrink_caches(&self, keep: u64) {
        let excess =
            self.accounts.held().saturating_sub(self.accounts.retiring()).saturating_sub(keep);
        self.caches().iter().fold(excess, |left, cache| left.saturating_sub(cache.shrink_by(left)));
    }

    pub(super) fn release_threshold(&self) -> Result<u64> {
        // Another library may change the driver's own pools.
        if let Some(raw) = self.raw() {
            self.threshold.store(raw.release_threshold()?, Relaxed);
        }
        Ok(self.threshold.load(Relaxed))
    }

    pub(super) fn has_threshold(&self) -> bool {
        self.threshold.load(Relaxed) != u64::MAX
    }

    /// Runs `synchronize`, around which memory above the threshold goes back to the device.
    pub(crate) fn at_synchronization(
        &self,
        synchronize: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.has_threshold() {
            return synchronize();
        }
        let threshold = self.release_threshold()?;
        self.shrink_caches(threshold);
        synchronize()?;
        self.gates.sweep()?;
        self.release_idle(threshold)
    }

    /// Gives memory back to the device until about `keep` bytes are reserved.
    pub(super) fn trim(&self, keep: u64) -> Result<()> {
        self.shrink_caches(keep);
        settle(&self.context, &self.gates)?;
        self.release_idle(keep)
    }

    /// [`trim`](Self::trim) for the memory that no cache has and no work uses. It never waits.
    pub(super) fn release_idle(&self, keep: u64) -> Result<()> {
        let mut heap = self.heap.lock();
        let before = heap.supply.reserved;
        // A heap that gives out no more blocks has no use for its free memory.
        heap.trim(&self.context, if self.raw().is_some() { 0 } else { keep })?;
        let (after, is_plain) = (heap.supply.reserved, heap.supply.is_plain());
        drop(heap);
        if after < before && is_plain {
            self.context.sweep();
        }
        self.raw().map_or(Ok(()), |raw| raw.trim(keep.saturating_sub(after)))
    }

    pub(super) fn stats(&self) -> Result<PoolStats> {
        let usage = self.raw().map(MemPool::usage).transpose()?.unwrap_or_default();
        let cached = self.caches().iter().map(|cache| cache.bytes()).sum();
        let live = self.accounts.held().saturating_sub(cached + self.accounts.retiring());
        let Supply { reserved, peak_reserved, .. } = self.heap.lock().supply;
        let reserved = reserved + self.accounts.mapped();
        let peak_reserved = peak_reserved.max(self.accounts.peak_with_mapped());
        let peak_reserved = peak_reserved.max(reserved + usage.peak_reserved);
        Ok(PoolStats { live, cached, reserved: reserved + usage.reserved, peak_reserved })
    }
}

impl Drop for PoolState {
    fn drop(&mut self) {
        let heap = std::mem::replace(self.heap.get_mut(), Heap::new(Supply::plain()));
        if process::stopped() {
            return std::mem::forget(heap);
        }
        heap.retire(&self.context);
        if let Some(raw) = self.raw.take() {
            self.context.retire(std::mem::take(self.frees.get_mut()), Cost::Free, raw);
        }
    }
}
