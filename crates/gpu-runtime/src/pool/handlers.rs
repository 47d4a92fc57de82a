//! Users' own caches, which are asked for memory after ours have been emptied.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Weak};

use crate::device::Device;
use crate::sync::{Mutex, rank};

type Handler = dyn Fn(usize) -> bool + Send + Sync;

/// Keeps a function that [`Device::on_out_of_memory`] was given in force, until it is dropped.
#[must_use = "dropping it removes the handler"]
pub struct OutOfMemoryHandler {
    _function: Arc<Handler>,
}

/// A device's handlers. They may hold its buffers, so it holds them weakly.
#[derive(Default)]
pub(crate) struct Handlers(Mutex<rank::Leaf, Vec<Weak<Handler>>>);

crate::sync::thread_local! {
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

impl Handlers {
    /// Asks each, oldest first, until one says that it has freed something.
    pub(super) fn free_some(&self, bytes: usize) -> bool {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                IS_IN_HANDLER.with(|it| it.set(false));
            }
        }
        if IS_IN_HANDLER.with(|it| it.replace(true)) {
            return false;
        }
        let (_leave, handlers) = (Leave, self.0.lock().clone());
        handlers.iter().filter_map(Weak::upgrade).any(|handler| handler(bytes))
    }
}

/// # Pools
impl Device {
    /// Calls `free_some` when an allocation on this device is about to fail, so that a cache of your own
    /// can drop some buffers. It is given the bytes that were asked for, and says whether it dropped any.
    /// If it did, the allocation is tried again, and so on until it says no.
    ///
    /// It runs on the thread that allocates, so it must not take a lock that is held around allocations.
    /// An allocation inside it calls no handler.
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
        let function: Arc<Handler> = Arc::new(free_some);
        let mut handlers = self.part::<Handlers>().0.lock();
        handlers.retain(|handler| handler.strong_count() > 0);
        handlers.push(Arc::downgrade(&function));
        OutOfMemoryHandler { _function: function }
    }
}

impl fmt::Debug for OutOfMemoryHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutOfMemoryHandler").finish_non_exhaustive()
    }
}
