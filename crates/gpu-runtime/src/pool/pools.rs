use std::sync::{Arc, Weak};

use gpu_core::{Capability, MemPool, Result, Sharing};

use super::handle::Kind;
use super::recovery::{ran_out, settle};
use super::supply::Supply;
use super::{Pool, PoolOptions, PoolState};
use crate::device::Device;
use crate::gate::Gates;
use crate::sync::{Mutex, rank};

/// A device's pools.
#[derive(Default)]
pub(crate) struct Pools {
    primary: Mutex<rank::PrimaryPool, Option<Arc<PoolState>>>,
    /// The driver's own, each wrapped once so that its accounts are whole.
    of_driver: Mutex<rank::Directory, Vec<Arc<PoolState>>>,
    ours: Mutex<rank::Leaf, Vec<Weak<PoolState>>>,
}

impl Pools {
    fn ours(&self) -> Vec<Arc<PoolState>> {
        self.ours.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn add(&self, pool: &Arc<PoolState>) {
        let mut ours = self.ours.lock();
        if ours.len() == ours.capacity() {
            ours.retain(|pool| pool.strong_count() > 0);
            let room = ours.len();
            ours.reserve(room);
        }
        ours.push(Arc::downgrade(pool));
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

    /// Ours and the driver's.
    pub(super) fn all(&self) -> Vec<Arc<PoolState>> {
        let mut all = self.ours();
        all.extend(self.of_driver.lock().iter().cloned());
        all
    }

    /// Gives back all that is unused in `asker` and in our pools. The driver's are others' too. Says
    /// whether the work in flight finished in time.
    pub(super) fn release_all(&self, asker: &PoolState) -> Result<bool> {
        self.all().iter().for_each(|pool| pool.shrink_caches(0));
        let has_drained = settle(&asker.context, &asker.gates)?;
        let ours = self.ours();
        ours.iter().map(|pool| &**pool).chain([asker]).try_for_each(|pool| pool.release_idle(0))?;
        // Behind work that does not end, a release that stalls the device would not end either.
        if has_drained {
            asker.context.sweep();
            asker.context.reclaim();
        }
        Ok(has_drained)
    }
}

/// # Pools
impl Device {
    /// The pool that streams allocate from unless told otherwise. It is made on first use and is
    /// ours alone, so its settings affect no other library.
    pub fn primary_pool(&self) -> Result<Pool> {
        self.context().run("create the primary pool", || {
            let mut primary = self.part::<Pools>().primary.lock();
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
            let mut known = self.part::<Pools>().of_driver.lock();
            let state = match known
                .iter()
                .find(|state| state.raw().is_some_and(|it| it.raw() == raw.raw()))
            {
                Some(state) => state.clone(),
                None => PoolState::of_backend(self, raw, Sharing::Private)
                    .map(Arc::new)
                    .inspect(|state| known.push(state.clone()))?,
            };
            Ok(Pool { state, device: self.clone() })
        })
    }

    /// Makes a pool, with its own threshold, limit and statistics.
    pub fn create_pool(&self, options: PoolOptions) -> Result<Pool> {
        let context = self.context();
        context.run("create a pool", || {
            let create = |sharing| match context.raw.create_pool(sharing) {
                // A driver reserves addresses for each pool, and has them for about 800 of them.
                // Dropped pools keep theirs until their last frees have run.
                result if ran_out(&result) => {
                    settle(context, self.part::<Arc<Gates>>())?;
                    context.raw.create_pool(sharing)
                }
                result => result,
            };
            let has_pools = context.has(Capability::MemoryPools);
            let of_backend = |sharing| PoolState::of_backend(self, create(sharing)?, sharing);
            let state = Arc::new(match options.0 {
                Kind::Exportable => {
                    context.require(Capability::PoolExport)?;
                    of_backend(Sharing::Exportable)?
                }
                Kind::Plain => PoolState::of_heap(self, Supply::plain(), false),
                // Without virtual memory, the backend's own pool may still move pages where we cannot.
                Kind::Best if has_pools && !context.has(Capability::VirtualMemory) => {
                    of_backend(Sharing::Private)?
                }
                Kind::Best => {
                    let supply = Supply::mapped(context).unwrap_or_else(Supply::plain);
                    PoolState::of_heap(self, supply, has_pools)
                }
            });
            self.part::<Pools>().add(&state);
            Ok(Pool { state, device: self.clone() })
        })
    }
}
