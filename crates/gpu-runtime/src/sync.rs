//! The locks and atomics of the ordering and cache logic, which a model checker can replace.
//!
//! Lock order, outermost first: a device's `aliases`, a timeline's `head`, an allocation's
//! `visits`, a timeline's `marks`. A cache's `shelves` are taken alone or under its pool's list.

#[cfg(not(all(test, shuttle)))]
pub(crate) use {
    parking_lot::{Mutex, RwLock},
    std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64},
};
#[cfg(all(test, shuttle))]
pub(crate) use {
    shuttle::sync::atomic::{AtomicBool, AtomicU8, AtomicU64},
    shuttle_parking_lot::{Mutex, RwLock},
};
