use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::rank::{self, Held, Rank};
use super::{PlainGuard, PlainMutex, SpinMutex};

/// A mutex of the rank `R`.
pub(crate) struct Mutex<R, T>(PlainMutex<T>, PhantomData<R>);

/// A lock that is held. Its rank counts as held for as long.
pub(crate) struct Guard<'a, T> {
    pub(crate) plain: PlainGuard<'a, T>,
    _held: Held,
}

impl<R: Rank, T> Mutex<R, T> {
    pub(crate) fn new(value: T) -> Self {
        Self(PlainMutex::new(value), PhantomData)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        Guard { _held: Held::in_order::<R>(), plain: self.0.lock() }
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        Some(Guard { plain: self.0.try_lock()?, _held: Held::out_of_order::<R>() })
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

impl<R: Rank, T: Default> Default for Mutex<R, T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.plain
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.plain
    }
}

/// A [leaf](rank::Leaf) that is held for nanoseconds and seldom wanted by two threads. Unlocking is
/// a plain store, which halves its cost.
#[derive(Default)]
pub(crate) struct BriefMutex<T>(SpinMutex<T>);

impl<T> BriefMutex<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn lock(&self) -> impl DerefMut<Target = T> {
        struct Locked<G> {
            plain: G,
            _held: Held,
        }
        impl<G: Deref> Deref for Locked<G> {
            type Target = G::Target;

            #[inline]
            fn deref(&self) -> &G::Target {
                &self.plain
            }
        }
        impl<G: DerefMut> DerefMut for Locked<G> {
            #[inline]
            fn deref_mut(&mut self) -> &mut G::Target {
                &mut self.plain
            }
        }
        Locked { _held: Held::in_order::<rank::Leaf>(), plain: self.0.lock() }
    }
}
