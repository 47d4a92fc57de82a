//! The pools that a synchronisation has to look at.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::pool::Pool;

/// A device's pools that may have memory to give back, because they hold more than their release
/// threshold. Pools list themselves, so a synchronisation costs nothing for all the others.
#[derive(Default)]
pub(crate) struct Surplus {
    /// By each pool's address.
    pools: Mutex<HashMap<usize, Weak<Pool>>>,
    /// Held while releasing, so that no synchronisation returns while another has its pools in hand.
    releasing: Mutex<()>,
}

impl Surplus {
    pub(crate) fn add(&self, pool: &Arc<Pool>) {
        self.pools.lock().insert(Arc::as_ptr(pool).addr(), Arc::downgrade(pool));
    }

    /// Call when a pool is dropped.
    pub(crate) fn remove(&self, pool: &Pool) {
        self.pools.lock().remove(&std::ptr::from_ref(pool).addr());
    }

    /// Has each listed pool give back what is above its threshold.
    pub(crate) fn release(&self) {
        let _releasing = self.releasing.lock();
        let pools = std::mem::take(&mut *self.pools.lock());
        pools.values().filter_map(Weak::upgrade).for_each(|pool| pool.apply_threshold());
    }
}

#[cfg(test)]
mod tests {
    use gpu_core::{Backend, Priority, Sharing};

    use crate::stream::queue_of;

    #[test]
    fn a_synchronisation_visits_only_pools_that_are_over_their_threshold() {
        let device = crate::CpuBackend::new().open(0).unwrap();
        let stream = device.create_stream(Priority::Normal).unwrap();
        let listed = || queue_of(&*stream).unwrap().context().surplus.pools.lock().len();
        let pools = [(); 3].map(|()| device.create_pool(Sharing::Private).unwrap());
        for pool in &pools {
            // SAFETY: nothing uses the block.
            unsafe { pool.free(&*stream, pool.allocate(&*stream, 256).unwrap()) }.unwrap();
        }
        assert_eq!(listed(), 0);
        pools[0].set_release_threshold(0).unwrap();
        assert_eq!(listed(), 1);
        stream.synchronize().unwrap();
        assert_eq!((listed(), pools[0].usage().unwrap().reserved), (0, 0));
    }
}
