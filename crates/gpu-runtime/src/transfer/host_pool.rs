use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpu_core::{DevicePtr, Error, ErrorKind, Memory, Result};
use parking_lot::Mutex;

use crate::Stream;
use crate::context::Context;
use crate::order::{Cost, Stamps};
use crate::pool::SizeClass;
use crate::process::{self, Raw};

/// Pinning costs about the same for any small size, so small blocks are cut from slabs.
const SLAB_BYTES: usize = 128 << 10;
const SMALL_LOAN: usize = 64 << 10;

/// A piece of pinned memory.
pub(crate) struct HostBlock {
    pub(super) address: DevicePtr,
    pub(super) host: DevicePtr,
    bytes: usize,
    _memory: Arc<Raw<Box<dyn Memory>>>,
}

/// Pinned memory that no buffer owns, kept because pinning is slower than copying.
pub(crate) struct HostPool {
    context: Arc<Context>,
    limit: AtomicUsize,
    /// What [`Loan`]s hold, which counts against the limit as the shelves do.
    lent: Arc<AtomicUsize>,
    shelves: Mutex<Shelves>,
}

/// A share of the limit, for a block that waits for its download to be claimed.
pub(super) struct Loan {
    lent: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lent.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Default)]
struct Shelves {
    /// By size, oldest first, each with the work that may still use it.
    blocks: BTreeMap<usize, VecDeque<(HostBlock, Stamps)>>,
    bytes: usize,
}

impl Shelves {
    fn remove(&mut self, bytes: usize, at: usize) -> Option<(HostBlock, Stamps)> {
        self.blocks.get_mut(&bytes)?.remove(at).inspect(|_| self.bytes -= bytes)
    }
}

impl HostPool {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            limit: 0.into(),
            lent: Arc::default(),
            shelves: Mutex::default(),
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
        self.shrink(&mut self.shelves.lock(), 0);
    }

    /// A loan of `bytes`, if it is at most a quarter of the limit and all loans are at most half.
    /// Small ones get a further quarter, so that large ones cannot crowd them out.
    pub(super) fn lend(&self, bytes: usize) -> Option<Loan> {
        let limit = self.limit();
        let bytes = (bytes <= limit / 4).then(|| SizeClass::of(bytes).bytes)?;
        let most = if bytes <= SMALL_LOAN { limit / 4 * 3 } else { limit / 2 };
        let add = |lent| Some(lent + bytes).filter(|&total| total <= most);
        self.lent.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Loan { lent: self.lent.clone(), bytes })
    }

    /// An idle block of at least `bytes`. See [`Device::pinned_allocation`](crate::Device).
    pub(super) fn take(&self, bytes: usize, staging: Option<&Stream>) -> Result<HostBlock> {
        let limit = self.limit();
        if bytes > limit {
            return self.allocate(bytes);
        }
        let bytes = SizeClass::of(bytes).bytes;
        let mut shelves = self.shelves.lock();
        let chosen = shelves.blocks.get(&bytes).and_then(|shelf| {
            // The newest idle block is the likeliest to be in the processor's cache.
            let idle = shelf.iter().rposition(|(_, work)| work.have_passed());
            let idle =
                idle.or_else(|| shelf.iter().take(2).position(|(_, work)| work.are_reached()));
            let full = (shelf.len() + 1) * bytes > limit / 2;
            let ours = |work: &Stamps| {
                staging.is_some_and(|it| work.iter().all(|stamp| stamp.timeline.id == it.id()))
            };
            idle.or_else(|| full.then(|| shelf.iter().position(|(_, work)| ours(work))).flatten())
        });
        let found = chosen.and_then(|at| shelves.remove(bytes, at));
        drop(shelves);
        let Some((block, work)) = found else {
            staging.map_or(Ok(()), |stream| stream.wait_to_pin(bytes, limit / 2))?;
            return self.allocate(bytes);
        };
        match work.block() {
            Ok(()) => Ok(block),
            Err(error) => {
                self.give(block, work);
                Err(error)
            }
        }
    }

    fn allocate(&self, bytes: usize) -> Result<HostBlock> {
        let count = (SLAB_BYTES / bytes).max(1);
        let memory = Arc::new(Raw::new(self.context.raw.allocate_pinned(bytes * count)?));
        let unmapped = || Error::new(ErrorKind::Driver, "pinned memory came with no host address");
        let host = DevicePtr::from_ptr(memory.host_address().ok_or_else(unmapped)?.as_ptr());
        let piece = |index: usize| HostBlock {
            address: memory.address().offset(index * bytes),
            host: host.offset(index * bytes),
            bytes,
            _memory: memory.clone(),
        };
        (1..count).for_each(|index| self.give(piece(index), Stamps::default()));
        Ok(piece(0))
    }

    /// Takes back a block that `work` may still use.
    pub(crate) fn give(&self, block: HostBlock, work: Stamps) {
        let bytes = block.bytes;
        if bytes > self.limit() {
            return self.context.retire(work, Cost::Stalls(bytes), block);
        }
        let mut shelves = self.shelves.lock();
        shelves.bytes += bytes;
        shelves.blocks.entry(bytes).or_default().push_back((block, work));
        self.shrink(&mut shelves, bytes);
    }

    /// Gives back blocks, the largest first and those of size `wanted` last, to meet the limit.
    fn shrink(&self, shelves: &mut Shelves, wanted: usize) {
        while shelves.bytes + self.lent.load(Relaxed) > self.limit() {
            let other = shelves
                .blocks
                .iter()
                .rev()
                .find(|(bytes, shelf)| **bytes != wanted && !shelf.is_empty());
            let bytes = other.map_or(wanted, |(&bytes, _)| bytes);
            let Some((block, work)) = shelves.remove(bytes, 0) else { break };
            self.context.retire(work, Cost::Stalls(bytes), block);
        }
    }
}

impl Drop for HostPool {
    fn drop(&mut self) {
        if !process::stopped() {
            self.set_limit(0);
        }
    }
}
