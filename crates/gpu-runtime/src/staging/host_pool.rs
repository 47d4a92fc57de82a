use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpu_core::{DevicePtr, Error, ErrorKind, Memory, Result};

use super::{Engine, Ration};
use crate::memory::{Allocation, Backing};
use crate::pool::SizeClass;
use crate::process::{self, Raw};
use crate::progress::{Context, Cost, Stamps};
use crate::sync::{Mutex, rank};

/// Pinning costs about the same for any small size, so small blocks are cut from slabs.
const SLAB_BYTES: usize = 128 << 10;
const SMALL_LOAN: usize = 64 << 10;

/// A piece of pinned memory.
pub(super) struct HostBlock {
    pub(super) address: DevicePtr,
    pub(super) host: DevicePtr,
    bytes: usize,
    _memory: Arc<Raw<Box<dyn Memory>>>,
}

impl Backing for HostBlock {
    fn release(self: Box<Self>, allocation: &Allocation) {
        allocation.device.part::<Engine>().pinned.give(*self, allocation.usage.pending(true));
    }
}

/// Pinned memory that no buffer owns, kept because pinning is slower than copying.
pub(super) struct HostPool {
    context: Arc<Context>,
    limit: AtomicUsize,
    /// What [`Loan`]s hold, which counts against the limit as the stock does.
    lent: Arc<AtomicUsize>,
    stock: Mutex<rank::Blocks, Stock>,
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
struct Stock {
    by_size: BTreeMap<usize, SameSize>,
    bytes: usize,
}

/// The unowned blocks of one size.
#[derive(Default)]
struct SameSize {
    /// Newest last, since that is the likeliest to be in the processor's cache.
    idle: Vec<HostBlock>,
    /// Blocks with the work that may still use them, oldest first, by the id of a timeline of that
    /// work. A stream finishes in order, so only the first of each needs asking about.
    busy: BTreeMap<u64, VecDeque<(HostBlock, Stamps)>>,
    count: usize,
}

impl SameSize {
    fn put(&mut self, block: HostBlock, work: Stamps) {
        self.count += 1;
        match work.iter().next().map(|stamp| stamp.timeline.id) {
            Some(id) => self.busy.entry(id).or_default().push_back((block, work)),
            None => self.idle.push(block),
        }
    }

    fn take_idle(&mut self) -> Option<(HostBlock, Stamps)> {
        self.busy.retain(|_, queue| {
            while queue.front().is_some_and(|(_, work)| work.are_known_finished()) {
                self.idle.extend(queue.pop_front().map(|(block, _)| block));
            }
            !queue.is_empty()
        });
        self.idle.pop().inspect(|_| self.count -= 1).map(|block| (block, Stamps::default()))
    }

    /// The oldest busy block of some stream, if its work `suits`.
    fn take_busy(&mut self, suits: impl Fn(&Stamps) -> bool) -> Option<(HostBlock, Stamps)> {
        let mut queues = self.busy.values_mut();
        let queue = queues.find(|queue| queue.front().is_some_and(|(_, work)| suits(work)))?;
        queue.pop_front().inspect(|_| self.count -= 1)
    }
}

impl HostPool {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            limit: 0.into(),
            lent: Arc::default(),
            stock: Mutex::default(),
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
        self.shrink_to(&mut self.stock.lock(), bytes, 0);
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

    /// An idle block of at least `bytes`. See [`pinned_allocation`](super::pinned_allocation).
    pub(super) fn take(&self, bytes: usize, ration: Option<&Ration>) -> Result<HostBlock> {
        let limit = self.limit();
        if bytes > limit {
            return self.allocate(bytes);
        }
        let bytes = SizeClass::of(bytes).bytes;
        let mut stock = self.stock.lock();
        let found = stock.by_size.get_mut(&bytes).and_then(|blocks| {
            let is_full = (blocks.count + 1) * bytes > limit / 2;
            let is_ours = |work: &Stamps| is_full && ration.is_some_and(|it| it.accounts_for(work));
            let idle = blocks.take_idle().or_else(|| blocks.take_busy(Stamps::poll));
            idle.or_else(|| blocks.take_busy(is_ours))
        });
        stock.bytes -= found.as_ref().map_or(0, |_| bytes);
        drop(stock);
        let Some((block, work)) = found else {
            ration.map_or(Ok(()), |ration| ration.wait_to_pin(bytes, limit / 2))?;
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
        let memory = self.context.raw.allocate_pinned(bytes * count).inspect_err(|error| {
            // The caller tries again once these have gone back.
            if error.kind() == ErrorKind::OutOfMemory {
                self.shrink_to(&mut self.stock.lock(), 0, 0);
            }
        });
        let memory = Arc::new(Raw::new(memory?));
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
    fn give(&self, block: HostBlock, work: Stamps) {
        let bytes = block.bytes;
        if bytes > self.limit() {
            return self.context.retire(work, Cost::Stalls(bytes), block);
        }
        let mut stock = self.stock.lock();
        stock.bytes += bytes;
        stock.by_size.entry(bytes).or_default().put(block, work);
        self.shrink_to(&mut stock, self.limit(), bytes);
    }

    /// Gives back blocks, the largest first and those of size `wanted` last, to meet `limit`.
    fn shrink_to(&self, stock: &mut Stock, limit: usize, wanted: usize) {
        while stock.bytes + self.lent.load(Relaxed) > limit {
            let sizes = stock.by_size.iter_mut().filter(|(_, blocks)| blocks.count > 0);
            let Some((&bytes, blocks)) =
                sizes.max_by_key(|(bytes, _)| (**bytes != wanted, **bytes))
            else {
                break;
            };
            let Some((block, work)) = blocks.take_idle().or_else(|| blocks.take_busy(|_| true))
            else {
                break;
            };
            stock.bytes -= bytes;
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
