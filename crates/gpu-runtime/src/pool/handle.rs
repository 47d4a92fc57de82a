use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use gpu_core::{Capability, Error, ErrorKind, MemPool, RawHandle, Result, Sharing};

use super::PoolState;
use super::plain::PlainPool;
use super::state::settle;
use crate::Device;
use crate::context::push_weak;
use crate::sync::Mutex;

/// A reserve of device memory that streams allocate from. Clones are the same pool, and compare
/// equal.
///
/// Freed memory stays in the pool, up to its [release threshold](Self::set_release_threshold).
/// Allocate from a pool other than the primary one through [`Stream::with_pool`](crate::Stream).
///
/// ```
/// # use gpu_runtime::PoolOptions;
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let pool = device.create_pool(PoolOptions::new())?;
/// let stream = device.stream()?.with_pool(&pool)?;
/// drop(stream.alloc::<u8>(1 << 20)?);
/// assert_eq!(pool.stats()?.cached, 1 << 20);
/// pool.trim(0)?;
/// assert_eq!(pool.stats()?.reserved, 0);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool {
    state: Arc<PoolState>,
    device: Device,
}

/// What kind of [`Pool`] to make.
#[derive(Clone, Copy, Debug, Default)]
pub struct PoolOptions(Kind);

#[derive(Clone, Copy, Debug, Default)]
enum Kind {
    #[default]
    Best,
    Plain,
    Exportable,
}

impl PoolOptions {
    /// One of the driver's pools, or a [plain](Self::plain) one on a device that has none.
    pub fn new() -> Self {
        Self::default()
    }

    /// A pool over plain allocations such as `hipMalloc`, for drivers whose own pools misbehave.
    pub fn plain() -> Self {
        Self(Kind::Plain)
    }

    /// A pool that other processes can [import](Pool::export). Streams do not cache its blocks.
    /// Needs [`Capability::PoolExport`].
    pub fn exportable() -> Self {
        Self(Kind::Exportable)
    }
}

/// A pool's memory at one moment, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// In buffers, each rounded up to its block's size.
    pub live: u64,
    /// Freed, and kept by streams for their next allocations.
    pub cached: u64,
    /// Taken from the device: live, cached, and what the backend's pool keeps.
    pub reserved: u64,
    /// The most that `reserved` has been.
    pub peak_reserved: u64,
}

impl Pool {
    pub(crate) fn state(&self) -> &Arc<PoolState> {
        &self.state
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its figures now.
    pub fn stats(&self) -> Result<PoolStats> {
        self.state.context.run("read a pool's statistics", || self.state.stats())
    }

    /// How many bytes it keeps across synchronisations.
    pub fn release_threshold(&self) -> Result<u64> {
        self.state.context.run("read a release threshold", || self.state.release_threshold())
    }

    /// Sets how many bytes it keeps. What is unused and above that goes back to the device at the
    /// next [`Stream::synchronize`](crate::Stream) or [`Device::synchronize`].
    ///
    /// Our pools start at `u64::MAX`, and the driver's default pool at 0.
    pub fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        self.state.context.run("set a release threshold", || {
            self.state.raw.set_release_threshold(bytes)?;
            self.state.release_threshold().map(drop)
        })
    }

    /// The most that may be live and cached together.
    pub fn limit(&self) -> Option<u64> {
        Some(self.state.limit.load(Relaxed)).filter(|&bytes| bytes != u64::MAX)
    }

    /// Sets the most that may be live and cached together. Allocations past it give
    /// [`ErrorKind::OutOfMemory`]; buffers that exist stay. Drivers reserve in larger units, 32 MiB
    /// on CUDA, so `reserved` can exceed it.
    pub fn set_limit(&self, bytes: Option<u64>) -> Result<()> {
        self.state.context.run("set a pool's limit", || {
            let bytes = bytes.unwrap_or(u64::MAX);
            self.state.limit.store(bytes, Relaxed);
            self.state.shrink_caches(bytes);
            Ok(())
        })
    }

    /// Takes memory from the device now, so that `bytes` can later be allocated without asking it.
    /// The release threshold must be high enough to keep them.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let PoolState { context, raw, .. } = &*self.state;
        context.run_now("reserve", || {
            if let Some(limit) = self.limit().filter(|&limit| bytes as u64 > limit) {
                let message = format!("{bytes} bytes exceed the pool's limit of {limit}");
                return Err(Error::new(ErrorKind::OutOfMemory, message));
            }
            if bytes == 0 {
                return Ok(());
            }
            self.state.with_relief(&self.device, bytes, || {
                // SAFETY: the block is freed where it was allocated, unused.
                context.on_service_stream(|stream| unsafe {
                    raw.free(stream, raw.allocate(stream, bytes)?)
                })
            })
        })
    }

    /// Gives unused memory back to the device until about `keep` bytes are reserved.
    ///
    /// It waits up to five seconds for work in flight, whose buffers may be about to come free.
    pub fn trim(&self, keep: u64) -> Result<()> {
        self.state.context.run_now("trim", || self.state.trim(keep))
    }

    /// The vendor's handle, good while this pool lives. A [plain](PoolOptions::plain) pool's only
    /// identifies it.
    pub fn raw(&self) -> RawHandle {
        self.state.raw.raw()
    }
}

impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        self.raw() == other.raw()
    }
}

impl Eq for Pool {}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("raw", &self.raw()).field("device", &self.device).finish()
    }
}

/// A device's pools.
#[derive(Default)]
pub(crate) struct Pools {
    primary: Mutex<Option<Arc<PoolState>>>,
    /// The driver's own, each wrapped once so that its accounts are whole.
    of_driver: Mutex<Vec<Arc<PoolState>>>,
    ours: Mutex<Vec<Weak<PoolState>>>,
}

impl Pools {
    fn ours(&self) -> Vec<Arc<PoolState>> {
        self.ours.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// [`PoolState::at_synchronization`] for every pool of ours.
    pub(crate) fn at_synchronization(
        &self,
        mut synchronize: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        synchronize()?;
        self.ours().iter().try_for_each(|pool| match pool.has_threshold() {
            true => pool.at_synchronization(&mut synchronize),
            false => Ok(()),
        })
    }

    /// Gives back all that is unused in `asker` and in our pools. The driver's are others' too.
    pub(super) fn release_all(&self, asker: &PoolState) -> Result<()> {
        let (ours, of_driver) = (self.ours(), self.of_driver.lock().clone());
        ours.iter().chain(&of_driver).for_each(|pool| pool.shrink_caches(0));
        settle(&asker.context)?;
        ours.iter().map(|pool| &**pool).chain([asker]).try_for_each(|pool| pool.raw.trim(0))
    }
}

/// # Pools
impl Device {
    /// The pool that streams allocate from unless told otherwise. It is made on first use and is
    /// ours alone, so its settings affect no other library.
    pub fn primary_pool(&self) -> Result<Pool> {
        self.context().run("create the primary pool", || {
            let mut primary = self.0.pools.primary.lock();
            let state = match &*primary {
                Some(state) => state.clone(),
                None => primary.insert(self.create_pool(PoolOptions::new())?.state).clone(),
            };
            Ok(Pool { state, device: self.clone() })
        })
    }

    /// The driver's default pool, which other libraries share. Needs [`Capability::MemoryPools`].
    pub fn default_pool(&self) -> Result<Pool> {
        self.pool_of_driver(|raw| raw.default_pool())
    }

    /// The pool that the driver now allocates from when none is named. If another library made it,
    /// that library must keep it. Needs [`Capability::MemoryPools`].
    pub fn current_pool(&self) -> Result<Pool> {
        self.pool_of_driver(|raw| raw.current_pool())
    }

    fn pool_of_driver(
        &self,
        get: fn(&dyn gpu_core::Device) -> Result<Box<dyn MemPool>>,
    ) -> Result<Pool> {
        let context = self.context();
        context.run("get the driver's pool", || {
            context.require(Capability::MemoryPools)?;
            let raw = get(&**context.raw)?;
            let mut known = self.0.pools.of_driver.lock();
            let state = match known.iter().find(|state| state.raw.raw() == raw.raw()) {
                Some(state) => state.clone(),
                None => PoolState::new(context, raw, Sharing::Private)
                    .inspect(|state| known.push(state.clone()))?,
            };
            Ok(Pool { state, device: self.clone() })
        })
    }

    /// Makes a pool, with its own threshold, limit and statistics.
    pub fn create_pool(&self, options: PoolOptions) -> Result<Pool> {
        let context = self.context();
        context.run("create a pool", || {
            let (raw, sharing): (Box<dyn MemPool>, _) = match options.0 {
                Kind::Exportable => {
                    context.require(Capability::PoolExport)?;
                    (context.raw.create_pool(Sharing::Exportable)?, Sharing::Exportable)
                }
                Kind::Best if context.has(Capability::MemoryPools) => {
                    (context.raw.create_pool(Sharing::Private)?, Sharing::Private)
                }
                Kind::Best | Kind::Plain => (Box::new(PlainPool::new(context)), Sharing::Private),
            };
            let state = PoolState::new(context, raw, sharing)?;
            push_weak(&mut self.0.pools.ours.lock(), &state);
            Ok(Pool { state, device: self.clone() })
        })
    }

    /// Calls `allocate`, for `bytes` outside any pool. If it runs out, empties the pools and retries.
    pub(crate) fn with_relief<T>(
        &self,
        bytes: usize,
        mut allocate: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.primary_pool()?.state.with_relief(self, bytes, allocate)
            }
            result => result,
        }
    }
}
