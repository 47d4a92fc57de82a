use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use gpu_core::{Error, ErrorKind, MemPool, Result, Sharing, Shortage};

use super::{Cache, PoolStats};
use crate::Device;
use crate::context::{Context, push_weak};
use crate::order::{Progress, poll_until, unique_id};
use crate::process::Raw;
use crate::sync::{AtomicU64, Mutex};

/// Caches may take the pool this far above the most that has been live: a share of that, or for
/// small programs a fixed amount.
const HEADROOM_SHARE: u64 = 32;
const HEADROOM_BYTES: u64 = 32 << 20;
/// How long to wait for frees to run before trimming. A stream may be waiting for the caller.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long to wait for trimmed memory to show as free.
const LATE_FREES: Duration = Duration::from_millis(200);

/// A backend's pool, and the accounts of the caches over it.
pub(crate) struct PoolState {
    pub(crate) id: u64,
    pub(crate) sharing: Sharing,
    /// A copy of the backend's, for the path that makes no driver call.
    threshold: AtomicU64,
    pub(super) limit: AtomicU64,
    accounts: Accounts,
    caches: Mutex<Vec<Weak<Cache>>>,
    pub(crate) raw: Raw<Box<dyn MemPool>>,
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
        context: &Arc<Context>,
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
            raw: Raw::new(raw),
            context: context.clone(),
        }))
    }

    pub(super) fn add_cache(&self, cache: &Arc<Cache>) {
        push_weak(&mut self.caches.lock(), cache);
    }

    fn caches(&self) -> Vec<Arc<Cache>> {
        self.caches.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn held(&self) -> u64 {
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
        self.context.sweep();
        self.raw.trim(threshold)
    }

    /// Gives memory back to the device until about `keep` bytes are reserved.
    pub(super) fn trim(&self, keep: u64) -> Result<()> {
        self.shrink_caches(keep);
        self.accounts.peak_live.store(0, Relaxed);
        settle(&self.context)?;
        self.raw.trim(keep)
    }

    pub(super) fn stats(&self) -> Result<PoolStats> {
        let usage = self.raw.usage()?;
        let cached = self.caches().iter().map(|cache| cache.bytes()).sum();
        let live = self.held().saturating_sub(cached);
        Ok(PoolStats { live, cached, reserved: usage.reserved, peak_reserved: usage.peak_reserved })
    }

    /// Calls `allocate`, and once more after each way of finding memory, while it runs out.
    /// `limit` is the pool's, if the memory counts against it.
    pub(super) fn with_relief<T>(
        &self,
        device: &Device,
        bytes: usize,
        limit: Option<u64>,
        mut allocate: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let ran_out = |result: &Result<T>| {
            result.as_ref().is_err_and(|it| it.kind() == ErrorKind::OutOfMemory)
        };
        let mut result = allocate();
        if ran_out(&result) && bytes as u64 <= self.context.info.total_memory {
            self.shrink_caches(0);
            if limit.is_none_or(|limit| self.held().saturating_add(bytes as u64) <= limit) {
                result = allocate();
                if ran_out(&result) {
                    tracing::debug!(bytes, "out of memory: emptying every cache");
                    device.0.pools.release_all(self)?;
                    // A driver may finish freeing on a thread of its own. If it never has enough,
                    // the allocation says so.
                    let enough = || Ok(self.context.raw.memory_info()?.free >= bytes as u64);
                    let _ = poll_until(Some(LATE_FREES), enough);
                    result = allocate();
                }
            }
        }
        if !ran_out(&result) {
            return result;
        }
        let (stats, free) = (self.stats()?, self.context.raw.memory_info()?.free);
        result.map_err(|error| {
            error.with_shortage(Shortage::new(bytes as u64, stats.live, stats.cached, free))
        })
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

/// Lets the frees that are enqueued or deferred take effect, waiting at most [`PATIENCE`].
pub(super) fn settle(context: &Context) -> Result<()> {
    let work = context.all_work();
    let reached =
        || work.iter().try_fold(true, |all, stamp| Ok(stamp.timeline.poll(stamp.count)? && all));
    match poll_until(Some(PATIENCE), reached) {
        Err(error) if error.kind() != ErrorKind::Timeout => return Err(error),
        _ => {}
    }
    // A backend counts a free only once its stream has been synchronised.
    for timeline in context.timelines().iter().filter(|it| it.has_passed(it.now().count)) {
        timeline.synchronize()?;
    }
    context.sweep();
    Ok(())
}
