//! A graph's hold on an allocation, and what lets a growable buffer shrink under one.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpu_core::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::{Access, Allocation};
use crate::process;
use crate::progress::unique_id;
use crate::sync::rank::{self, Held};
use crate::sync::{Mutex, ReadGuard, RwLock};

/// What graphs need to know of memory whose owner can give some of it back.
#[derive(Default)]
pub(crate) struct Resizable {
    /// How long its buffer is.
    bytes: AtomicUsize,
    /// When it last shrank, as a [`unique_id`]. It is read for as long as a replay is being enqueued.
    shrunk: RwLock<u64>,
    /// How many of the allocation's references are [`Hold`]s. Both counts change under this lock.
    holds: Mutex<rank::Leaf, usize>,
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
        if Arc::strong_count(allocation) > 1 + *holds {
            let message = "the buffer is shared with another handle or another process";
            return Err(Error::new(ErrorKind::InvalidOperation, message));
        }
        drop(holds);
        let before = {
            let (_held, mut shrunk) = (Held::in_order::<rank::Shrinking>(), this.shrunk.write());
            *shrunk = unique_id();
            this.bytes.swap(bytes, Release)
        };
        wait().inspect_err(|_| this.grow(before))
    }
}

/// Keeps an allocation for a graph, and says how the graph uses it.
pub(crate) struct Hold {
    allocation: ManuallyDrop<Arc<Allocation>>,
    write: bool,
    /// For a growable buffer, also the most bytes that it had when a step used it.
    resizable: Option<(Arc<Resizable>, usize)>,
}

impl Hold {
    pub(crate) fn new(allocation: &Arc<Allocation>) -> Self {
        let resizable = Resizable::of(allocation);
        let mut holds = resizable.map(|it| it.holds.lock());
        holds.iter_mut().for_each(|holds| **holds += 1);
        let (allocation, resizable) = (allocation.clone(), resizable.map(|it| (it.clone(), 0)));
        Self { allocation: ManuallyDrop::new(allocation), write: false, resizable }
    }

    /// Notes that a step reads it, or `write`s it. Its buffer is borrowed meanwhile.
    pub(crate) fn note_use(&mut self, write: bool) {
        self.allocation.usage.add_alias(write);
        self.write |= write;
        if let Some((resizable, needed)) = &mut self.resizable {
            *needed = resizable.bytes.load(Acquire).max(*needed);
        }
    }

    /// What a replay does to it.
    #[inline]
    pub(crate) fn access(&self) -> Access<'_> {
        Access { allocation: &self.allocation, write: self.write }
    }

    pub(crate) fn is_growable(&self) -> bool {
        self.resizable.is_some()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // SAFETY: taken once, here.
        let allocation = unsafe { ManuallyDrop::take(&mut self.allocation) };
        match &self.resizable {
            Some((resizable, _)) if !process::stopped() => {
                let mut holds = resizable.holds.lock();
                *holds -= 1;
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
    /// `holds` are in the order of their allocations' addresses.
    pub(crate) fn new(holds: impl Iterator<Item = &'a Hold>) -> Result<Self> {
        let mut this = Self { shrunk: SmallVec::new(), _held: Held::in_order::<rank::Shrinking>() };
        for hold in holds {
            let Some((resizable, needed)) = &hold.resizable else { continue };
            this.shrunk.push(resizable.shrunk.read());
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
