//! The memory behind a slice, and the way back to it from a bare address.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use gpu_runtime::{Buffer, Error, Pod, Result, View, ViewMut};
use parking_lot::RwLock;

use crate::error::invalid;

/// The memory whose address has been given out, by where it starts, with where it ends. All devices
/// share one address space.
static KNOWN: RwLock<BTreeMap<u64, (u64, Weak<Memory>)>> = RwLock::new(BTreeMap::new());

#[derive(Debug)]
pub(crate) struct Memory {
    /// The error is for a slice whose making failed in a call that cannot say so.
    buffer: Result<Buffer<u8>>,
    is_known: AtomicBool,
    /// How many references [`leak`](Self::leak) has forgotten.
    leaks: AtomicUsize,
    /// Why it was never written, where the call that failed had no way to say so.
    failure: OnceLock<Error>,
}

impl Memory {
    pub(crate) fn new(buffer: Buffer<u8>) -> Arc<Self> {
        Self::of(Ok(buffer))
    }

    pub(crate) fn failed(cause: Error) -> Arc<Self> {
        Self::of(Err(cause))
    }

    fn of(buffer: Result<Buffer<u8>>) -> Arc<Self> {
        Arc::new(Self { buffer, is_known: false.into(), leaks: 0.into(), failure: OnceLock::new() })
    }

    pub(crate) fn len(&self) -> usize {
        self.buffer.as_ref().map_or(0, Buffer::len)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.buffer.as_ref().is_ok_and(Buffer::is_empty)
    }

    fn start(&self) -> u64 {
        self.buffer.as_ref().map_or(0, |buffer| buffer.address().0)
    }

    /// Gives out its address, by which [`Span::at`] finds it from now on. Empty memory's is null.
    pub(crate) fn publish(self: &Arc<Self>) -> u64 {
        if self.len() == 0 {
            return 0;
        }
        let start = self.start();
        if !self.is_known.load(Acquire) {
            KNOWN.write().insert(start, (start + self.len() as u64, Arc::downgrade(self)));
            self.is_known.store(true, Release);
        }
        start
    }

    /// Keeps it until [`reclaim`](Self::reclaim).
    pub(crate) fn leak(self: Arc<Self>) {
        if self.publish() != 0 {
            self.leaks.fetch_add(1, AcqRel);
            std::mem::forget(self);
        }
    }

    /// Undoes one [`leak`](Self::leak), and says whether there was one.
    pub(crate) fn reclaim(self: &Arc<Self>) -> bool {
        let was_leaked = self.leaks.fetch_update(AcqRel, Acquire, |it| it.checked_sub(1)).is_ok();
        if was_leaked {
            // SAFETY: that leak forgot one reference, and `self` is another.
            unsafe { Arc::decrement_strong_count(Arc::as_ptr(self)) };
        }
        was_leaked
    }

    /// Makes every later use give `cause`.
    pub(crate) fn fail(&self, cause: Error) {
        self.failure.get_or_init(|| cause);
    }

    /// `bytes` of it from `offset` on.
    #[inline]
    pub(crate) fn view<T: Pod>(&self, offset: usize, bytes: usize) -> Result<View<'_, T>> {
        match (&self.buffer, self.failure.get()) {
            (Ok(buffer), None) => buffer.slice(offset..offset + bytes)?.reinterpret(),
            (Err(cause), _) | (_, Some(cause)) => Err(cause.clone()),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if *self.is_known.get_mut() {
            let (mut known, start) = (KNOWN.write(), self.start());
            // Two slices may have been made of the same foreign memory.
            if known.get(&start).is_some_and(|(_, it)| std::ptr::eq(it.as_ptr(), self)) {
                known.remove(&start);
            }
        }
    }
}

/// Lets `view` be written. cudarc's rule for that is the caller's `&mut` or its `unsafe` block.
#[inline]
pub(crate) fn writable<T: Pod>(view: View<'_, T>) -> ViewMut<'_, T> {
    // SAFETY: all our memory may be written, and the host borrows none of it. The caller's `&mut`, or
    // its promise for a launch, keeps other threads from the elements that are really written.
    unsafe { view.assume_mut() }
}

/// Some bytes of a [`Memory`], which they keep alive.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) memory: Arc<Memory>,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
}

impl Span {
    /// From `address` to the end of the slice that it lies in.
    #[inline]
    pub(crate) fn at(address: u64) -> Option<Self> {
        let known = KNOWN.read();
        let (start, (end, memory)) = known.range(..=address).next_back()?;
        let bytes = end.checked_sub(address).filter(|&it| it > 0)? as usize;
        Some(Self { memory: memory.upgrade()?, offset: (address - start) as usize, bytes })
    }

    /// [`at`](Self::at), for an operand that messages call `name`.
    pub(crate) fn of(name: &str, address: u64) -> Result<Self> {
        Self::at(address).ok_or_else(|| {
            invalid(format!(
                "{name} is at {address:#x}, which lies in no live `CudaSlice`. Wrap other memory with \
                 `upgrade_device_ptr`"
            ))
        })
    }

    /// Its whole elements.
    #[inline]
    pub(crate) fn view<T: Pod>(&self) -> Result<View<'_, T>> {
        self.memory.view(self.offset, self.bytes - self.bytes % size_of::<T>())
    }
}
