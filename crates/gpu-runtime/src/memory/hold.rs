//! A graph's hold on an allocation, and what lets a growable buffer shrink under one.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpu_core::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::{Access, Allocation};
use crate::process;
use crate::progress::{Stamps, unique_id};
use crate::sync::rank::{self, Held};
use crate::sync::{Mutex, ReadGuard, RwLock};

/// What graphs need to know of memory whose owner can give some of it back.
#[derive(Default)]
pub(crate) struct Resizable {
    /// How long its buffer is.
    bytes: AtomicUsize,
    /// When it last shrank, as a [`unique_id`]. It is read for as long as a replay is being enqueued.
    shrunk: RwLock<u64>,
    /// These counts and the allocation's own change together, under this lock.
    holds: Mutex<rank::Leaf, Holds>,
}

/// How many of an allocation's references are [`Hold`]s.
#[derive(Default)]
struct Holds {
    all: usize,
    /// Those whose work does not show in its stamps.
    unordered: usize,
}

impl Resizable {
    fn of(allocation: &Allocation) -> Option<&Arc<Self>> {
        allocation.backing.as_ref()?.resizable()
    }

    /// Notes that its first `bytes` are there.
    pub(crate) fn grow(&self, bytes: usize) {
        self.bytes.store(bytes, Release);
    }

    /// Stops replays that need more than `bytes` of a buffer's `allocation`, and has `wait` wait for
    /// the work so far. The rest may then be unmapped. After an error nothing has changed.
    pub(crate) fn shrink(
        allocation: &Arc<Allocation>,
        bytes: usize,
        wait: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(this) = Self::of(allocation) else { return wait() };
        let holds = this.holds.lock();
        let is_unordered = holds.unordered > 0;
        if Arc::strong_count(allocation) > 1 + holds.all {
            let message = "the buffer is shared with another handle or another process";
            return Err(Error::new(ErrorKind::InvalidOperation, message));
        }
        drop(holds);
        let before = {
            let (_held, mut shrunk) = (Held::in_order::<rank::Shrinking>(), this.shrunk.write());
            *shrunk = unique_id();
            this.bytes.swap(bytes, Release)
        };
        let context = allocation.device.context();
        let unseen = if is_unordered { context.all_work() } else { Stamps::default() };
        unseen.block().and_then(|()| wait()).inspect_err(|_| this.grow(before))
    }
}

/// Keeps an allocation for a graph or an [`Unordered`](super::Unordered), and says how a graph uses it.
pub(crate) struct Hold {
    allocation: ManuallyDrop<Arc<Allocation>>,
    write: bool,
    is_unordered: bool,
    /// For a growable buffer, also the most bytes that it had when a step used it.
    resizable: Option<(Arc<Resizable>, usize)>,
}

impl Hold {
    pub(crate) fn new(allocation: &Arc<Allocation>) -> Self {
        Self::counted(allocation, false)
    }

    /// For a second allocation over the same bytes, which has stamps of its own.
    pub(super) fn unordered(allocation: &Arc<Allocation>) -> Self {
        Self::counted(allocation, true)
    }

    fn counted(allocation: &Arc<Allocation>, is_unordered: bool) -> Self {
        let resizable = Resizable::of(allocation);
        let mut holds = resizable.filter(|_| !is_second(allocation)).map(|it| it.holds.lock());
        if let Some(holds) = &mut holds {
            holds.all += 1;
            holds.unordered += usize::from(is_unordered);
        }
        let least = if is_second(allocation) { allocation.bytes } else { 0 };
        let (allocation, resizable) = (allocation.clone(), resizable.map(|it| (it.clone(), least)));
        Self { allocation: ManuallyDrop::new(allocation), write: false, is_unordered, resizable }
    }

    /// Notes that a step reads it, or `write`s it.
    pub(crate) fn note_use(&mut self, write: bool) {
        self.allocation.usage.add_alias(write);
        self.write |= write;
        if let Some((resizable, needed)) = &mut self.resizable {
            *needed = resizable.bytes.load(Acquire).max(*needed);
        }
    }

    pub(crate) fn allocation(&self) -> &Arc<Allocation> {
        &self.allocation
    }

    /// What a replay does to it.
    #[inline]
    pub(crate) fn access(&self) -> Access<'_> {
        Access { allocation: &self.allocation, write: self.write }
    }

    pub(crate) fn resizable(&self) -> Option<&Arc<Resizable>> {
        self.resizable.as_ref().map(|(resizable, _)| resizable)
    }
}

/// Whether it lies over another allocation, which owns the memory.
fn is_second(allocation: &Allocation) -> bool {
    !std::ptr::eq(allocation.root(), allocation)
}

impl Drop for Hold {
    fn drop(&mut self) {
        // SAFETY: taken once, here.
        let allocation = unsafe { ManuallyDrop::take(&mut self.allocation) };
        match &self.resizable {
            Some((resizable, _)) if !process::stopped() && !is_second(&allocation) => {
                let mut holds = resizable.holds.lock();
                holds.all -= 1;
                holds.unordered -= usize::from(self.is_unordered);
                let _dropped_unlocked = (Arc::into_inner(allocation), drop(holds));
            }
            _ => Allocation::release(allocation),
        }
    }
}

/// Keeps some growable buffers as long as a graph needs them to be.
pub(crate) struct StillMapped<'a> {
    shrunk: SmallVec<[ReadGuard<'a, u64>; 4]>,
    _held: Held,
}

impl<'a> StillMapped<'a> {
    /// `holds` are in the order of their [`Resizable`]s' addresses.
    pub(crate) fn new(holds: impl Iterator<Item = &'a Hold>) -> Result<Self> {
        let mut this = Self { shrunk: SmallVec::new(), _held: Held::in_order::<rank::Shrinking>() };
        let mut last = None;
        for hold in holds {
            let Some((resizable, needed)) = &hold.resizable else { continue };
            // Reading a lock twice would deadlock with a writer in between.
            if last.replace(resizable).is_none_or(|last| !Arc::ptr_eq(last, resizable)) {
                this.shrunk.push(resizable.shrunk.read());
            }
            let (bytes, address) = (resizable.bytes.load(Acquire), hold.allocation.address);
            if bytes < *needed {
                let message = format!(
                    "the growable buffer at {address:?} had {needed} bytes when the graph was \
                     captured, and has {bytes} now. Resize it back before a replay"
                );
                return Err(Error::new(ErrorKind::MemoryReleased, message));
            }
        }
        Ok(this)
    }

    /// When any of them last shrank, as a [`unique_id`], or 0.
    pub(crate) fn last_shrunk(&self) -> u64 {
        self.shrunk.iter().map(|shrunk| **shrunk).max().unwrap_or(0)
    }
}
