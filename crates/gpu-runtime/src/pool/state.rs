use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use gpu_core::{DevicePtr, Error, ErrorKind, MemPool, Result, Sharing};

use super::recovery::settle;
use super::{Cache, PoolStats};
use crate::device::Device;
use crate::gate::{Command, Gates, Operation};
use crate::process;
use crate::progress::{Context, Cost, Stamp, Stamps, unique_id};
use crate::sync::{AtomicU64, Mutex, rank};

/// Caches may take the pool this far above the most that has been live: a share of that, or for
/// small programs a fixed amount.
const HEADROOM_SHARE: u64 = 32;
const HEADROOM_BYTES: u64 = 32 << 20;

/// A backend's pool, and the accounts of the caches over it.
pub(crate) struct PoolState {
    pub(crate) id: u64,
    pub(crate) sharing: Sharing,
    /// A copy of the backend's, for the path that makes no driver call.
    threshold: AtomicU64,
    pub(super) limit: AtomicU64,
    accounts: Accounts,
    /// By id, the caches that are open.
    caches: Mutex<rank::Leaf, BTreeMap<u64, Weak<Cache>>>,
    /// The frees that may still be on some stream. The backend's pool is dropped after them.
    frees: Mutex<rank::Leaf, Stamps>,
    pub(crate) raw: ManuallyDrop<Box<dyn MemPool>>,
    pub(super) gates: Arc<Gates>,
    pub(crate) context: Arc<Context>,
}

/// Written on misses only, and kept off the cache line that every free reads.
#[repr(align(128))]
struct Accounts {
    /// Live and cached bytes together.
    held: AtomicU64,
    peak_live: AtomicU64,
}

impl PoolState {
    pub(super) fn new(
        device: &Device,
        raw: Box<dyn MemPool>,
        sharing: Sharing,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            id: unique_id(),
            sharing,
            threshold: AtomicU64::new(raw.release_threshold()?),
            limit: AtomicU64::new(u64::MAX),
            accounts: Accounts { held: AtomicU64::new(0), peak_live: AtomicU64::new(0) },
            caches: Mutex::default(),
            frees: Mutex::default(),
            raw: ManuallyDrop::new(raw),
            gates: device.part::<Arc<Gates>>().clone(),
            context: device.context().clone(),
        }))
    }

    pub(super) fn add_cache(&self, cache: &Arc<Cache>) {
        self.caches.lock().insert(cache.id, Arc::downgrade(cache));
    }

    pub(super) fn remove_cache(&self, cache: &Cache) {
        self.caches.lock().remove(&cache.id);
    }

    fn caches(&self) -> Vec<Arc<Cache>> {
        self.caches.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// Keeps the backend's pool until the frees up to `stamp` have run.
    pub(super) fn outlast(&self, stamp: Stamp) {
        self.frees.lock().add(&stamp.timeline, stamp.count);
    }

    /// Frees a block on the service stream once `uses` have finished.
    pub(super) fn free_after(self: &Arc<Self>, uses: Stamps, address: DevicePtr) {
        let free = Command::Free(&**self.raw, address);
        if uses.are_known_finished()
            && self.context.check().is_ok()
            && let Some(gate) = self.gates.existing_service()
            // SAFETY: every use has finished.
            && let Some(count) = unsafe { gate.try_free(free) }
        {
            return self.outlast(gate.timeline().at(count));
        }
        let pool = self.clone();
        self.context.defer(uses, Cost::Free, move || {
            // SAFETY: every use has finished.
            if let Err(error) = unsafe { pool.free_on_service_stream(address) } {
                tracing::warn!(%error, ?address, "cannot free a block");
            }
        });
    }

    /// # Safety
    ///
    /// `address` is a block of the backend's pool, whose uses have finished or are on that stream.
    pub(super) unsafe fn free_on_service_stream(&self, address: DevicePtr) -> Result<()> {
        let (gate, free) = (self.gates.service()?, Command::Free(&**self.raw, address));
        // SAFETY: the caller says so.
        let count = unsafe { gate.submit(Operation::new(free, &[]))? };
        self.outlast(gate.timeline().at(count));
        Ok(())
    }

    pub(super) fn held(&self) -> u64 {
        self.accounts.held.load(Relaxed)
    }

    pub(super) fn limit(&self) -> Option<u64> {
        Some(self.limit.load(Relaxed)).filter(|&bytes| bytes != u64::MAX)
    }

    /// Whether a freed block should be kept. Another process may still map an exportable one.
    #[inline]
    pub(super) fn wants_more_cached(&self) -> bool {
        let threshold = self.threshold.load(Relaxed);
        self.sharing == Sharing::Private && (threshold == u64::MAX || self.held() <= threshold)
    }

    /// Counts a new block against the limit.
    pub(super) fn charge(&self, bytes: u64) -> Result<()> {
        let limit = self.limit.load(Relaxed);
        let within = |held: u64| held.checked_add(bytes).filter(|&held| held <= limit);
        self.accounts.held.fetch_update(Relaxed, Relaxed, within).map(drop).map_err(|_| {
            Error::new(
                ErrorKind::OutOfMemory,
                format!("the pool's limit of {limit} bytes is reached"),
            )
        })
    }

    pub(super) fn refund(&self, bytes: u64) {
        self.accounts.held.fetch_sub(bytes, Relaxed);
    }

    /// Before `asker` takes `bytes` more, gives cached blocks back: the stale ones if the pool is
    /// near its peak, and any that would push it past its headroom.
    pub(super) fn make_room(&self, asker: &Cache, bytes: u64) {
        let wanted = || self.held().saturating_add(bytes);
        let crowded = |peak: u64| (peak / 4 * 3).max(HEADROOM_BYTES);
        if wanted() <= crowded(self.accounts.peak_live.load(Relaxed))
            || bytes > self.context.info.total_memory
        {
            return;
        }
        let caches = self.caches();
        let live = wanted().saturating_sub(caches.iter().map(|cache| cache.bytes()).sum());
        let peak = self.accounts.peak_live.fetch_max(live, Relaxed).max(live);
        for cache in &caches {
            cache.evict_stale(!std::ptr::eq(asker, &**cache));
        }
        let budget = peak.saturating_add((peak / HEADROOM_SHARE).max(HEADROOM_BYTES));
        let others =
            caches.iter().map(|cache| &**cache).filter(|cache| !std::ptr::eq(asker, *cache));
        evict(others.chain([asker]), wanted().saturating_sub(budget));
    }

    /// Empties the caches until at most `keep` bytes are held, if they can do that much.
    pub(crate) fn shrink_caches(&self, keep: u64) {
        evict(self.caches().iter().map(|cache| &**cache), self.held().saturating_sub(keep));
    }

    pub(super) fn release_threshold(&self) -> Result<u64> {
        // Another library may change the driver's own pools.
        self.raw.release_threshold().inspect(|&bytes| self.threshold.store(bytes, Relaxed))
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
        self.raw.trim(threshold)
    }

    /// Gives memory back to the device until about `keep` bytes are reserved.
    pub(super) fn trim(&self, keep: u64) -> Result<()> {
        self.shrink_caches(keep);
        self.accounts.peak_live.store(0, Relaxed);
        settle(&self.context, &self.gates)?;
        self.raw.trim(keep)
    }

    pub(super) fn stats(&self) -> Result<PoolStats> {
        let usage = self.raw.usage()?;
        let cached = self.caches().iter().map(|cache| cache.bytes()).sum();
        let live = self.held().saturating_sub(cached);
        Ok(PoolStats { live, cached, reserved: usage.reserved, peak_reserved: usage.peak_reserved })
    }
}

impl Drop for PoolState {
    fn drop(&mut self) {
        if !process::stopped() {
            // SAFETY: taken once, here.
            let raw = unsafe { ManuallyDrop::take(&mut self.raw) };
            self.context.retire(std::mem::take(self.frees.get_mut()), Cost::Free, raw);
        }
    }
}

fn evict<'a>(caches: impl Iterator<Item = &'a Cache>, mut excess: u64) {
    for cache in caches {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(cache.evict(excess));
    }
}
