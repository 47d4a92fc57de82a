//! The locks and atomics of the ordering and cache logic, which a model checker can replace.
//!
//! Lock order, outermost first: a stream's `staging`, aliased allocations' `turn`s by address, a
//! timeline's `recording`, its `head`, an allocation's `visits`, a timeline's `marks`.
//!
//! The registry of open devices, a device's primary pool and the janitor's `sweeping` are taken
//! before any of those. A cache's `shelves` and the janitor's and the monitor's `state` are last.

#[cfg(not(all(test, shuttle)))]
pub(crate) use {
    parking_lot::{Mutex, RwLock},
    std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64},
};
#[cfg(all(test, shuttle))]
pub(crate) use {
    shuttle::sync::atomic::{AtomicBool, AtomicU8, AtomicU64},
    shuttle_parking_lot::{Mutex, Mutex as BriefMutex, RwLock},
};

/// For a lock that is held for nanoseconds and seldom wanted by two. Unlocking is a plain store,
/// which halves its cost.
#[cfg(not(all(test, shuttle)))]
pub(crate) type BriefMutex<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
