//! Finding memory when an allocation has failed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result, Shortage};

use super::accounts::LIMIT_REACHED;
use super::handlers::Handlers;
use super::{Cache, PoolState, Pools};
use crate::device::Device;
use crate::gate::Gates;
use crate::progress::{Context, poll_until};

/// How long to wait for work in flight. A stream may be waiting for the caller.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// How long to wait for what a backend's pool has trimmed to show as free.
const LATE_FREES: Duration = Duration::from_millis(200);

/// How far an allocation from a heap goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// It keeps the heap's reserved memory within the pool's limit.
    Usual,
    /// Everything unused has been given back, so only the blocks count against the limit.
    Last,
}

pub(super) fn ran_out<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory)
}

/// Whether it is a pool's limit that refused, and not the device.
fn is_at_limit<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.message().starts_with(LIMIT_REACHED))
}

/// A device's [`Recover`](crate::device::Recover).
pub(crate) fn recover(
    device: &Device,
    bytes: usize,
    call: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    device.primary_pool()?.state.retry_when_out_of_memory(device, bytes, None, |_| call())
}

/// Keeps the caches of some pools empty for as long as it lives, so that other threads cannot take
/// back what a recovery frees.
struct Drought(Vec<Arc<PoolState>>);

impl Drought {
    fn new(pools: Vec<Arc<PoolState>>) -> Self {
        pools.iter().for_each(|pool| _ = pool.recoveries.fetch_add(1, Relaxed));
        Self(pools)
    }
}

impl Drop for Drought {
    fn drop(&mut self) {
        self.0.iter().for_each(|pool| _ = pool.recoveries.fetch_sub(1, Relaxed));
    }
}

impl PoolState {
    /// Calls `allocate`, and once more after each way of finding memory, while it runs out. `cache` is
    /// the one that asks, if it is for a stream's block.
    pub(super) fn retry_when_out_of_memory<T>(
        self: &Arc<Self>,
        device: &Device,
        bytes: usize,
        cache: Option<&Cache>,
        mut allocate: impl FnMut(Effort) -> Result<T>,
    ) -> Result<T> {
        let limit = cache.and(self.accounts.limit()).unwrap_or(u64::MAX);
        let mut result = allocate(Effort::Usual);
        if ran_out(&result) && bytes as u64 <= self.context.info.total_memory.min(limit) {
            tracing::debug!(bytes, "out of memory: emptying the caches");
            let _drought = Drought::new(device.part::<Pools>().all());
            let (handlers, mut patience) = (device.part::<Handlers>(), LATE_FREES);
            loop {
                let seen = handlers.successes();
                result = self.try_every_way(device, bytes as u64, cache, patience, &mut allocate);
                let full = is_at_limit(&result).then_some(self.id);
                if !(ran_out(&result) && handlers.free_some(bytes, full, seen)) {
                    break;
                }
                // A handler may free a little at a time, for thousands of rounds.
                patience = Duration::ZERO;
            }
        }
        match result {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                Err(self.explain(error, bytes)?)
            }
            result => result,
        }
    }

    /// Tries the ways of finding memory, from those that hold up nobody to those that hold up all.
    fn try_every_way<T>(
        &self,
        device: &Device,
        bytes: u64,
        cache: Option<&Cache>,
        late_frees: Duration,
        allocate: &mut impl FnMut(Effort) -> Result<T>,
    ) -> Result<T> {
        macro_rules! attempt {
            ($effort:ident) => {
                match allocate(Effort::$effort) {
                    result if ran_out(&result) => result,
                    result => return result,
                }
            };
        }
        let (pools, start) = (device.part::<Pools>(), Instant::now());
        let is_over = |held: u64| {
            cache.and(self.accounts.limit()).is_some_and(|limit| held.saturating_add(bytes) > limit)
        };
        loop {
            for cache in self.caches() {
                cache.collect_visited(|visitors| visitors.poll());
                cache.evict(0);
            }
            let refusal = attempt!(Usual);
            // No wait helps when the pool's own buffers leave no room.
            let is_full = || self.stats().map(|stats| is_over(stats.live));
            if is_over(self.accounts.held())
                && self.accounts.at_rest(is_full).transpose()? == Some(true)
            {
                return refusal;
            }
            self.release_idle(0)?;
            let _ = attempt!(Usual);
            // A borrowed stream that is being captured cannot wait.
            if cache.is_some_and(|cache| cache.take_over_all(device).is_ok()) {
                let _ = attempt!(Usual);
            }
            let has_drained = pools.release_all(self)?;
            let mut refusal = attempt!(Last);
            // A driver's pool may finish freeing on a thread of its own.
            if pools.all().iter().any(|pool| pool.raw().is_some()) {
                let enough = || Ok(self.context.raw.memory_info()?.free >= bytes);
                let _ = poll_until(Some(late_frees), enough);
                refusal = attempt!(Last);
            }
            // Other threads may have freed more meanwhile.
            let has_more = || {
                pools
                    .all()
                    .iter()
                    .any(|pool| pool.accounts.retiring() > 0 || pool.release_is_possible())
            };
            let may_get_more = is_at_limit(&refusal) || has_more();
            if !has_drained || start.elapsed() > PATIENCE || !may_get_more {
                return refusal;
            }
        }
    }

    fn release_is_possible(&self) -> bool {
        let heap = self.heap.lock();
        self.raw().is_none() && !heap.pending().is_empty()
    }

    fn explain(&self, error: Error, bytes: usize) -> Result<Error> {
        let (stats, memory) = (self.stats()?, self.context.raw.memory_info()?);
        let mut shortage = Shortage::new(bytes as u64, stats.live, stats.cached, memory.free);
        shortage.unused = stats.reserved.saturating_sub(stats.live + stats.cached);
        shortage.elsewhere =
            memory.total.saturating_sub(memory.free + stats.live + stats.cached + shortage.unused);
        Ok(error.with_shortage(shortage))
    }
}

/// Lets the frees that are enqueued or deferred take effect, waiting at most
/// [`PATIENCE`] for the work in flight. Says whether all that work finished.
pub(super) fn settle(context: &Context, gates: &Gates) -> Result<bool> {
    let work = context.all_work();
    let finished = || work.iter().try_fold(true, |all, stamp| Ok(stamp.poll()? && all));
    let has_drained = match poll_until(Some(PATIENCE), finished) {
        Err(error) if error.kind() == ErrorKind::Timeout => false,
        result => result.map(|()| true)?,
    };
    // A backend counts a free only once its stream has been synchronised.
    context.timelines().iter().try_for_each(|timeline| timeline.synchronize_if_idle())?;
    gates.sweep()?;
    Ok(has_drained)
}
