use std::sync::{Arc, Weak};

use gpu_core::{Capability, MemPool, Result, Sharing};

use super::handle::Kind;
use super::plain::PlainPool;
use super::recovery::{ran_out, settle};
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

    /// Gives back all that is unused in `asker` and in our pools. The driver's are others' too.
    pub(super) fn release_all(&self, asker: &PoolState) -> Result<()> {
        let (ours, of_driver) = (self.ours(), self.of_driver.lock().clone());
        ours.iter().chain(&of_driver).for_each(|pool| pool.shrink_caches(0));
        let has_drained = settle(&asker.context, &asker.gates)?;
        ours.iter().map(|pool| &**pool).chain([asker]).try_for_each(|pool| pool.raw.trim(0))?;
        // Behind work that does not end, a release that stalls the device would not end either.
        if has_drained {
            asker.context.sweep();
            asker.context.reclaim();
        }
        Ok(())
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
            let state = match known.iter().find(|state| state.raw.raw() == raw.raw()) {
                Some(state) => state.clone(),
                None => PoolState::new(self, raw, Sharing::Private)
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
            let (raw, sharing): (Box<dyn MemPool>, _) = match options.0 {
                Kind::Exportable => {
                    context.require(Capability::PoolExport)?;
                    (create(Sharing::Exportable)?, Sharing::Exportable)
                }
                Kind::Best if context.has(Capability::MemoryPools) => {
                    (create(Sharing::Private)?, Sharing::Private)
                }
                Kind::Best | Kind::Plain => (Box::new(PlainPool::new(context)), Sharing::Private),
            };
            let state = PoolState::new(self, raw, sharing)?;
            self.part::<Pools>().add(&state);
            Ok(Pool { state, device: self.clone() })
        })
    }
}
