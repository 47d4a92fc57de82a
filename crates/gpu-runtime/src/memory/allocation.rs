use std::any::Any;
use std::sync::Arc;

use gpu_core::{DevicePtr, MemoryKind};

use super::{Attachable, Region, Resizable, Usage};
use crate::device::Device;
use crate::process;
use crate::progress::Cost;

/// A range of memory that is ordered as one thing. Buffers, graphs and exports share it, and when
/// the last lets go its memory goes back, after the work that uses it.
pub(crate) struct Allocation {
    pub(crate) usage: Usage,
    pub(crate) address: DevicePtr,
    pub(crate) bytes: usize,
    pub(crate) kind: MemoryKind,
    /// Absent for memory that is not ours to free, and once it has been freed.
    pub(crate) backing: Option<Box<dyn Backing>>,
    /// Is given each reference that a buffer lets go of, so that the allocation can be used again.
    pub(crate) recycle: Option<fn(Arc<Self>)>,
    /// For graphs' scratch, what stands for its whole arena. Every use of this also reads that.
    pub(crate) arena: Option<Arc<Self>>,
    pub(crate) device: Device,
}

/// Where an allocation's memory came from.
pub(crate) trait Backing: Any + Send + Sync {
    /// Gives the memory back, without blocking, once the work in `allocation.usage` has finished.
    fn release(self: Box<Self>, allocation: &Allocation);

    /// The larger allocation that this memory is cut from.
    fn whole(&self) -> Option<&Arc<Allocation>> {
        None
    }

    /// How the buffer that has `region` of this memory is cut in two.
    fn split(&self, _region: Region<'_>) -> Split {
        Split::Pieces
    }

    /// The memory, if it must be attached to a stream before that uses it.
    fn attachable(&self) -> Option<&Attachable> {
        None
    }

    /// Whether work that is declared to read it may write it.
    fn is_unordered(&self) -> bool {
        false
    }

    /// How much of the memory is there, if its owner can give some back.
    fn resizable(&self) -> Option<&Arc<Resizable>> {
        None
    }
}

/// What a split buffer's halves are.
pub(crate) enum Split {
    /// [`Piece`]s of its allocation, which nothing else may hold.
    Pieces,
    /// Pieces of this allocation, which has exactly the buffer's bytes.
    Instead(Arc<Allocation>),
    /// Buffers of the same allocation, which is aliased, and so are ordered as one.
    Aliases,
}

/// Memory that lasts as long as a value does, and the cost of dropping that value.
pub(crate) struct Owner<T>(pub(crate) T, pub(crate) Cost);

impl<T: Send + Sync + 'static> Backing for Owner<T> {
    fn release(self: Box<Self>, allocation: &Allocation) {
        allocation.retire(self.1, self);
    }
}

/// A piece of another allocation, which is not used directly while it has pieces.
pub(crate) struct Piece(pub(crate) Arc<Allocation>);

impl Backing for Piece {
    fn release(self: Box<Self>, allocation: &Allocation) {
        self.0.usage.absorb(&allocation.usage);
        Allocation::release(self.0);
    }

    fn whole(&self) -> Option<&Arc<Allocation>> {
        Some(&self.0)
    }
}

/// One operation's use of an allocation.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) write: bool,
}

impl<'a> Access<'a> {
    #[inline]
    pub(crate) fn usage(&self) -> &'a Usage {
        &self.allocation.usage
    }

    /// Whether it must be ordered after other streams' reads too.
    pub(crate) fn excludes_readers(&self) -> bool {
        self.write || self.allocation.attachable().is_some_and(Attachable::is_exclusive)
    }
}

impl Allocation {
    /// Memory that any stream may use at once, and that nothing frees.
    pub(crate) fn new(device: &Device, kind: MemoryKind, address: DevicePtr, bytes: usize) -> Self {
        let (usage, device) = (Usage::unused(), device.clone());
        Self { usage, address, bytes, kind, backing: None, recycle: None, arena: None, device }
    }

    pub(crate) fn backed_by(mut self, backing: impl Backing) -> Arc<Self> {
        self.backing = Some(Box::new(backing));
        Arc::new(self)
    }

    /// `bytes` of this allocation from `offset` on, with the same history and its own future.
    pub(crate) fn part(&self, offset: usize, bytes: usize) -> Self {
        let mut part = Self::new(&self.device, self.kind, self.address.offset(offset), bytes);
        part.usage = self.usage.fork();
        if let Some(arena) = &self.arena {
            part.place_in(arena);
        }
        part
    }

    /// Makes it scratch, which a replay of any graph of `arena` may overwrite.
    pub(crate) fn place_in(&mut self, arena: &Arc<Self>) {
        self.usage.add_alias(true);
        self.arena = Some(arena.clone());
    }

    /// Its backing, if that is a `B`.
    #[inline]
    pub(crate) fn backing<B: Backing>(&self) -> Option<&B> {
        (self.backing.as_deref()? as &dyn Any).downcast_ref()
    }

    /// The allocation that the backend made.
    pub(crate) fn root(&self) -> &Self {
        self.backing.as_ref().and_then(|it| it.whole()).map_or(self, |whole| whole.root())
    }

    /// Where the host finds it, if the host may borrow it.
    pub(crate) fn host(&self) -> Option<DevicePtr> {
        self.kind.host_address(self.address)
    }

    pub(crate) fn attachable(&self) -> Option<&Attachable> {
        self.backing.as_ref().filter(|_| self.kind == MemoryKind::Managed)?.attachable()
    }

    /// Drops `object` once all work on this allocation has finished.
    pub(crate) fn retire(&self, cost: Cost, object: impl Send + 'static) {
        self.device.context().retire(self.usage.pending(true), cost, object);
    }

    /// Lets go of a reference in a way that allows the memory to be recycled.
    #[inline]
    pub(crate) fn release(this: Arc<Self>) {
        if process::stopped() {
            std::mem::forget(this);
        } else if let Some(recycle) = this.recycle {
            recycle(this);
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self.backing.take() {
            Some(backing) if !process::stopped() => backing.release(self),
            unreleased => std::mem::forget(unreleased),
        }
    }
}
