//! Finding memory when an allocation has failed.

use std::time::Duration;

use gpu_core::{ErrorKind, Result, Shortage};

use super::{PoolState, Pools};
use crate::device::Device;
use crate::gate::Gates;
use crate::progress::{Context, poll_until};

/// How long to wait for frees to run before trimming. A stream may be waiting for the caller.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long to wait for trimmed memory to show as free.
const LATE_FREES: Duration = Duration::from_millis(200);

pub(super) fn ran_out<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory)
}

/// Calls `allocate`, for `bytes` outside any pool. If it runs out, empties the pools and tries again.
pub(crate) fn retry_when_out_of_memory<T>(
    device: &Device,
    bytes: usize,
    mut allocate: impl FnMut() -> Result<T>,
) -> Result<T> {
    match allocate() {
        result if ran_out(&result) => {
            device.primary_pool()?.state.retry_when_out_of_memory(device, bytes, None, allocate)
        }
        result => result,
    }
}

impl PoolState {
    /// Calls `allocate`, and once more after each way of finding memory, while it runs out.
    /// `limit` is the pool's, if the memory counts against it.
    pub(super) fn retry_when_out_of_memory<T>(
        &self,
        device: &Device,
        bytes: usize,
        limit: Option<u64>,
        mut allocate: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut result = allocate();
        if ran_out(&result) && bytes as u64 <= self.context.info.total_memory {
            self.shrink_caches(0);
            if limit.is_none_or(|limit| self.held().saturating_add(bytes as u64) <= limit) {
                result = allocate();
                if ran_out(&result) {
                    tracing::debug!(bytes, "out of memory: emptying every cache");
                    device.part::<Pools>().release_all(self)?;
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
