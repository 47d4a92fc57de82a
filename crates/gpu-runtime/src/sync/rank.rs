//! The order in which locks are taken, outermost first.
//!
//! A thread may wait for a lock only if it comes later in this list than every lock that the thread
//! holds. Trying a lock without waiting is allowed in any order.

use std::cell::Cell;

/// A place in the order.
pub(crate) trait Rank {
    const PLACE: u32;
}

macro_rules! ranks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        enum Place { $($name),* }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        $(
            $(#[$doc])*
            pub(crate) enum $name {}

            impl Rank for $name {
                const PLACE: u32 = Place::$name as u32;
            }
        )*
    };
}

ranks! {
    /// The driver's graph. It is held while a replay is enqueued.
    Built,
    /// The locks that keep a graph's growable buffers from shrinking, taken together by address.
    Shrinking,
    /// A growable buffer's mappings. It is held while one is mapped.
    Mappings,
    /// The chunk that a stream's large downloads share. It is held while one is enqueued.
    SharedChunk,
    /// How much has been pinned for a stream. It is held while the stream catches up.
    Growth,
    /// A device's primary pool. It is held while the pool is made.
    PrimaryPool,
    /// Held while releases that stall the device are running.
    Reclaiming,
    /// Held while other releases are running.
    Sweeping,
    /// A module's symbols, or a device's imports. It is held while the driver finds one.
    Directory,
    /// The locks that stand in for borrows of aliased memory, taken together by address.
    Borrows,
    /// Keeps synchronisation away from a stream while the driver records foreign work on it.
    ForeignCapture,
    /// A stream's gate. Only one is ever waited for at a time.
    Gate,
    /// Held while a stream's batches are given to the driver.
    Sender,
    /// A device's recordings of libraries' calls. It is held while one is made.
    Recordings,
    /// The devices that have been opened by name. It is held while one opens.
    OpenDevices,
    /// A pool's blocks, or the idle pinned blocks. It is held while the driver is asked about them.
    Blocks,
    /// An allocation's visits.
    Visits,
    /// Any lock under which no other is taken.
    Leaf,
}

super::thread_local! {
    /// One bit for each rank that this thread holds.
    static HELD: Cell<u32> = const { Cell::new(0) };
}

/// Counts a rank as held by this thread until it is dropped. A release build does nothing.
pub(crate) struct Held(#[cfg(debug_assertions)] u32);

impl Held {
    /// Call before waiting for a lock of the rank `R`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn in_order<R: Rank>() -> Self {
        if cfg!(debug_assertions)
            && let Some(last) = HELD.with(Cell::get).checked_ilog2()
        {
            let (wanted, held) = (NAMES[R::PLACE as usize], NAMES[last as usize]);
            assert!(
                last < R::PLACE,
                "a bug in gpu-runtime: the lock {wanted} is taken under {held}"
            );
        }
        Self::out_of_order::<R>()
    }

    /// Call for a lock that was had without waiting.
    #[inline(always)]
    pub(super) fn out_of_order<R: Rank>() -> Self {
        Self(
            #[cfg(debug_assertions)]
            HELD.with(|held| (1 << R::PLACE) & !held.replace(held.get() | 1 << R::PLACE)),
        )
    }
}

/// Call before anything that may run a user's code, which could then want any lock.
#[track_caller]
pub(crate) fn assert_none_held(what: &str) {
    if cfg!(debug_assertions)
        && let Some(last) = HELD.with(Cell::get).checked_ilog2()
    {
        panic!("a bug in gpu-runtime: {what} under the lock {}", NAMES[last as usize]);
    }
}

#[cfg(debug_assertions)]
impl Drop for Held {
    fn drop(&mut self) {
        HELD.with(|held| held.set(held.get() & !self.0));
    }
}

#[cfg(all(test, debug_assertions, not(shuttle)))]
mod tests {
    use super::*;
    use crate::sync::Mutex;

    #[test]
    #[should_panic = "the lock Gate is taken under Visits"]
    fn waiting_out_of_order_panics_though_no_other_thread_holds_the_lock() {
        let (gate, visits) = (Mutex::<Gate, ()>::default(), Mutex::<Visits, ()>::default());
        drop((gate.lock(), visits.lock()));
        let _visits = visits.lock();
        assert!(gate.try_lock().is_some());
        let _gate = gate.lock();
    }
}
