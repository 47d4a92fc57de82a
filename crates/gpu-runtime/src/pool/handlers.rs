//! Users' own caches, which are asked for memory after ours have been emptied.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use super::Pool;
use super::recovery::PATIENCE;
use crate::device::Device;
use crate::progress::poll_until;
use crate::sync::{AtomicU64, Mutex, rank};

type Handler = dyn Fn(usize) -> bool + Send + Sync;

/// Keeps a function that [`Device::on_out_of_memory`] was given in force, until it is dropped.
#[must_use = "dropping it removes the handler"]
pub struct OutOfMemoryHandler {
    _function: Arc<Handler>,
}

/// A handler may hold the device's buffers, so it is held weakly. It comes with the id of the pool that
/// it frees, if that is only one.
type Entry = (Weak<Handler>, Option<u64>);

/// A device's handlers.
#[derive(Default)]
pub(crate) struct Handlers {
    all: Mutex<rank::Leaf, Vec<Entry>>,
    /// How many threads are calling them.
    callers: AtomicU64,
    /// How many calls have freed something.
    successes: AtomicU64,
}

crate::sync::thread_local! {
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

impl Handlers {
    /// Read it before each attempt to allocate, for [`free_some`](Self::free_some).
    pub(super) fn successes(&self) -> u64 {
        self.successes.load(SeqCst)
    }

    /// Asks each, oldest first, until one says that it has freed something. If a pool's limit is what
    /// is `full`, those of other pools are spared.
    ///
    /// It says whether any has freed something, on any thread, since there were `seen` successes.
    pub(super) fn free_some(&self, bytes: usize, full: Option<u64>, seen: u64) -> bool {
        struct Call<'a>(&'a Handlers);
        impl Drop for Call<'_> {
            fn drop(&mut self) {
                IS_IN_HANDLER.with(|it| it.set(false));
                self.0.callers.fetch_sub(1, SeqCst);
            }
        }
        if self.successes() != seen {
            return true;
        }
        if IS_IN_HANDLER.with(|it| it.replace(true)) {
            return false;
        }
        self.callers.fetch_add(1, SeqCst);
        let (call, all) = (Call(self), self.all.lock().clone());
        let useful = all.iter().filter(|(_, pool)| pool.zip(full).is_none_or(|(a, b)| a == b));
        if useful.filter_map(|(handler, _)| handler.upgrade()).any(|handler| handler(bytes)) {
            self.successes.fetch_add(1, SeqCst);
        }
        drop(call);
        // Another thread may have taken the last of a cache, and be about to drop it.
        let is_settled = || Ok(self.successes() != seen || self.callers.load(SeqCst) == 0);
        let _ = poll_until(Some(PATIENCE), is_settled);
        self.successes() != seen
    }

    fn add(&self, function: Arc<Handler>, pool: Option<u64>) -> OutOfMemoryHandler {
        let mut all = self.all.lock();
        all.retain(|(handler, _)| handler.strong_count() > 0);
        all.push((Arc::downgrade(&function), pool));
        OutOfMemoryHandler { _function: function }
    }
}

/// # Pools
impl Device {
    /// Calls `free_some` when an allocation on this device is about to fail, so that a cache of your own
    /// can drop some buffers. It is given the bytes that were asked for, and says whether it dropped any.
    /// If it did, the allocation is tried again, and so on until it says no.
    ///
    /// It runs on the thread that allocates, so it must not take a lock that is held around allocations.
    /// An allocation inside it calls no handler, and during a capture it can only drop buffers.
    ///
    /// It is also called when any pool reaches its limit. If the cache's buffers are all from one pool,
    /// use [`Pool::on_out_of_memory`].
    ///
    /// ```
    /// # use std::sync::Mutex;
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// # let pool = device.create_pool(gpu_runtime::PoolOptions::new())?;
    /// # let stream = device.stream()?.with_pool(&pool)?;
    /// pool.set_limit(Some(1 << 20))?;
    /// let spare = Mutex::new(vec![stream.alloc::<u8>(1 << 20)?]);
    /// let _handler = device.on_out_of_memory(move |_| spare.lock().unwrap().pop().is_some());
    /// stream.alloc::<u8>(1 << 20)?;
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    pub fn on_out_of_memory(
        &self,
        free_some: impl Fn(usize) -> bool + Send + Sync + 'static,
    ) -> OutOfMemoryHandler {
        self.part::<Handlers>().add(Arc::new(free_some), None)
    }
}

impl Pool {
    /// As [`Device::on_out_of_memory`], for a cache of this pool's buffers. It is called when the
    /// device runs out or this pool reaches its limit, but not for another pool's limit.
    pub fn on_out_of_memory(
        &self,
        free_some: impl Fn(usize) -> bool + Send + Sync + 'static,
    ) -> OutOfMemoryHandler {
        self.device.part::<Handlers>().add(Arc::new(free_some), Some(self.state.id))
    }
}

impl fmt::Debug for OutOfMemoryHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutOfMemoryHandler").finish_non_exhaustive()
    }
}
