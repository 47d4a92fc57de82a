//! Stand-ins that the model checker controls. It has no clock, so time passes at its whim.

use std::time::Duration;

use shuttle::rand::Rng;
pub(crate) use shuttle::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
pub(crate) use shuttle::thread::yield_now;
pub(crate) use shuttle::thread_local;
pub(super) use shuttle_parking_lot::{
    Mutex as PlainMutex, Mutex as SpinMutex, MutexGuard as PlainGuard,
};
pub(crate) use shuttle_parking_lot::{RwLock, RwLockReadGuard as ReadGuard};

/// Every wait times out as soon as other threads have had a chance to run.
#[derive(Default)]
pub(crate) struct Condvar;

impl Condvar {
    pub(crate) fn notify_one(&self) {}

    pub(crate) fn wait_for<T>(&self, guard: &mut PlainGuard<'_, T>, _: Duration) {
        PlainGuard::unlocked(guard, yield_now);
    }
}

/// Between two instants lies either no time at all or a long one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Instant;

impl Instant {
    pub(crate) fn now() -> Self {
        Self
    }

    pub(crate) fn duration_since(self, _: Self) -> Duration {
        Duration::from_secs(if shuttle::rand::thread_rng().gen_bool(0.1) { 3600 } else { 0 })
    }

    pub(crate) fn elapsed(self) -> Duration {
        self.duration_since(self)
    }
}
