//! The locks, atomics and clock that the runtime is built on.
//!
//! They differ from the ordinary ones in two ways. Each lock has a [`rank`], and a debug build
//! panics when a thread takes locks out of that order, so a possible deadlock shows on any run and
//! not only on an unlucky one. And under `cargo xtask model-check` all of them are replaced by
//! shuttle's, which lets it choose how threads interleave.

mod lock;
#[cfg(all(test, shuttle))]
mod model;
pub(crate) mod rank;

pub(crate) use lock::{BriefMutex, Guard, Mutex};
#[cfg(all(test, shuttle))]
pub(crate) use model::*;
#[cfg(not(all(test, shuttle)))]
pub(crate) use real::*;

#[cfg(not(all(test, shuttle)))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
    pub(crate) use std::thread::yield_now;
    pub(crate) use std::thread_local;
    pub(crate) use std::time::Instant;

    pub(crate) use parking_lot::{Condvar, RwLock, RwLockReadGuard as ReadGuard};
    pub(super) use parking_lot::{Mutex as PlainMutex, MutexGuard as PlainGuard};

    pub(super) type SpinMutex<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
}
